"""One training loop, the algorithms on it, and their checkpoints."""

from rlbook.runs.checkpoint import load_actor, save_actor
from rlbook.runs.run import Run
from rlbook.training.alphazero import AlphaZero
from rlbook.training.bc import BC, train_bc
from rlbook.training.cql import CQL, train_cql
from rlbook.training.dqn import DQN, train_dqn
from rlbook.training.grpo import GRPO
from rlbook.training.iql import IQL, train_iql
from rlbook.training.ppo import PPO, train_ppo
from rlbook.training.sac import REDQ, SAC, train_redq, train_sac
from rlbook.training.td3 import DDPG, TD3, train_ddpg, train_td3
from rlbook.training.trainer import Trainer

__all__ = [
    "BC",
    "CQL",
    "DDPG",
    "DQN",
    "GRPO",
    "IQL",
    "PPO",
    "REDQ",
    "SAC",
    "TD3",
    "AlphaZero",
    "Run",
    "Trainer",
    "load_actor",
    "save_actor",
    "train_bc",
    "train_cql",
    "train_ddpg",
    "train_dqn",
    "train_iql",
    "train_ppo",
    "train_redq",
    "train_sac",
    "train_td3",
]
