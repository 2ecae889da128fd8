"""Numbers, however they come, as NumPy arrays."""

from typing import Any

import numpy as np
from gymnasium.spaces import Space
from torch import Tensor

from rlbook.core.spaces import gym_parts, split


def to_array(values: Any) -> np.ndarray:
    """Return a tensor on any device, or a list of numbers or tensors, as an array."""
    if isinstance(values, Tensor):
        return values.numpy(force=True)
    if isinstance(values, list | tuple) and any(
        isinstance(value, Tensor | list | tuple) for value in values
    ):
        return np.array([to_array(value) for value in values])
    array = np.asarray(values)  # A pandas column may have an array in each row.
    return np.array(array.tolist()) if array.dtype == object else array


def batch_of_one(space: Space, value: Any, name: str = "observation") -> Any:
    """Return what one Gymnasium env shows as a vector env of that env would."""
    if gym_parts(space):
        children = split(space, value, name)
        return {k: batch_of_one(part, x, f"{name}.{k}") for k, part, x in children}
    array = to_array(value)
    if array.shape != space.shape and (array.shape, space.shape) != ((), (1,)):
        raise ValueError(
            f"Expected one {name}, of shape {list(space.shape or ())}; got shape "
            f"{list(array.shape)}. For a batch, call the policy itself."
        )
    return array.reshape(1, *space.shape or ())


def first_row(batch: Any) -> Any:
    """Return what a vector env would hand to its first env."""
    if isinstance(batch, dict):
        return {key: first_row(part) for key, part in batch.items()}
    return tuple(map(first_row, batch)) if isinstance(batch, tuple) else batch[0]
