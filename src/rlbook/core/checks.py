"""Checks on arguments, with messages that say what to do."""

import difflib
import math
from collections.abc import Iterable
from numbers import Real

from torch import Tensor


def check_same_shape(**tensors: Tensor) -> None:
    """Refuse tensors whose shapes differ, which would otherwise broadcast silently."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = ", ".join(f"{name} {list(x.shape)}" for name, x in tensors.items())
        raise ValueError(
            f"Expected one shape, got {shapes}. Rewards, flags, values and "
            "log-probabilities have exactly the batch shape: squeeze any trailing 1."
        )


def as_count(name: str, value: float, most: float = math.inf) -> int:
    """Return ``value`` as an int of 1 or more. ``1e5`` is fine, and ``0.5`` is not."""
    if not isinstance(value, Real) or not value >= 1 or value % 1 != 0:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")
    if value > most:
        raise ValueError(f"{name} can be {most:,} at most; got {int(value):,}.")
    return int(value)


def as_non_negative(name: str, value: float) -> float:
    """Return ``value`` as a float of 0 or more."""
    try:
        if float(value) >= 0:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be a number, 0 or more; got {value!r}.")


def as_fraction(name: str, value: float) -> float:
    """Return ``value`` as a float from 0 to 1."""
    check_fraction(**{name: (value := as_non_negative(name, value))})
    return value


def check_fraction(**values: float) -> None:
    """Refuse numbers outside [0, 1]."""
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be between 0 and 1; got {value!r}.")


def check_choice(what: str, given: object, choices: Iterable[object]) -> None:
    """Refuse a name that is not among ``choices``, and suggest the nearest."""
    choices = list(choices)
    if given not in choices:
        near = difflib.get_close_matches(str(given), map(str, choices), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"Unknown {what} {given!r}; expected one of {choices}.{hint}")
