"""Objectives and their targets, as pure functions. Each loss is a number to minimise.

Tensor arguments have one shape, the batch's, unless a function says otherwise. Targets,
weights and old log-probabilities are treated as constants, so no gradient leaks in.
"""

from rlbook.losses.offline import awr_loss, bc_loss, cql_loss, expectile_loss
from rlbook.losses.policy import (
    a2c_loss,
    ppo_loss,
    reinforce_loss,
    standardize,
    value_loss,
)
from rlbook.losses.q import double_q_value, q_loss, sac_loss, temperature_loss

__all__ = [
    "a2c_loss",
    "awr_loss",
    "bc_loss",
    "cql_loss",
    "double_q_value",
    "expectile_loss",
    "ppo_loss",
    "q_loss",
    "reinforce_loss",
    "sac_loss",
    "standardize",
    "temperature_loss",
    "value_loss",
]
