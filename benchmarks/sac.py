"""SAC, with default settings.

Each agent comes from `make_actor`, and trains for the whole budget. A seed's score is
its greedy policy's mean return over 100 new episodes for Pendulum, and 30 for the
others. The seeds, from 10 to 14, had no say in the defaults. Nor had Reacher, whose
episodes are short and whose rewards are small. Seed 10 runs uncompiled, and the others
with `compile=True`. Time is the CPU's for seed 10, with the other core busy, and the
aim is seven minutes. A lander that scores about 0 hovers, and never lands.
"""

from statistics import mean
from time import process_time

from benchmarks import tasks
from benchmarks.timing import by_seed, three_figures
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import SAC

PACKAGES = ["gymnasium", "mujoco"]
UNCOMPILED, FIVE, TWO = 10, range(10, 15), range(11, 13)
LANDER = "LunarLander-v3, continuous"
# The task, its steps, envs and seeds, and the aims for the mean and the worst seed.
ROWS = [
    (LANDER, 100_000, 4, FIVE, 250, 200),
    ("Hopper-v5", 100_000, 4, FIVE, 3000, 2000),
    ("HalfCheetah-v5", 100_000, 4, FIVE, 8000, 6000),
    ("Ant-v5", 150_000, 4, FIVE, 2500, 1000),
    ("Pendulum-v1", 20_000, 4, FIVE, -160, -200),
    (tasks.TINY, 20_000, 4, FIVE, -160, -200),
    ("MountainCarContinuous-v0", 50_000, 4, TWO, 90, None),
    ("Reacher-v5", 30_000, 4, TWO, None, None),
    *((LANDER, 100_000, envs, TWO, 225, None) for envs in (1, 16)),
    *(("Hopper-v5", 100_000, envs, TWO, 2700, None) for envs in (1, 16)),
]


def attempt(name, steps, envs, seed):
    env, start = GymEnv(tasks.make, envs, name=name), process_time()
    options = {"seed": seed, "compile": seed != UNCOMPILED, "progress": False}
    run = SAC(env, make_actor(env, seed=seed), steps, **options).train()
    seconds, episodes = process_time() - start, 100 if "Pendulum" in name else 30
    exam = GymEnv(tasks.make, episodes, seed=10_000 + 100 * seed, name=name)
    return {"score": evaluate(exam, run.actor, episodes).mean().item(), "time": seconds}


def against(score, aim):
    shown = f"{three_figures(score):,g}"
    return shown if aim is None else f"{shown} ({aim:,}{', missed' * (score < aim)})"


def row(name, steps, envs, seeds, mean_aim, worst_aim):
    results = by_seed(attempt, seeds, name=name, steps=steps, envs=envs)
    scores = [x["score"] for x in results]
    seconds = results[0]["time"] if seeds[0] == UNCOMPILED else 0
    return {
        "Task": name,
        "Steps": f"{steps // 1000}k",
        "Envs": str(envs),
        "Seeds": str(len(scores)),
        "Mean (aim)": against(mean(scores), mean_aim),
        "Worst (aim)": against(min(scores), worst_aim),
        "Time": f"{seconds:.0f} s" * (seconds > 0) + ", missed" * (seconds > 420),
    }


def run():
    return [row(*task) for task in ROWS]
