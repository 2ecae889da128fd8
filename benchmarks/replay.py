"""Replay.

Sampling 256 random CartPole transitions, as the median of 15 rounds of 200. The peer is
TorchRL's `ReplayBuffer` on a `LazyTensorStorage`. Memory is that of all of a full
buffer's arrays, over that of its data.
"""

from functools import partial

import torchrl.data

from benchmarks.timing import duration, side_by_side, versus
from rlbook.collect import rollout
from rlbook.envs import CartPole
from rlbook.replay import ReplayBuffer

PACKAGES = ["torchrl"]


def overhead(buffer):
    data = sum(column.nbytes for column in buffer._storage.columns.values())
    tree = [buffer._tree.weights, buffer._tree.sums] if buffer.prioritized else []
    return 1 + sum(array.nbytes for array in [buffer._hops, *tree]) / data


def run():
    data, buffers = rollout(CartPole(10_000, seed=0), steps=100), {}
    for kind in ("uniform", "prioritized"):
        for size in (100_000, 1_000_000):
            buffers[kind, size] = ReplayBuffer(size, prioritized=kind == "prioritized")
            buffers[kind, size].extend(data)
    peer = torchrl.data.ReplayBuffer(storage=torchrl.data.LazyTensorStorage(100_000))
    peer.extend(buffers["uniform", 100_000][:])

    draws = [partial(buffer.sample, 256) for buffer in [peer, *buffers.values()]]
    theirs, *times = side_by_side(*draws, calls=200)
    rows = [
        {
            "Work": f"Of {size:,}, {kind}",
            "rlbook": duration(time),
            "Memory": f"{overhead(buffer):.2f}×",
        }
        for ((kind, size), buffer), time in zip(buffers.items(), times, strict=True)
    ]
    rows[0] = versus("", times[0], "TorchRL", theirs, 2) | rows[0]
    return rows
