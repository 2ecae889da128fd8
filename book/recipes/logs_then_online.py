"""
Start from logs, and go on online
=================================

With only the spaces and some arrays, learn offline. When an env becomes available, give
SAC the same actor, its critic and the logs. It sees that the actor is trained, so it
takes no random actions, and changes it slowly while the critic catches up.
For the background, see :doc:`/notebooks/33-offline`.
"""

import torch
from gymnasium.spaces import Box
from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import Spaces, TensorEnv
from rlbook.replay import ReplayBuffer
from rlbook.training import IQL, SAC

torch.set_num_threads(1)


class Shop(TensorEnv):  # Orders take three days. Stock costs, and a lack costs more.
    observation_space, action_space, max_steps = Box(0, 999, (4,)), Box(0, 99, (1,)), 8

    def initial_state(self, count):
        return self.uniform(10, 30, (count, 4))

    def transition(self, state, action):
        left = state[:, :1] + state[:, 1:2] - self.uniform(0, 40, action.shape)
        cost = (5 * left.relu() + 30 * (-left).relu() + 2 * action)[:, 0]
        return torch.cat([left.relu(), state[:, 2:], action], 1), -cost, cost < 0


def clerk(data):
    owned = data["observation"].sum(1, keepdim=True)
    return (75 - owned + 8 * torch.randn_like(owned)).clamp(0, 99)


past = rollout(Shop(100, seed=0), clerk, steps=40).reshape(-1).cpu().numpy()
after, spaces = past["next"], Spaces(Shop.observation_space, Shop.action_space)
outcomes = after["reward"], after["terminated"], after["truncated"]
arrays = past["observation"], past["action"], *outcomes

logs = ReplayBuffer.from_arrays(spaces, *arrays, next_observations=after["observation"])
quiet, env = {"seed": 0, "progress": False}, Shop(num_envs=16)
offline = IQL(logs, make_actor(spaces, seed=0), 400, **quiet).train()
small = quiet | {"steps_per_update": 8, "batch_size": 64}
online = SAC(env, offline.actor, 6000, critic=offline.critic, dataset=logs, **small)
runs = {"after the logs": [online.train()]}
runs["from nothing"] = [SAC(env, make_actor(env, seed=0), 6000, **small).train()]

viz.plot_curves(runs)
worst = {name: min(run.curves["return"]) for name, (run,) in runs.items()}
assert worst["after the logs"] > 0.6 * worst["from nothing"]
pyplot.show()
