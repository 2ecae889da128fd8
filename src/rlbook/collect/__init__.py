"""Gathering experience, and scoring a policy."""

from rlbook.collect.collector import Collector, Policy, largest_reward, rollout  # noqa: F401
from rlbook.collect.handover import record_score, remake_env
from rlbook.collect.scoring import Comparison, compare, evaluate, numpy_policy
from rlbook.core.card import Card

__all__ = [
    "Card",
    "Collector",
    "Comparison",
    "compare",
    "evaluate",
    "numpy_policy",
    "record_score",
    "remake_env",
    "rollout",
]
