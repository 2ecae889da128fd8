"""Real tasks, beside Stable-Baselines3 and SBX.

The CPU time to reach the mark, judged as for DQN and PPO. `rlbook` has its defaults,
and its time is the median of three seeds. Stable-Baselines3 has
[RL Zoo's settings](https://github.com/DLR-RM/rl-baselines3-zoo/tree/00128b5d46d497b772f3bd891ae9f520919e8971/hyperparams)
for the task, those for Hopper and LunarLander being from earlier versions of the envs.
SBX is the same in JAX, and its time includes compiling. A peer gets one seed and a
million steps, and is stopped at five times our time. For DoorKey, both see the same
7 by 7 cells. Stepping the env takes about half of our time in LunarLander, and two
thirds in DoorKey.
"""

from importlib import import_module
from time import process_time

import numpy as np
from gymnasium.wrappers import DtypeObservation
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks import race, real, tasks
from benchmarks.store import stored
from benchmarks.timing import duration, versus

PACKAGES = ["stable-baselines3", "sbx-rl", "gymnasium", "mujoco", "minigrid"]
AIM, BUDGET = 5, 1_000_000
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


def our_time(task):
    """Return the median seed's time, and whether it reached the mark."""
    results = sorted((not x["passed"], x["seconds"]) for x in real.attempts(task))
    has_missed, seconds = results[len(results) // 2]
    return seconds, not has_missed


def flat(name):
    """Return the env with no observation that would be taken for a picture."""
    return DtypeObservation(tasks.make(name), np.float32)


@stored
def theirs(task, peer):
    count, normalize, settings = ZOO[str(task)]
    env = make_vec_env(lambda: flat(task.name), count, seed=0)
    env = VecNormalize(env, gamma=settings.get("gamma", 0.99)) if normalize else env
    kind = getattr(import_module(PEERS[peer]), task.algorithm)
    model = kind("MlpPolicy", env, seed=0, device="cpu", **settings)
    watch = Watch(tasks.Judge(task), AIM * our_time(task)[0])
    model.learn(BUDGET, callback=watch)
    return watch.judge.result | {"stopped": model.num_timesteps < BUDGET}


def row(task, peer):
    (ours, is_reached), result = our_time(task), theirs(task, peer)
    aim, work = AIM if peer == "SB3" else None, f"{task} to {task.mark:,g}"
    seconds, note = result["seconds"], {}
    if not result["passed"]:
        seconds = AIM * ours if result["stopped"] else seconds
        last = f"{result['score']:,.4g} at {result['steps'] / 1000:,.0f}k steps"
        note["Peer"] = f"{peer}, over {duration(seconds)}; last score {last}"
        note["Ratio"] = f"over {seconds / ours:.1f}×"
    if not is_reached:
        note |= {"rlbook": f"not reached in {duration(ours)}", "Ratio": ""}
        note["Aim"] = f"{aim}×, missed" if aim else ""
    return versus(work, ours, peer, seconds, aim) | note


def run():
    chosen = [task for task in tasks.TASKS if str(task) in ZOO]
    rows = [row(task, "SB3") for task in chosen]
    return rows + [row(task, "SBX") for task in chosen if task.algorithm == "SAC"]
