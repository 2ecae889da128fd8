"""Training loops, and the files that let them stop and go on."""

from rlbook.training.checkpoint import load_actor, save_actor
from rlbook.training.continuous import (
    train_ddpg,
    train_redq,
    train_sac,
    train_td3,
)
from rlbook.training.dqn import train_dqn
from rlbook.training.offline import (
    train_bc,
    train_cql,
    train_iql,
)
from rlbook.training.ppo import train_ppo
from rlbook.training.run import Run

__all__ = [
    "Run",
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
