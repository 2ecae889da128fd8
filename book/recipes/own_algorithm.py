"""
Write an algorithm of your own
==============================

Subclass ``Trainer``. Declare its arguments, make what it keeps in ``setup``, and learn
a little in ``round``. The progress bar, curves, checkpoints and exact resume come with
the loop. This is Q-learning in a table. To change just one step of PPO, DQN or SAC,
subclass that instead, as in :doc:`learning_rate_schedule`.
For the background, see :doc:`/notebooks/16-own-algorithm`.
"""

import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.collect import Collector
from rlbook.envs import Env, GridWorld
from rlbook.returns import td0
from rlbook.training import Trainer

torch.set_num_threads(1)


class QLearning(Trainer):
    env: Env
    total_steps: int
    rate: float = 0.5
    gamma: float = 0.9

    def setup(self):
        shape = self.env.observation_space.n, self.env.action_space.n
        self.q = torch.zeros(shape, device=self.device)
        self.collector = Collector(self.env)  # With no policy, it plays at random.

    def round(self):
        data = self.collector.collect(8).reshape(-1)
        after, pair = data["next"], (data["observation"], data["action"])
        best = self.q[after["observation"]].amax(-1)
        error = td0(after["reward"], best, after["terminated"], self.gamma)
        error -= self.q[pair]
        self.q[pair] += self.rate * error  # A pair that came up twice moves once.
        return len(data), {"td_error": error.abs().mean()}


env = GridWorld(num_envs=16, start_anywhere=True)
run = QLearning(env, 20_000, seed=0, progress=False).train()
values = run.kept["q"].amax(-1)

top, bottom = viz.panels(2)
viz.plot_curves(run, "td_error", ax=top).set(ylabel="TD error")
viz.plot_values(env, values, title="Learned values", ax=bottom)
assert (values - env.values(gamma=0.9))[env.floor].abs().max() < 0.01

half = QLearning(env, 20_000, seed=0, progress=False, pause_at=1000).train()
rest = QLearning(env, 20_000, resume=half, progress=False).train()
assert rest.curves["td_error"] == run.curves["td_error"]
pyplot.show()
