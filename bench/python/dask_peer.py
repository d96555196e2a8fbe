"""Dask, with a scheduler and two workers of one thread, each a process."""

import subprocess
import sys

import peer

peer.require_confinement()

from distributed import Client

SCHEDULER = "tcp://127.0.0.1:8786"  # the namespace has no other user of ports


def start(*arguments):
    loopback_only = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return subprocess.Popen([sys.executable, "-m", "dask", *arguments, *loopback_only], stdin=subprocess.DEVNULL)


def start_worker():
    return start("worker", SCHEDULER, "--nthreads", "1", "--no-nanny", "--memory-limit", "0")


class Dask(peer.Peer):
    def __init__(self):
        super().__init__()
        start("scheduler")
        self.workers = [start_worker(), start_worker()]
        self.client = Client(SCHEDULER, timeout=60, direct_to_workers=True)
        self.client.amm.stop()  # it would drop the replicas that a broadcast is making
        self.client.wait_for_workers(2)

    def submit(self, function, inputs, **constants):
        if len(inputs) == 1:
            return [self.client.submit(function, inputs[0], pure=False, **constants)]
        return self.client.map(function, inputs, pure=False, **constants)

    def gather(self, futures):
        return self.client.gather(futures)

    def on_both(self, function, data):
        [shared] = self.client.scatter([data], broadcast=True, hash=False)
        return self.gather([self.client.submit(function, shared, workers=[worker], pure=False) for worker in self.client.nthreads()])

    def kill_worker(self):
        self.workers[-1].kill()

    def replace_worker(self):
        self.workers.pop().wait()
        self.workers.append(start_worker())
        self.client.wait_for_workers(2)


if __name__ == "__main__":
    peer.serve(Dask)
