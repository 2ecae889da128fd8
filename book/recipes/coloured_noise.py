"""
Explore with coloured noise
===========================

MountainCar must rock to and fro to leave its valley, and fresh random actions cancel
out. *Coloured* noise keeps a share ρ of its last value, so it forgets its past in about
1 / (1 − ρ) steps, its correlation time. Give each action its own noise and take the
largest: every action is as likely as before, but choices come in runs. DQN and SAC play
so before their first update, and ``warmup_hold`` is the correlation time.
For the background, see :doc:`/notebooks/09-dqn`.
"""

import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.collect import evaluate
from rlbook.envs import GymEnv

torch.manual_seed(0)
env = GymEnv("MountainCar-v0", num_envs=500, seed=0)


def share_that_escape(correlation_time):
    keep = 1 - 1 / correlation_time
    noise = torch.randn(500, 3, device=env.device)

    def wander(data):
        nonlocal noise
        # The square root keeps the variance at 1.
        noise = keep * noise + (1 - keep**2) ** 0.5 * torch.randn_like(noise)
        return noise.argmax(dim=1)

    return (evaluate(env, wander, episodes=500) > -200).float().mean()


fresh = share_that_escape(correlation_time=1)
coloured = share_that_escape(correlation_time=16)
assert fresh == 0 < coloured

shares = {"fresh noise": fresh, "correlation time 16": coloured}
viz.plot_bars(shares, xlabel="share that reach the goal")
pyplot.show()
