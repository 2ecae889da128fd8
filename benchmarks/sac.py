"""SAC, with default settings.

Each agent comes from `make_actor`, and trains for the whole budget, uncompiled. A
seed's score is its greedy policy's mean return over 100 new episodes for Pendulum, and
30 for the others. The seeds count from 0, and had no say in the defaults. Time is the
CPU's for the slowest seed, with the other core busy. The aim is seven minutes.
"""

from statistics import mean
from time import process_time

from benchmarks import tasks
from benchmarks.store import stored
from benchmarks.timing import three_figures
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import SAC

PACKAGES = ["gymnasium", "mujoco"]
SEEDS, LANDER = range(5), "LunarLander-v3, continuous"
# The task, its steps and envs, and the aims for the mean and for the worst seed.
ROWS = [
    (LANDER, 100_000, 4, 250, 200),
    ("Hopper-v5", 100_000, 4, 3000, 2000),
    ("HalfCheetah-v5", 100_000, 4, 8000, 6000),
    ("Ant-v5", 150_000, 4, 2500, 1000),
    ("Pendulum-v1", 20_000, 4, -160, -200),
    (tasks.TINY, 20_000, 4, -160, -200),
    ("MountainCarContinuous-v0", 50_000, 4, 90, None),
    *((LANDER, 100_000, envs, 225, None) for envs in (1, 16)),
    *(("Hopper-v5", 100_000, envs, 2700, None) for envs in (1, 16)),
]


@stored
def attempt(name, steps, envs, seed):
    env, start = GymEnv(tasks.make, envs, name=name), process_time()
    run = SAC(env, make_actor(env, seed=seed), steps, seed=seed, progress=False).train()
    seconds, episodes = process_time() - start, 100 if "Pendulum" in name else 30
    exam = GymEnv(tasks.make, episodes, seed=10_000 + 100 * seed, name=name)
    return {"score": evaluate(exam, run.actor, episodes).mean().item(), "time": seconds}


def against(score, aim):
    shown = f"{three_figures(score):,g}"
    return shown if aim is None else f"{shown} ({aim:,}{', missed' * (score < aim)})"


def row(name, steps, envs, mean_aim, worst_aim, seeds=SEEDS):
    results = [attempt(name, steps, envs, seed) for seed in seeds]
    scores, seconds = [x["score"] for x in results], max(x["time"] for x in results)
    return {
        "Task": name,
        "Steps": f"{steps // 1000}k",
        "Envs": str(envs),
        "Seeds": str(len(scores)),
        "Mean (aim)": against(mean(scores), mean_aim),
        "Worst (aim)": against(min(scores), worst_aim),
        "Time": f"{seconds:.0f} s" + ", missed" * (seconds > 420),
    }


def run():
    return [row(*task) for task in ROWS]
