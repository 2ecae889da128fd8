"""
Tune settings with Optuna
=========================

`Optuna <https://optuna.org>`_ suggests settings, and drops a trial that lags behind the
others. It needs only a score now and then, which the training loop gives. The best of
many trials is partly luck, so train its settings again on other seeds before you trust
them. It needs ``pip install optuna``.
For the background, see :doc:`/notebooks/15-debugging`
"""

import optuna
import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.training import PPO

torch.set_num_threads(1)
optuna.logging.set_verbosity("WARNING")


def objective(trial):
    rate = trial.suggest_float("learning_rate", 1e-4, 0.3, log=True)
    env = CartPole(num_envs=128)
    actor = make_actor(env, width=32, seed=trial.number)
    trainer = PPO(env, actor, 16_384, seed=0, learning_rate=rate, progress=False)
    for run in trainer:
        score = torch.tensor(run.curves["return"][-2:]).nanmean().item()
        trial.report(score, run.steps)
        if trial.should_prune():
            raise optuna.TrialPruned
    return score


study = optuna.create_study(
    direction="maximize",
    sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0),
    pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=8192),
)
study.optimize(objective, n_trials=8)
print(f"The best learning rate was {study.best_params['learning_rate']:.2g}.")

(ax,) = viz.panels()
for state, marker in {"COMPLETE": "o", "PRUNED": "x"}.items():
    trials = [trial for trial in study.trials if trial.state.name == state]
    rates = [trial.params["learning_rate"] for trial in trials]
    ax.semilogx(rates, [trial.value for trial in trials], marker, label=state.lower())
ax.set(xlabel="learning rate", ylabel="return when the trial ended")
ax.legend(loc="center left")
assert study.best_params["learning_rate"] > 5e-4 and study.best_value > 35
pyplot.show()
