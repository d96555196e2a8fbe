"""The trials that Ray and Dask share. The driver asks for one a line, and gets its figure."""

import itertools
import json
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy

from work import checksum, echo, numbered, spin

COMMON_SIZE = 256 << 20
WINDOW = 1000


def require_confinement():
    """Call it before importing Ray or Dask."""
    with open("/proc/net/route") as table:
        routes = table.readlines()[1:]
    if routes or os.environ.get("RAY_USAGE_STATS_ENABLED") != "0" or os.getppid() != 1:
        sys.exit("Only `make bench` may start this, since it makes a network namespace with nothing but loopback.")


def check(got, want):
    if got != want:
        raise RuntimeError(f"a result is {got!r}, not {want!r}")


def during(seconds):
    """Counts from zero for that long."""
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda _: time.perf_counter() < end, itertools.count())


def median_microseconds(step):
    """Times step for a second, of which the first tenth is a warm-up."""
    times = []
    for index in during(1):
        began = time.perf_counter()
        step(index)
        times.append(time.perf_counter() - began)
    return 1e6 * statistics.median(times[len(times) // 10 :])


def spin_rate():
    """The rounds a second of each of two bare processes, at best. It tries for long enough to outlast a busy moment of the host."""
    rounds, best = 1_000_000, 0
    with ProcessPoolExecutor(2) as pool:
        for _ in during(10):
            began = time.perf_counter()
            list(pool.map(spin, [0, 1], [rounds, rounds]))
            best = max(best, rounds / (time.perf_counter() - began))
    return best


def fresh_common():
    """Common data as an array, which both libraries move without a copy of their own."""
    return numpy.random.default_rng().integers(1 << 63, size=COMMON_SIZE // 8, dtype=numpy.uint64)


class Peer:
    """A client and two workers of one slot each. A subclass has the methods that raise NotImplementedError."""

    def __init__(self):
        self.spin_rate = spin_rate()  # before the cluster takes any time from it

    def submit(self, function, inputs, **constants):
        """Starts a task for each input, and returns their futures."""
        raise NotImplementedError

    def gather(self, futures):
        raise NotImplementedError

    def on_both(self, function, data):
        """Shares data, and returns what function makes of it on each worker."""
        raise NotImplementedError

    def kill_worker(self):
        raise NotImplementedError

    def replace_worker(self):
        raise NotImplementedError

    def warm_up(self):
        """Has each worker import what it needs."""
        self.on_both(checksum, numpy.zeros(1 << 20, dtype=numpy.uint64))

    def batches(self, ticks, size, function, want, **constants):
        """Starts a batch of tasks for each tick, one ahead of the batch that it waits for. Yields when one is done and right."""

        def finish(indexes, futures):
            check(self.gather(futures), [want(index) for index in indexes])

        earlier = None
        for tick in ticks:
            indexes = range(tick * size, (tick + 1) * size)
            later = indexes, self.submit(function, [numbered(index) for index in indexes], **constants)
            if earlier:
                yield finish(*earlier)
            earlier = later
        yield finish(*earlier)

    def rate(self, size, function, want, **constants):
        """The tasks a second on warm workers."""
        list(self.batches(range(1), 2, function, want, **constants))
        began = time.perf_counter()
        count = size * sum(1 for _ in self.batches(during(0.7), size, function, want, **constants))
        return count / (time.perf_counter() - began)

    def spins(self, seconds):
        """The rounds of a task of that length, and its right results."""
        rounds = round(seconds * self.spin_rate)
        _, outcome = spin(None, rounds)
        return rounds, lambda index: (numbered(index), outcome)

    def tasks(self):
        return self.rate(WINDOW // 2, echo, numbered)

    def latency(self):
        return median_microseconds(lambda index: check(self.gather(self.submit(echo, [numbered(index)])), [numbered(index)]))

    def grain(self, seconds):
        """The share of the ideal, in percent. A batch is at most 0.2 s of work for each worker."""
        rounds, want = self.spins(seconds)
        size = min(WINDOW // 2, 2 * round(0.2 / seconds))
        share = 100 * self.rate(size, spin, want, rounds=rounds) * rounds / (2 * self.spin_rate)
        if share > 100:
            raise RuntimeError(f"{share:.0f}% of the ideal, which was therefore measured on a busy host")
        return share

    def common(self):
        data = fresh_common()
        want, began = checksum(data), time.perf_counter()
        check(self.on_both(checksum, data), [want, want])
        return time.perf_counter() - began

    def recovery(self):
        """The longest wait, after a worker's death, for the next ten results in order."""
        rounds, want = self.spins(0.001)
        longest, last, before = 0, None, 20
        for done, _ in enumerate(self.batches(range(3 * before), 10, spin, want, rounds=rounds)):
            if last:
                longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
            elif done == before:
                last = time.perf_counter()
                self.kill_worker()
        self.replace_worker()
        self.warm_up()
        return longest


def serve(start):
    figures = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the libraries print goes to the log
    peer = start()
    peer.warm_up()
    peer.tasks()
    for line in sys.stdin:
        request = json.loads(line)
        print(getattr(peer, request.pop("trial"))(**request), file=figures, flush=True)
