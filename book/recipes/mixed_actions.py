"""
Train SAC on discrete and mixed actions
=======================================

SAC takes a Discrete action, masks, and actions in several parts, with no change to the
call. So does cloning. Here the agent picks one of three tools, one of which is broken,
and a force. ``alpha=`` holds the temperature fixed, in reward for each nat of entropy.
For the background, see :doc:`/notebooks/17-composite-actions`.
"""

import torch
from gymnasium.spaces import Box, Dict, Discrete
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import TensorEnv
from rlbook.replay import ReplayBuffer
from rlbook.training import BC, SAC

torch.set_num_threads(1)


class Workshop(TensorEnv):
    observation_space = Box(0, 1, (3,))  # How good each tool is.
    action_space = Dict(tool=Discrete(3), force=Box(0, 1, (1,)))

    def initial_state(self, count):
        return self.uniform(0, 1, (count, 3))

    def action_mask(self, state):
        return {"tool": state < state.amax(1, keepdim=True)}  # The best is broken.

    def transition(self, state, action):
        quality = state.gather(1, action["tool"][:, None])
        reward = (quality - (action["force"] - quality).abs())[:, 0]  # At best, 0.5.
        return state, reward, torch.ones_like(reward).bool()


env, actors = Workshop(num_envs=32, seed=0), {"random": None}
small = {"steps_per_update": 6, "batch_size": 64, "learning_rate": 5e-3}
for name, alpha in {"SAC": None, "SAC, α fixed at 0.01": 0.01}.items():
    actors[name] = make_actor(env, seed=0)
    SAC(env, actors[name], 4000, alpha=alpha, seed=0, progress=False, **small).train()

logs = ReplayBuffer(2048)
logs.extend(rollout(env, actors["SAC"], steps=64, greedy=True))
actors["a clone of SAC"] = make_actor(env, seed=0)
BC(logs, actors["a clone of SAC"], 300, seed=0, progress=False).train()

scores = {name: evaluate(env, x, 1024, seed=1).mean() for name, x in actors.items()}
viz.plot_bars(scores, xlabel="mean reward (the best is 0.5)")
assert scores.pop("random") < 0.15 and min(scores.values()) > 0.4
pyplot.show()
