"""Telling whether two objects were made alike."""

import hashlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from rlbook.core.arrays import to_array

DEPTH = 8  # Deep enough for any configuration, and an end to any cycle.


def digest(value: Any) -> str:
    """Return a hash of the numbers and text in ``value``, on whatever device."""
    hashed = hashlib.sha256()
    for piece in _pieces(value, DEPTH):
        hashed.update(piece + b";")
    return hashed.hexdigest()


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        yield to_array(value.float() if value.is_floating_point() else value).tobytes()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif isinstance(value, Number | str | Space):
        yield str(value).encode()
    elif depth and isinstance(getattr(type(value), "fingerprint", None), property):
        yield from _pieces(value.fingerprint, depth - 1)
    elif isinstance(value, nn.Module | SimpleNamespace) or is_dataclass(value):
        yield from _pieces(getattr(value, "__dict__", None), depth)
    elif depth and isinstance(value, Mapping | list | tuple | deque | set | frozenset):
        parts = value.items() if isinstance(value, Mapping) else value
        is_ordered = not isinstance(value, set | frozenset)
        for part in parts if is_ordered else sorted(parts, key=str):
            yield from _pieces(part, depth - 1)
