"""Gymnasium's spaces as batched tensors.

A Dict or Tuple is a branch, and the other spaces are leaves. A value of a space is a
tensor for a leaf and a mapping for a branch. Discrete leaves are int64 indices from
0, uint8 boxes stay uint8, and every other box is float32. Branches can be nested 100
deep at most.
"""

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Space,
    Tuple,
)
from torch import Tensor

from rlbook.core.device import CPU

Nested = Any  # A tensor, or a dict or TensorDict of more of the same.
Key = tuple[str, ...]  # The way from the root of a space to one of its leaves.
Leaf = Box | Discrete | MultiDiscrete | MultiBinary

# Gymnasium's envs often write "no bound" as the largest float32.
UNBOUNDED = 1e30
MOST_LEVELS = 100  # Of branches within branches.
DROP_TEXT = (
    " If the text never changes, drop it with gymnasium.wrappers.FilterObservation, or "
    "in MiniGrid with minigrid.wrappers.ImgObsWrapper."
)


def gym_parts(space: Space) -> dict[Any, Space]:
    """Return the children of a branch under Gymnasium's own keys. A leaf has none."""
    if isinstance(space, Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, Tuple) else {}


def parts(space: Space) -> dict[str, Space]:
    """Return the children of a branch by name."""
    return {str(key): part for key, part in gym_parts(space).items()}


def leaves(space: Space, key: Key = ()) -> dict[Key, Leaf]:
    """Return every leaf under its key, refusing spaces that have no fixed shape."""
    if isinstance(space, Leaf):
        return {key: space}
    if len(key) > MOST_LEVELS:
        raise ValueError(
            f"Dicts and Tuples can be nested {MOST_LEVELS} deep at most, and the space "
            f"of {key[0]:.40} goes deeper. Put its parts side by side in one Dict."
        )
    if not parts(space):
        raise TypeError(
            f"{'.'.join(key) or 'This'} is a {type(space).__name__} space, {space}, "
            "which has no fixed shape as a tensor. Wrap the env to pad or encode it as "
            "a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
            + (
                DROP_TEXT
                if key[1:] and getattr(space, "dtype", None) == np.str_
                else ""
            )
        )
    found: dict[Key, Leaf] = {}
    for name, part in parts(space).items():
        found |= leaves(part, (*key, name))
    return found


def map_leaves(function: Callable[..., Any], space: Space, *values: Nested) -> Nested:
    """Call ``function(leaf, *its_values)`` on each leaf, and nest the results."""
    if isinstance(space, Leaf):
        return function(space, *values)
    return {
        name: map_leaves(function, part, *(value[name] for value in values))
        for name, part in parts(space).items()
    }


def map_nested(function: Callable[[Any], Any], value: Nested) -> Nested:
    """Call ``function`` on each leaf of a value that has no space, such as a state."""
    if isinstance(value, Mapping):
        return {name: map_nested(function, part) for name, part in value.items()}
    return function(value)


def flatten(value: Nested, key: Key = ()) -> dict[Key, Any]:
    """Return every leaf of a nested value under its key."""
    if not isinstance(value, Mapping):
        return {key: value}
    found: dict[Key, Any] = {}
    for name, part in value.items():
        found |= flatten(part, (*key, name))
    return found


def dotted(value: Nested, root: str) -> dict[str, Tensor]:
    """Return the leaves of a nested value under names like ``root.part``."""
    return {".".join(key): leaf for key, leaf in flatten(value, (root,)).items()}


def dtype_of(leaf: Leaf) -> torch.dtype:
    """Return the dtype of a leaf's tensors."""
    if not isinstance(leaf, Box):
        return torch.int64
    return torch.uint8 if leaf.dtype == np.uint8 else torch.float32


def counts(leaf: Discrete | MultiDiscrete | MultiBinary) -> np.ndarray:
    """Return how many options each entry of a discrete leaf has."""
    if isinstance(leaf, MultiBinary):
        return np.full(leaf.shape, 2)
    return np.array(leaf.n if isinstance(leaf, Discrete) else leaf.nvec, np.int64)


