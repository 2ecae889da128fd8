"""Storing experience, and drawing from it."""

from rlbook.replay.buffer import ReplayBuffer

__all__ = ["ReplayBuffer"]
