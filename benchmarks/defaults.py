"""What the defaults learn.

Each agent is `make_actor(env)`, trained with default settings in 32 copies of
Gymnasium's env. Its score is the greedy policy's mean return over 100 new episodes.
"""

from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import train_ppo

PACKAGES = ["gymnasium"]
SEEDS = range(5)
TASKS = [
    (train_ppo, "CartPole-v1", 475, 300_000),
    (train_ppo, "Acrobot-v1", -100, 300_000),
    (train_ppo, "Pendulum-v1", -250, 300_000),
    (train_ppo, "FrozenLake-v1", 0.6, 300_000),
]


def score(train, name, steps, seed):
    env = GymEnv(name, 32)
    run = train(env, make_actor(env, seed=seed), steps, seed=seed, progress=False)
    return evaluate(GymEnv(name, 100, seed=1000 + 100 * seed), run.actor).mean().item()


def row(train, name, mark, steps):
    scores = [score(train, name, steps, seed) for seed in SEEDS]
    return {
        "Trainer": f"`{train.__name__}`",
        "Env": name,
        "Steps": f"{steps:,}",
        "Score of each seed": ", ".join(f"{x:.3g}" for x in scores),
        "Reach the mark": f"{sum(x >= mark for x in scores)} of {len(SEEDS)} ({mark})",
    }


def run():
    return [row(*task) for task in TASKS]