def bounds(box: Box, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a box's bounds as float32, rounded inwards, and infinite where absent."""

    def bound(edge: np.ndarray, outwards: float) -> Tensor:
        exact = torch.tensor(edge, dtype=torch.float64, device="cpu")
        exact = torch.where(exact.abs() < UNBOUNDED, exact, outwards * torch.inf)
        rounded = exact.float()
        inside = rounded.nextafter(torch.full_like(rounded, -outwards * torch.inf))
        return torch.where((rounded - exact) * outwards > 0, inside, rounded).to(device)

    return bound(box.low, -1), bound(box.high, +1)


def describe(observation_space: Space, action_space: Space) -> dict[str, Any]:
    """Return, as plain lists, all that an actor relies on in a pair of spaces."""
    found = leaves(observation_space, ("observation",)) | leaves(
        action_space, ("action",)
    )
    described: dict[str, Any] = {}
    for key, leaf in found.items():
        if not isinstance(leaf, Box):
            facts = {"options": counts(leaf).tolist()}
        elif key[0] == "observation":
            facts = {"shape": list(leaf.shape)}
        else:
            low, high = bounds(leaf, CPU)
            facts = {"low": low.tolist(), "high": high.tolist()}
        described[".".join(key)] = facts
    return described


def zeros(space: Space, count: int, device: torch.device) -> Nested:
    """Return a batch of zeros with the shapes and dtypes of ``space``."""

    def leaf_zeros(leaf: Any) -> Tensor:
        return torch.zeros(count, *leaf.shape, dtype=dtype_of(leaf), device=device)

    return map_leaves(leaf_zeros, space)


def from_gym(
    space: Space, batch: Any, device: torch.device, name: str = "observation"
) -> Nested:
    """Copy arrays in an env's own terms into tensors, or refuse what would be lost.

    Successive rows are taken to be successive steps. Shapes and bounds are not checked.
    """
    return to_tensors(space, batch, device, name, check_resolution)


def to_tensors(
    space: Space,
    batch: Any,
    device: torch.device,
    name: str,
    check: Callable[..., None],
) -> Nested:
    """Do as :func:`from_gym`, with ``check(array, name)`` for each float64 Box."""
    if not isinstance(space, Leaf):
        return {
            str(key): to_tensors(part, value, device, f"{name}.{key}", check)
            for key, part, value in split(space, batch, name)
        }
    if not isinstance(space, Box):
        array = cast(batch, np.int64, name) - np.int64(getattr(space, "start", 0))
    elif (exact := cast(batch, space.dtype, name)).dtype == np.uint8:
        array = exact.copy()
    else:
        array = exact.astype(np.float32, order="C")
        if exact.dtype.kind in "iu" and (rounded := array != exact).any():
            raise _too_large(name, f"would round {exact[rounded][0]}")
        if space.dtype == np.float64:
            check(exact, name)
    return torch.from_numpy(array).to(device)


def split(space: Space, value: Any, name: str) -> list[tuple[Any, Space, Any]]:
    """Return the key, space and value of each child of a branch."""
    children = gym_parts(space)
    try:
        if isinstance(space, Dict) or len(value) == len(children):
            return [(key, part, value[key]) for key, part in children.items()]
    except (LookupError, TypeError):
        pass  # Reported below.
    wanted = list(children) if isinstance(space, Dict) else f"{len(children)} parts"
    raise ValueError(f"Expected {name} to have {wanted}; got {reprlib.repr(value)}.")


def cast(value: Any, dtype: Any, name: str) -> np.ndarray:
    """Return an array of ``dtype``, unless that changes a number. Floats stay as is."""
    if (array := np.asarray(value)).dtype == dtype:
        return array
    if array.dtype.kind == (dtype := np.dtype(dtype)).kind == "f":
        return array
    try:
        with np.errstate(invalid="ignore"):
            result = array.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        got = reprlib.repr(value)
        raise ValueError(
            f"Expected {name} to hold {dtype} numbers; got {got}."
        ) from None
    if dtype.kind != "f" and np.count_nonzero(changed := result != array):
        raise ValueError(
            f"Expected {name} to hold integers that fit {dtype}, as its space says; "
            f"got {array[changed][0]} in {array.dtype}. Scale, round and clip it, or "
            "change the space."
        )
    return result


def check_resolution(steps: np.ndarray, name: str) -> None:
    """Refuse an entry if float32 hides over a tenth of its changes.

    Changes are only noise if they are tiny, or a hundredth of the entry's usual ones.
    """
    if len(steps) < 2:
        return
    rounded, change = (
        steps.astype(np.float32),
        np.nan_to_num(abs(steps[1:] - steps[:-1])),
    )
    moved = change > np.maximum(2**-24, np.quantile(change, 0.9, axis=0) / 100)
    lost = moved & (rounded[1:] == rounded[:-1])
    if len(found := np.argwhere(lost & (10 * lost.sum(0) > (change > 0).sum(0)))):
        step, *entry = found[0].tolist()
        before, after = steps[(slice(step, step + 2), *entry)]
        raise _too_large(f"{name}{entry or ''}", f"makes {before} equal {after}")


def _too_large(name: str, effect: str) -> ValueError:
    return ValueError(
        f"{name} is too large for float32, which {effect}. Subtract an offset, such as "
        "its first value, or drop the entry: in the env, in a Gymnasium wrapper such "
        "as TransformObservation, or in the dataset. If the lost digits do not matter, "
        "make its space a float32 Box."
    )


def to_gym(space: Space, value: Nested) -> Any:
    """Copy tensors into a NumPy batch, as Gymnasium's vector envs take it."""
    if not isinstance(space, Leaf):
        found = {key: to_gym(x, value[str(key)]) for key, x in gym_parts(space).items()}
        return found if isinstance(space, Dict) else tuple(found.values())
    array = value.numpy(force=True)
    if isinstance(space, Discrete | MultiDiscrete):
        array = array + space.start
    elif isinstance(space, Box) and space.dtype.kind != "f":
        array = array.round()
    return array.astype(space.dtype)


def entries(space: Space) -> int:
    """Return how many numbers a member of a space has."""
    return sum(math.prod(leaf.shape or ()) for leaf in leaves(space).values())
