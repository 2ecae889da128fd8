"""
Change PPO's policy loss
========================

Override ``policy_loss``, and the critic's loss and the entropy bonus stay as they are.
This one replaces the clip by a penalty on the KL divergence, the other form in the PPO
paper. A trainer is a dataclass, so new settings are fields, and checkpoints hold them.
For the background, see :doc:`/notebooks/16-own-algorithm`.
"""

from dataclasses import dataclass

import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.training import PPO

torch.set_num_threads(1)


@dataclass(kw_only=True)
class Penalised(PPO):
    beta: float = 1.0

    def policy_loss(self, log_prob, batch):
        log_ratio = log_prob - batch["log_prob"]
        kl = log_ratio.expm1() - log_ratio  # Its mean estimates KL(old ‖ new).
        return (self.beta * kl - log_ratio.exp() * batch["advantage"]).mean()


env, runs = CartPole(num_envs=64), {}
for beta in (1, 30):
    actor = make_actor(env, seed=0)
    trainer = Penalised(env, actor, 30_000, beta=beta, seed=0, progress=False)
    runs[f"β = {beta}"] = [trainer.train()]

top, bottom = viz.panels(2)
viz.plot_curves(runs, ax=top)
viz.plot_curves(runs, "kl", ax=bottom).set(ylabel="KL of each update", yscale="log")
weak, strong = (run.curves for (run,) in runs.values())
assert sum(strong["kl"]) < sum(weak["kl"]) / 10 and weak["return"][-2] > 60
pyplot.show()
