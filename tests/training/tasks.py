"""Small tasks, each of which needs one ability, and whose best return is known."""

import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from rlbook.collect import rollout
from rlbook.envs import TensorEnv
from rlbook.replay import ReplayBuffer


class Cue(TensorEnv):
    """Shows a sign at the first step, and pays 1 for repeating it at the fifth."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, continuous=False):
        super().__init__(32, seed=0)
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def initial_state(self, count):
        sign = self.uniform(-1, 1, (count,)).sign()
        return torch.stack([sign, 0 * sign], 1)

    def observe(self, state):
        return torch.stack([state[:, 0] * (state[:, 1] == 0), state[:, 1] / 5], 1)

    def transition(self, state, action):
        said = action[:, 0] if action.is_floating_point() else 2 * action - 1
        ends = state[:, 1] == 4
        state[:, 1] += 1
        return state, ends * said * state[:, 0], ends


class Menu(TensorEnv):
    """Pays the price of the option that is taken. The dearest is always illegal."""

    observation_space, action_space, max_steps = Box(0, 1, (4,)), Discrete(4), 3

    def initial_state(self, count):
        return self.uniform(0, 1, (count, 4)).argsort(1) / 3

    def action_mask(self, state):
        return state < 1

    def transition(self, state, action):
        price = state.gather(1, action[:, None])[:, 0]
        assert (price < 1).all()
        return self.initial_state(len(state)), price / 2, price < 0


class Throw(TensorEnv):
    """Pays up to 1, if the hand, the two switches and the force all suit the target."""

    observation_space = Dict(target=Box(-1, 1, (1,)), light=MultiBinary(1))
    action_space = Dict(
        hand=Discrete(2), force=Box(0, 4, (1,)), set=MultiDiscrete([2, 3])
    )

    def initial_state(self, count):
        light = self.uniform(0, 2, (count, 1)).long()
        return {"target": self.uniform(-1, 1, (count, 1)), "light": light}

    def best(self, state):
        target, light = state["target"], state["light"]
        switches = torch.cat([light, 2 - light], 1)
        return {
            "hand": (target[:, 0] > 0).long(),
            "force": 1 + 2 * target.abs(),
            "set": switches,
        }

    def transition(self, state, action):
        best = self.best(state)
        aim = 1 - (action["force"] - best["force"])[:, 0].abs() / 2
        reward = aim * (action["hand"] == best["hand"])
        reward = reward - (action["set"] != best["set"]).float().mean(1)
        return state, reward, torch.ones_like(reward).bool()


class Reach(TensorEnv):
    """A point in three dimensions, which is paid only for being very near its goal."""

    observation_space = Dict(at=Box(-1, 1, (3,)), goal=Box(-1, 1, (3,)))
    action_space, max_steps = Box(-1, 1, (3,)), 10

    @staticmethod
    def is_near(shown):
        return (shown["at"] - shown["goal"]).norm(dim=-1) < 0.12

    def initial_state(self, count):
        return {name: self.uniform(-1, 1, (count, 3)) for name in ("at", "goal")}

    def transition(self, state, action):
        state["at"] = (state["at"] + 0.5 * action).clamp(-1, 1)
        return state, self.is_near(state).float() - 1, self.is_near(state)


class Stock(TensorEnv):
    """Orders take three days. Holding goods costs, and lacking them costs more."""

    observation_space, action_space, max_steps = (
        Box(0, 500, (4,)),
        Box(0, 100, (1,)),
        50,
    )

    @staticmethod
    def clerk(data):
        owned = data["observation"].sum(1, keepdim=True)
        return (75 - owned + 8 * torch.randn_like(owned)).clamp(0, 100)

    def initial_state(self, count):
        return self.uniform(10, 30, (count, 4))

    def transition(self, state, action):
        left = state[:, :1] + state[:, 1:2] - self.uniform(0, 40, action.shape)
        cost = (5 * left.relu() + 30 * (-left).relu() + 2 * action)[:, 0]
        return torch.cat([left.clamp(0, 500), state[:, 2:], action], 1), -cost, cost < 0


def logged(env, policy, steps):
    (buffer := ReplayBuffer(env.num_envs * steps)).extend(rollout(env, policy, steps))
    return buffer
