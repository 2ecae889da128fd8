"""
Step a simulator in C++
=======================

With a small network, the env often takes half of PPO's time. `EnvPool
<https://envpool.readthedocs.io>`_ has many of Gymnasium's tasks in C++, and steps them
on every core. ``GymEnv`` takes such a pool as it comes, and its seeds and episode ends
work as in any other env. A pool's task is a separate program, so score the agent in the
original. It needs ``pip install envpool``. For Atari, ``pip install ale-py``, and write
``GymEnv(ale_py.AtariVectorEnv("pong", 16))``. The gain comes from idle cores, and this
chart was drawn with few or none to spare, so run it on your own machine.
For the background, see :doc:`/notebooks/23-scaling`.
"""

import envpool
import torch
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import GymEnv
from rlbook.training import PPO

torch.set_num_threads(1)

TASK, options = "InvertedPendulum-v5", {"num_envs": 32, "max_episode_steps": 200}
original = GymEnv(TASK, **options)
pool = GymEnv(envpool.make_gymnasium(TASK, **options))

speeds = {}
for name, env in {"Gymnasium": original, "EnvPool": pool}.items():
    actor = make_actor(env, seed=0)
    run = PPO(env, actor, 24_000, seed=0, progress=False).train()
    speeds[name] = run.steps / run.curves["seconds"][-1]

score = evaluate(original, actor, episodes=32).mean()
print(f"Trained in EnvPool, it scores {score:.0f} of 200 in Gymnasium.")
viz.plot_bars(speeds, xlabel="PPO's steps a second")
assert score > 100
pyplot.show()
