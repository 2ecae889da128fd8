"""DQN and PPO, with default settings.

Each agent comes from `make_actor`, and trains with default settings in 16 copies of the
env. At each twentieth of the budget, its greedy policy plays 10 new episodes. If they
average the mark, it plays 50 more, and stops if those do too. Steps and time are the
medians over three seeds at that point, or at the end of the budget for a seed that
never got there. The seeds had no say in the defaults: they are 0 to 2.
Time is the CPU's, with the other core busy, and leaves out the scoring. The aim is
ten minutes. Most marks are set from RL Zoo's results, which have settings tuned for
each task.

Breakout has its minimal set of actions and a limit of 5,000 steps, DoorKey is under
`ImgObsWrapper`, and the actor for RepeatPrevious has `memory="gru"`.
"""

from dataclasses import asdict
from statistics import median

from benchmarks import tasks
from benchmarks.timing import by_seed, three_figures

PACKAGES = ["gymnasium", "mujoco", "minigrid", "MinAtar", "popgym"]


def attempt(seed, **task):
    return tasks.attempt(tasks.Task(**task), seed)


def attempts(task):
    return by_seed(attempt, 3, **asdict(task))


def row(task):
    results = attempts(task)
    steps, seconds = (median(x[key] for x in results) for key in ("steps", "seconds"))
    return {
        "Method": task.algorithm,
        "Task": task.name,
        "Mark": f"{task.mark:,g}",
        "Seeds at it": f"{sum(x['passed'] for x in results)} of {len(results)}",
        "Worst": f"{three_figures(min(x['score'] for x in results)):,g}",
        "Steps": f"{steps / 1000:,.0f}k of {task.steps / 1000:,.0f}k",
        "Time": f"{seconds:.0f} s" + ", missed" * (seconds > 600),
    }


def run():
    return [row(task) for task in tasks.TASKS if task.algorithm != "SAC"]
