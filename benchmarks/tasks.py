"""The real tasks, and how long an agent takes to reach the mark in one."""

import warnings
from dataclasses import dataclass
from time import process_time

import gymnasium
import numpy as np

from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

ENVS, CHECKS = 16, 20
TINY = "Pendulum-v1, actions ±0.01"


def doorkey():
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))


def breakout():
    from minatar.gym import BaseEnv

    env = BaseEnv("breakout", use_minimal_action_set=True)
    return gymnasium.wrappers.TimeLimit(env, 5000)


def repeat_previous():
    from popgym.envs.repeat_previous import RepeatPreviousEasy

    return RepeatPreviousEasy()


def tiny_pendulum():
    bound = np.float32([0.01])
    return gymnasium.wrappers.RescaleAction(make("Pendulum-v1"), -bound, bound)


MAKERS = {
    TINY: tiny_pendulum,
    "MiniGrid DoorKey-5x5": doorkey,
    "MinAtar Breakout": breakout,
    "POPGym RepeatPreviousEasy": repeat_previous,
    "LunarLander-v3, continuous": lambda: gymnasium.make(
        "LunarLander-v3", continuous=True
    ),
}


def make(name):
    with warnings.catch_warnings(action="ignore"):
        return MAKERS[name]() if name in MAKERS else gymnasium.make(name)


@dataclass(frozen=True)
class Task:
    name: str
    algorithm: str
    mark: float
    steps: int
    memory: str | None = None

    def __str__(self):
        return f"{self.algorithm} {self.name}"


TASKS = [
    Task("LunarLander-v3", "DQN", 200, 100_000),
    Task("MountainCar-v0", "DQN", -110, 200_000),
    Task("MinAtar Breakout", "DQN", 15, 400_000),
    Task("POPGym RepeatPreviousEasy", "DQN", 0.9, 200_000, memory="gru"),
    Task("Hopper-v5", "SAC", 2400, 100_000),
    Task("LunarLander-v3, continuous", "SAC", 200, 100_000),
    Task("LunarLander-v3", "PPO", 240, 1_000_000),
    Task("Hopper-v5", "PPO", 2400, 1_000_000),
    Task("HalfCheetah-v5", "PPO", 4000, 2_000_000),
    Task("MiniGrid DoorKey-5x5", "PPO", 0.95, 100_000),
    Task("MinAtar Breakout", "PPO", 15, 2_000_000),
    Task("POPGym RepeatPreviousEasy", "PPO", 0.9, 1_000_000, memory="gru"),
]


class Judge:
    """Scores a policy at each twentieth of the budget, and keeps the clock."""

    def __init__(self, task):
        self.task, self.env = task, GymEnv(make, 10, seed=10_000, name=task.name)
        self.result = {"seconds": 0.0, "steps": 0, "score": None, "passed": False}
        self.due, self.start = task.steps / CHECKS, process_time()

    def passes(self, policy, steps):
        task, result = self.task, self.result
        is_last = result["steps"] < task.steps <= steps
        if steps < self.due and not is_last:
            return False
        result["seconds"] += process_time() - self.start
        score = evaluate(self.env, policy, 10).mean().item()
        if score >= task.mark or is_last:  # That may have been luck.
            score = evaluate(self.env, policy, 50).mean().item()
        result.update(steps=steps, score=score, passed=score >= task.mark)
        self.due += task.steps / CHECKS
        self.start = process_time()
        return result["passed"]


def trainer(task, seed):
    """Return the task's trainer, with a new actor."""
    count = 4 if task.algorithm == "SAC" else ENVS
    env, options = GymEnv(make, count, name=task.name), {"memory": task.memory}
    if task.algorithm == "DQN":
        options["head"] = "q"
    actor, kind = (
        make_actor(env, seed=seed, **options),
        getattr(training, task.algorithm),
    )
    compile = task.algorithm == "SAC"  # The others are done too soon for it to pay.
    return kind(env, actor, task.steps, seed=seed, compile=compile, progress=False)


def attempt(task, seed):
    """Train with the defaults until the mark or the budget is reached."""
    runs, judge = trainer(task, seed), Judge(task)
    for run in runs:
        if judge.passes(run.actor, run.steps):
            break
    return judge.result
