"""Beside other work.

The README's program, without its figure, on two cores of which another process keeps
one busy. It runs once as a reader would run it, and once with PyTorch held to one
thread. Each time is the median of three rounds, and leaves out the imports.
"""

import subprocess
import sys
from statistics import median

from benchmarks.timing import duration

PACKAGES = []
CORES, USES = [0, 1], "Two cores"
PROGRAM = """
import os, time
os.sched_setaffinity(0, {cores})
import torch
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import Pendulum
from rlbook.training import PPO
{setting}
start = time.perf_counter()
env = Pendulum(num_envs=64, seed=0)
actor = make_actor(env, seed=0)
PPO(env, actor, total_steps=150_000, seed=0, progress=False).train()
evaluate(env, actor)
print(time.perf_counter() - start)
"""
SETTINGS = {"Nothing set": "", "One thread": "torch.set_num_threads(1)"}


def seconds(setting):
    program = PROGRAM.format(cores=CORES, setting=setting)
    return float(subprocess.check_output([sys.executable, "-c", program]))


def run():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            rounds = [[seconds(x) for x in SETTINGS.values()] for _ in range(3)]
        finally:
            other.kill()
    unset, one = map(median, zip(*rounds, strict=True))
    times = dict(zip(SETTINGS, map(duration, (unset, one)), strict=True))
    return [times | {"Ratio": f"{one / unset:.1f}×"}]
