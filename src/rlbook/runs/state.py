"""Whatever a trainer keeps, to and from the tensors and plain values of a file.

Each attribute is saved under its name. To resume, a trainer is set up as a new one is,
and then filled in place, so that optimisers and closures keep hold of the right things.
"""

import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from rlbook.actors.recipe import check_weights
from rlbook.collect import Collector
from rlbook.core.device import CPU
from rlbook.envs import Env
from rlbook.replay import ReplayBuffer

PLAIN = (bool, int, float, str, type(None))
# Each is the only key of a dict that stands for a value of another kind.
ARRAY, SCALAR, BATCH, ON_CPU = "numpy.ndarray", "numpy.generic", "TensorDict", "on cpu"


def is_stateless(value: Any) -> bool:
    """Say whether a checkpoint has no need of a value that ``setup`` makes again."""
    kinds = Env | Collector | partial | type | torch.device
    return inspect.isroutine(value) or isinstance(value, kinds)


def is_data(value: Any) -> bool:
    """Say whether a file alone can make this value again."""
    return all(_is_plain_kind(part) for _, part in named([value]))


def _is_plain_kind(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    is_container = type(value) in (list, tuple, set, dict)
    return (
        is_container or type(value) in PLAIN or isinstance(value, Tensor | TensorDict)
    )


def named(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the items of a dict or list, and of those within it, with dotted names."""
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        yield f"{prefix}{key}", value
        if isinstance(value, dict | list | tuple | deque):
            yield from named(value, f"{prefix}{key}.")


def check_restorable(now: dict[str, Any], made: dict[str, Any]) -> None:
    """Refuse attributes that ``setup``, which ``made`` these, would not bring back."""
    found, first_names = dict(named(now)), dict[int, str]()
    for name, value in found.items():
        before = made.get(name)
        is_remade = value is before or (
            hasattr(value, "state_dict") and type(value) is type(before)
        )
        if not (is_remade or _is_plain_kind(value)):
            raise _cannot_hold(value, name)
    for name, value in made.items():
        if not isinstance(value, (*PLAIN, tuple, np.generic)):
            twin = first_names.setdefault(id(value), name)
            if found.get(name) is not found.get(twin):
                raise TypeError(
                    f"A checkpoint cannot hold {twin} and {name}, which setup made one "
                    "object and which now are two. Give each a copy of its own."
                )


def pack(
    value: Any, name: str, device: torch.device = CPU, finite: bool = False
) -> Any:
    """Return ``value`` as tensors on the CPU and plain values, or refuse it."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, Tensor):
        # Outside the weights, minus infinity is how a mask rules something out.
        size = value.abs() if value.requires_grad else value
        is_weight = value.requires_grad and value.is_leaf
        if (finite or is_weight) and not (size < torch.inf).all():
            raise FloatingPointError(
                f"{name} holds NaN or infinity, so nothing was saved. Any older file "
                "is intact. Look for huge values in the data, or lower learning_rate."
            )
        saved = value.detach().cpu().requires_grad_(is_weight and not finite)
        return {ON_CPU: saved} if value.device == CPU != device else saved
    if isinstance(value, np.ndarray | np.generic) and is_data(value):
        kind = ARRAY if isinstance(value, np.ndarray) else SCALAR
        return {kind: torch.from_numpy(np.array(value))}
    if isinstance(value, TensorDict):
        return {BATCH: (pack(dict(value.items()), name, device), list(value.shape))}
    if isinstance(value, ReplayBuffer):
        return value.state_dict()
    if isinstance(value, nn.Module):
        return pack(value.state_dict(keep_vars=True), name, finite=True)
    if is_stateless(value):
        return {}
    if hasattr(value, "state_dict"):
        return pack(value.state_dict(), name, finite=isinstance(value, Optimizer))
    if isinstance(value, Mapping):
        pairs = value.items()
        return {_key(k, name): pack(x, f"{name}.{k}", device, finite) for k, x in pairs}
    if type(value) is set:
        return {_key(item, name) for item in value}
    if type(value) in (list, tuple, deque):
        items = [pack(x, f"{name}.{i}", device, finite) for i, x in enumerate(value)]
        return tuple(items) if type(value) is tuple else items
    raise _cannot_hold(value, name)


def _key(key: Any, name: str) -> Any:
    if type(key) is tuple:
        return tuple(_key(part, name) for part in key)
    if type(plain := key.item() if isinstance(key, np.generic) else key) not in PLAIN:
        raise _cannot_hold(key, f"a key of {name}")
    return plain


def _cannot_hold(value: Any, name: str) -> TypeError:
    return TypeError(
        f"A checkpoint cannot hold {name}, a {type(value).__name__}. It holds numbers, "
        "text, tensors, arrays, and plain lists, tuples, sets and dicts of those. A "
        "network, anything else with a state_dict, a defaultdict, a deque, an env or a "
        "function must be made in setup. To leave it out, start its name with an "
        "underscore. For randomness, use PyTorch's global generator."
    )


def unpack(saved: Any, device: torch.device, into: Any = None) -> Any:
    """Undo :func:`pack`. What ``setup`` made is given as ``into``, and is filled."""
    if type(saved) in PLAIN:
        return saved
    if isinstance(saved, Tensor):
        if not _is_like(into, saved):
            copied = saved.detach().to(device, copy=True)
            return copied.requires_grad_(saved.requires_grad)
        into.detach().copy_(saved.detach())
    elif not isinstance(saved, dict):
        return _unpack_items(saved, device, into)
    elif ON_CPU in saved:
        return unpack(saved[ON_CPU], CPU, into)
    elif ARRAY in saved or SCALAR in saved:
        array = saved[ARRAY if ARRAY in saved else SCALAR].numpy().copy()
        if SCALAR in saved or not _is_like(into, array):
            return array if ARRAY in saved else array[()]
        into[...] = array
    elif BATCH in saved:
        return TensorDict(*unpack(saved[BATCH], device))
    elif hasattr(into, "load_state_dict"):
        _load(into, saved, device)
    elif not is_stateless(into):
        into = into if isinstance(into, dict) else {}
        before = dict(into)
        into.clear()
        for key, item in saved.items():
            into[key] = unpack(item, device, before.get(key))
    return into


def _unpack_items(saved: Any, device: torch.device, into: Any) -> Any:
    before = dict(enumerate(into)) if isinstance(into, list | tuple | deque) else {}
    items = [unpack(item, device, before.get(i)) for i, item in enumerate(saved)]
    if isinstance(saved, tuple) or not isinstance(into, list | set | deque):
        return type(saved)(items)
    into.clear()
    (into.update if isinstance(into, set) else into.extend)(items)
    return into


def _is_like(value: Any, saved: Any) -> bool:
    return all(getattr(value, x, None) == getattr(saved, x) for x in ("shape", "dtype"))


def _load(value: Any, saved: dict[str, Any], device: torch.device) -> None:
    if isinstance(value, nn.Module):
        check_weights(value, saved)
    elif isinstance(value, Optimizer):
        saved = _with_own_options(value, saved)
    elif not isinstance(value, ReplayBuffer):
        saved = unpack(saved, device, deepcopy(value.state_dict()))
    if isinstance(value, LRScheduler):  # A new learning rate takes effect.
        saved["base_lrs"] = getattr(value, "base_lrs", None)
    value.load_state_dict(saved)


def _with_own_options(optimizer: Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
    """Take the saved moments, and how far the rate has decayed, and nothing else."""
    groups = optimizer.state_dict()["param_groups"]
    sizes = [[len(x["params"]) for x in y] for y in (groups, saved["param_groups"])]
    if sizes[0] != sizes[1]:
        raise ValueError(
            f"This optimiser has groups of {sizes[0]} weights, and the saved one of "
            f"{sizes[1]}. Make all of its groups in setup, and as the run did."
        )
    for group, then in zip(groups, unpack(saved["param_groups"], CPU), strict=True):
        group["params"] = then["params"]
        if then.get("initial_lr"):
            group["lr"] = then["lr"] * (group["initial_lr"] / then["initial_lr"])
    return {"state": deepcopy(saved["state"]), "param_groups": groups}
