"""Gathering experience, and scoring a policy."""

from rlbook.collect.collector import Collector, Policy, largest_reward, rollout  # noqa: F401
from rlbook.collect.scoring import Comparison, compare, evaluate, numpy_policy

__all__ = ["Collector", "Comparison", "compare", "evaluate", "numpy_policy", "rollout"]
