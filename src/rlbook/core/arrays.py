"""Numbers, however they come, as NumPy arrays."""

from typing import Any

import numpy as np
from torch import Tensor


def to_array(values: Any) -> np.ndarray:
    """Return a tensor on any device, or a list of numbers or tensors, as an array."""
    if isinstance(values, Tensor):
        return values.numpy(force=True)
    if isinstance(values, list | tuple) and any(
        isinstance(value, Tensor | list | tuple) for value in values
    ):
        return np.array([to_array(value) for value in values])
    return np.asarray(values)
