"""What the defaults learn.

Each agent comes from `make_actor`, and trains with default settings in 32 copies of
Gymnasium's env. Its score is the greedy policy's mean return over 100 new episodes.
"""

import gymnasium
import numpy as np

from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

PACKAGES = ["gymnasium"]
SEEDS = range(5)
TINY = "Pendulum-v1, actions ±0.01"
HEADS = {"dqn": "q", "ddpg": "deterministic", "td3": "deterministic"}
TASKS = [
    ("ppo", "CartPole-v1", 475, 150_000),
    ("ppo", "Acrobot-v1", -100, 300_000),
    ("ppo", "Pendulum-v1", -250, 150_000),
    ("ppo", "FrozenLake-v1", 0.6, 300_000),
    ("dqn", "CartPole-v1", 475, 200_000),
    ("dqn", "Acrobot-v1", -100, 200_000),
    *((name, "Pendulum-v1", -200, 20_000) for name in ("ddpg", "td3", "sac", "redq")),
    ("sac", TINY, -200, 20_000),
]


def make(name):
    if name != TINY:
        return gymnasium.make(name)
    bound = np.float32([0.01])
    return gymnasium.wrappers.RescaleAction(make("Pendulum-v1"), -bound, bound)


def score(algorithm, name, steps, seed):
    env = GymEnv(make, 32, name=name)
    actor = make_actor(env, head=HEADS.get(algorithm, "probabilistic"), seed=seed)
    getattr(training, f"train_{algorithm}")(
        env, actor, steps, seed=seed, progress=False
    )
    exam = GymEnv(make, 100, seed=1000 + 100 * seed, name=name)
    return evaluate(exam, actor).mean().item()


def row(algorithm, name, mark, steps):
    scores = [score(algorithm, name, steps, seed) for seed in SEEDS]
    print(algorithm, name, scores, flush=True)
    return {
        "Algorithm": algorithm.upper(),
        "Env": name,
        "Steps": f"{steps:,}",
        "Score of each seed": ", ".join(f"{x:.3g}" for x in scores),
        "Mark": str(mark),
        "Reached": f"{sum(x >= mark for x in scores)} of {len(SEEDS)}",
    }


def run():
    return [row(*task) for task in TASKS]
