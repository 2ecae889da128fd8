"""Real tasks, beside Stable-Baselines3 and SBX.

The CPU time to reach the mark, judged as for DQN and PPO, as the median of three seeds
on each side. `rlbook` has its defaults, and SAC has `compile=True` with a full cache.
Stable-Baselines3 and SBX, which is the same in JAX, have
[RL Zoo's settings](https://github.com/DLR-RM/rl-baselines3-zoo/tree/00128b5d46d497b772f3bd891ae9f520919e8971/hyperparams)
for the task, those for Hopper and LunarLander being from earlier versions of the envs.
Times include compiling. A peer is stopped once it has had our time, times the aim. For
DoorKey, all see the same 7 by 7 cells. Stepping the env takes about half of our PPO's
time in LunarLander, and two thirds in DoorKey.
"""

import math
from dataclasses import asdict
from importlib import import_module
from statistics import median
from time import process_time

import jax
import numpy as np
from gymnasium.wrappers import DtypeObservation
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks import race, real, tasks
from benchmarks.timing import by_seed, duration, versus

PACKAGES = ["stable-baselines3", "sbx-rl", "gymnasium", "mujoco", "minigrid"]
AIMS, BUDGET = {"PPO": 5, "SAC": 10}, 1_000_000
PEERS = {"SB3": "stable_baselines3", "SBX": "sbx"}

# The number of envs, whether to normalise, and the settings.
ZOO = {
    "PPO LunarLander-v3": (
        16,
        False,
        {
            "n_steps": 1024,
            "gae_lambda": 0.98,
            "gamma": 0.999,
            "n_epochs": 4,
            "ent_coef": 0.01,
        },
    ),
    "PPO Hopper-v5": (
        1,
        True,
        {
            "batch_size": 32,
            "n_steps": 512,
            "gamma": 0.999,
            "learning_rate": 9.80828e-05,
            "ent_coef": 0.00229519,
            "n_epochs": 5,
            "gae_lambda": 0.99,
            "max_grad_norm": 0.7,
            "vf_coef": 0.835671,
            "policy_kwargs": {
                "log_std_init": -2,
                "ortho_init": False,
                "activation_fn": nn.ReLU,
                "net_arch": [256, 256],
            },
        },
    ),
    "PPO MiniGrid DoorKey-5x5": (8, True, {"n_steps": 128, "learning_rate": 2.5e-4}),
    "SAC Hopper-v5": (1, False, {"learning_starts": 10_000}),
    "SAC LunarLander-v3, continuous": (
        1,
        False,
        {
            "learning_starts": 10_000,
            "learning_rate": lambda left: 7.3e-4 * max(0, 2 * left - 1),  # Over 500k.
            "tau": 0.01,
            "policy_kwargs": {"net_arch": [400, 300]},
        },
    ),
}


class Watch(BaseCallback):
    """Stops a model at the mark, or when its time is up."""

    def __init__(self, judge, limit):
        super().__init__()
        self.judge, self.limit = judge, limit

    def _on_rollout_start(self):
        self.judge.passes(race.as_policy(self.model), self.model.num_timesteps)

    def _on_step(self):
        result = self.judge.result
        spent = result["seconds"] + process_time() - self.judge.start
        return not result["passed"] and spent < self.limit


def median_time(results):
    return median(x["seconds"] if x["passed"] else math.inf for x in results)


def our_time(task):
    if math.isinf(seconds := median_time(real.attempts(task))):
        raise RuntimeError(f"Most of our own seeds missed the mark in {task}.")
    return seconds


def flat(name):
    """Return the env with no observation that would be taken for a picture."""
    return DtypeObservation(tasks.make(name), np.float32)


def theirs(seed, peer, **fields):
    task = tasks.Task(**fields)
    count, normalize, settings = ZOO[str(task)]
    env = make_vec_env(lambda: flat(task.name), count, seed=seed)
    env = VecNormalize(env, gamma=settings.get("gamma", 0.99)) if normalize else env
    network = dict(settings.get("policy_kwargs", {}))
    if peer == "SBX" and "activation_fn" in network:
        network["activation_fn"] = jax.nn.relu
    kind = getattr(import_module(PEERS[peer]), task.algorithm)
    options = settings | {"policy_kwargs": network, "seed": seed, "device": "cpu"}
    watch = Watch(tasks.Judge(task), AIMS[task.algorithm] * our_time(task))
    kind("MlpPolicy", env, **options).learn(BUDGET, callback=watch)
    return watch.judge.result


def row(task, peer):
    ours, aim = our_time(task), AIMS[task.algorithm]
    results = by_seed(theirs, 3, peer=peer, **asdict(task))
    seconds, note = median_time(results), {}
    if math.isinf(seconds):
        last = median(x["score"] or 0 for x in results)
        note["Peer"] = f"{peer}, not in {duration(aim * ours)}; last score {last:,.0f}"
        note["Ratio"] = f"over {aim}×"
    passed = (sum(x["passed"] for x in side) for side in (real.attempts(task), results))
    note["Seeds at it"] = "{} and {}".format(*passed)
    return versus(f"{task} to {task.mark:,g}", ours, peer, seconds, aim) | note


def run():
    chosen = [task for task in tasks.TASKS if str(task) in ZOO]
    return [row(task, peer) for task in chosen for peer in PEERS]
