"""Ray, with two nodes of one processor. The client is on the first."""

import collections
import functools
import os
import signal
import time

import peer
from work import Holder, numbered

peer.require_confinement()

import ray
from ray.cluster_utils import Cluster
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 4 * peer.COMMON_SIZE, "include_dashboard": False}

remote = functools.cache(ray.remote)


class Ray(peer.Peer):
    def __init__(self):
        super().__init__()
        self.cluster = Cluster(initialize_head=True, head_node_args=NODE)
        ray.init(address=self.cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        self.second = self.cluster.add_node(**NODE)

    def placements(self):
        return [NodeAffinitySchedulingStrategy(node.node_id, soft=False) for node in (self.cluster.head_node, self.second)]

    def submit(self, function, inputs, **constants):
        task = remote(function)
        return [task.remote(value, **constants) for value in inputs]

    def gather(self, futures):
        return ray.get(futures)

    def on_both(self, function, data):
        shared = ray.put(data)
        return ray.get([remote(function).options(scheduling_strategy=node).remote(shared) for node in self.placements()])

    def kill_worker(self):
        os.kill(self.second.all_processes["raylet"][0].process.pid, signal.SIGKILL)

    def replace_worker(self):
        self.cluster.remove_node(self.second, allow_graceful=False)
        self.second = self.cluster.add_node(**NODE)

    def actors(self):
        """One on each node. They end with their handles."""
        actors = [remote(Holder).options(scheduling_strategy=node, num_cpus=0).remote() for node in self.placements()]
        peer.check(ray.get([actor.add.remote("") for actor in actors]), [1, 1])
        return actors

    def update(self):
        """Patching actors' own copies is far quicker than putting the data again."""
        actors, shared = self.actors(), ray.put(peer.fresh_common())
        ray.get([actor.hold.remote(shared) for actor in actors])

        def step(index):
            for actor in actors:
                actor.patch.remote(numbered(index).ljust(1 << 10))
            peer.check(ray.get(actors[index % 2].head.remote()), numbered(index))

        return peer.median_microseconds(step)

    def ask(self):
        """The calls a second with 64 in flight, to 10,000 counters in two actors."""
        actors, keys, waiting = self.actors(), 10_000, collections.deque()

        def finish(count):
            indexes, futures = zip(*(waiting.popleft() for _ in range(count)))
            peer.check(ray.get(list(futures)), [index // keys + 1 for index in indexes])

        began = time.perf_counter()
        for index in peer.during(1):
            if len(waiting) == 64:
                finish(16)
            waiting.append((index, actors[index % 2].add.remote(f"key{index % keys}")))
        finish(len(waiting))
        return (index + 1) / (time.perf_counter() - began)


if __name__ == "__main__":
    peer.serve(Ray)
