"""
Run a study
===========

One call trains each setting with each seed, on all cores, and keeps each result as it
comes. Give it a folder of your own: after a kill, the same call then runs only what is
missing, and ``load_study`` reads the results anywhere. ``table(latex=True)`` and
``savefig("curves.pdf")`` are ready for a paper.
For the background, see :doc:`/notebooks/15-debugging`
"""

import tempfile

from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import CartPole
from rlbook.study import load_study, run_study
from rlbook.training import train_ppo


def train(seed, **settings):
    env = CartPole(num_envs=64)
    actor = make_actor(env, seed=seed)
    run = train_ppo(env, actor, 8192, seed=seed, progress=False, **settings)
    return {"score": evaluate(env, actor, episodes=64).mean(), "curves": run.curves}


settings = {"1 epoch": {"epochs": 1}, "4 epochs": {"epochs": 4}}
with tempfile.TemporaryDirectory() as folder:
    run_study(train, settings, seeds=5, folder=folder, progress=False)
    study = load_study(folder)

print(study.table())
viz.plot_curves(study["curves"], band=True)
assert sum(study["score"]["4 epochs"]) > sum(study["score"]["1 epoch"])
pyplot.show()
