"""Training loops, and the files that let them stop and go on."""

from rlbook.training.checkpoint import load_actor, save_actor
from rlbook.training.ppo import PPOSettings, train_ppo
from rlbook.training.run import Run

__all__ = ["PPOSettings", "Run", "load_actor", "save_actor", "train_ppo"]
