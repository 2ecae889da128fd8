"""Small runs of every trainer, which releases paused and saved in tests/data/released.

Commit c6e7932 wrote format 1, a313ab3 the folder format-2, version 0.2.0 format-3,
630ca90 format-4, 0960402 format-5, and 0.3.0 format-6. For a new format, this script
writes them, given a folder and names.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from helpers import DATA, Everything
from torch import nn

from rlbook import training
from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum, TensorEnv
from rlbook.games import TicTacToe
from rlbook.replay import ReplayBuffer
from rlbook.search import make_network
from rlbook.transforms import FrameStack, StepCounter, TransformedEnv

FOLDER = DATA / "released"


class Noise(TensorEnv):
    """Shows noise of any shape, and pays for a large action."""

    max_steps = 5

    def __init__(self, shape, action_space):
        super().__init__(8, seed=0)
        self.observation_space, self.action_space = Box(0, 1, shape), action_space

    def initial_state(self, count):
        return self.uniform(0, 1, (count, *self.observation_space.shape))

    def transition(self, state, action):
        reward = action.reshape(len(state), -1).float().sum(1)
        return self.initial_state(len(state)), reward, torch.zeros_like(reward).bool()


class Film(Noise):
    """Shows large pictures, in two envs."""

    def __init__(self):
        TensorEnv.__init__(self, 2, seed=0)
        self.observation_space = Box(0, 255, (64, 64), np.uint8)
        self.action_space = Discrete(2)

    def initial_state(self, count):
        return self.uniform(0, 255, (count, 64, 64)).byte()


class Own(training.Trainer):
    """A reader's trainer, which keeps one of each kind of thing."""

    network: nn.Module
    total_steps: int
    rates: tuple = (0.1, 0.9)

    def setup(self):
        self.optimizer = torch.optim.Adam(self.network.parameters(), self.rates[0])
        self.decay = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)
        self.array, self.table = np.zeros(2), defaultdict(float)
        self.extras = [nn.Linear(2, 2), torch.zeros(2)]

    def round(self):
        self.array += torch.rand(2).numpy()
        self.table[self.run.steps % 2, "key"] += self.rates[1]
        self.extras[1] += sum(self.table.values())
        x = self.extras[0](torch.tensor(self.array).float() + self.extras[1])
        self.descend(self.network(x).square().sum(), self.optimizer)
        self.decay.step()
        return 1, {}


def one_constant():
    return Box(torch.tensor([-1.0, 2.0]).numpy(), torch.tensor([1.0, 2.0]).numpy())


def stacked(env):
    return TransformedEnv(env, StepCounter(), FrameStack(2))


PPO = {"batch_size": 64, "minibatch_size": 32, "epochs": 2, "pause_at": 128}
REPLAY = {"warmup_steps": 128, "batch_size": 16, "steps_per_update": 32}
REPLAY |= {"capacity": 300, "pause_at": 256}
FIXED = {"batch_size": 16, "pause_at": 50}
SELF_PLAY = {"games": 4, "simulations": 4, "batch_size": 16, "capacity": 50}
Q, MEAN = {"head": "q"}, {"head": "deterministic"}
CUBE, OWN = {"channels": "last"}, {"encoder": None}

# The trainer, the env, the actor's options, the budget and the settings.
RUNS = {
    "ppo": ("PPO", lambda: CartPole(8), {}, 256, PPO),
    "ppo-memory": ("PPO", lambda: Everything(8), {"memory": "lstm"}, 256, PPO),
    "ppo-planes": ("PPO", lambda: Noise((8, 8, 5), Discrete(2)), {}, 256, PPO),
    "ppo-cube": ("PPO", lambda: Noise((8, 8, 8), Discrete(2)), CUBE, 256, PPO),
    "ppo-constant": ("PPO", lambda: Noise((2,), one_constant()), {}, 256, PPO),
    "dqn": ("DQN", lambda: CartPole(8), Q, 512, REPLAY | {"prioritized": True}),
    "dqn-stacked": ("DQN", lambda: stacked(CartPole(8)), Q, 512, REPLAY),
    "dqn-film": ("DQN", lambda: stacked(Film()), Q, 512, REPLAY | {"capacity": 8}),
    "ppo-film": ("PPO", Film, {}, 256, PPO),
    "dqn-memory": ("DQN", lambda: CartPole(8), Q | {"memory": "gru"}, 512, REPLAY),
    "ddpg": ("DDPG", lambda: Pendulum(8), MEAN, 512, REPLAY),
    "td3": ("TD3", lambda: Pendulum(8), MEAN, 512, REPLAY),
    "sac": ("SAC", lambda: Pendulum(8), {}, 512, REPLAY),
    "sac-encoder": ("SAC", lambda: Noise((2, 3), Box(0, 1)), OWN, 512, REPLAY),
    "redq": ("REDQ", lambda: Pendulum(8), {}, 512, REPLAY | {"critics": 3}),
    "bc": ("BC", lambda: CartPole(8, seed=0), {}, 58, FIXED),
    "cql-discrete": ("CQL", lambda: CartPole(8, seed=0), Q, 58, FIXED),
    "cql": ("CQL", lambda: Pendulum(8, seed=0), {}, 58, FIXED),
    "iql": ("IQL", lambda: Pendulum(8, seed=0), {}, 58, FIXED),
    "alphazero": ("AlphaZero", TicTacToe, {}, 120, SELF_PLAY | {"pause_at": 60}),
    "own": ("Own", None, {}, 6, {"pause_at": 3, "rates": (0.05, 0.5)}),
}


def blank(name, seed):
    """Return a run's env, and an actor that has learned nothing."""
    env, options = RUNS[name][1](), RUNS[name][2]
    if options is OWN:
        torch.manual_seed(seed)
        options = {"encoder": nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.Tanh())}
    return env, make_actor(env, width=8, seed=seed, **options)


def make(name, actor_seed, **options):
    kind, make_env, _, budget, _ = RUNS[name]
    if kind == "Own":
        torch.manual_seed(actor_seed)
        return Own(nn.Linear(2, 2), budget, progress=False, **options)
    if kind == "AlphaZero":
        actor = make_network(source := make_env(), width=8, seed=actor_seed)
    else:
        source, actor = blank(name, actor_seed)
    if kind in ("BC", "CQL", "IQL"):
        data = rollout(source, steps=16)
        (source := ReplayBuffer(128)).extend(data)
    return getattr(training, kind)(source, actor, budget, progress=False, **options)


def weights(trainer):
    """Return the weights of the trainer's networks, by name."""
    parts = vars(trainer).items()
    return {k: dict(x.state_dict()) for k, x in parts if isinstance(x, nn.Module)}


if __name__ == "__main__":
    for name in sys.argv[2:]:
        path, settings = Path(sys.argv[1], f"{name}.pt"), RUNS[name][-1]
        assert not path.exists(), "A stored sample is never made again."
        small = {"critic_width": 8} if name[:3] in ("ddp", "td3", "sac") else {}
        make(name, 0, seed=0, **settings, **small).train().save(path)
