"""Whatever a trainer keeps, to and from the tensors and plain values of a file.

A value is *original* if it is the very object that the trainer had when it was set up.
On resuming, an original is filled in place, so closures, views and optimisers that hold
it stay right. Any other value is made anew, which only plain kinds can be.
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

from rlbook.actors.recipe import check_weights
from rlbook.collect import Collector
from rlbook.core.device import CPU
from rlbook.envs import Env
from rlbook.replay import ReplayBuffer

Path = tuple[Any, ...]  # An attribute's name, and then keys and indices within it.

PLAIN = (bool, int, float, str, type(None))
# Each is the only key of a dict that stands for a value of another kind.
ARRAY, SCALAR, BATCH, ON_CPU = "numpy.ndarray", "numpy.generic", "TensorDict", "on cpu"


def is_stateless(value: Any) -> bool:
    """Say whether a checkpoint has no need of a value that ``setup`` makes again."""
    kinds = Env | Collector | partial | type | torch.device
    return inspect.isroutine(value) or isinstance(value, kinds)


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each object that can change, in a value and the containers within it."""
    if not isinstance(value, (*PLAIN, tuple, np.generic)):
        yield path, value
    if isinstance(value, dict | list | tuple | deque):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(part, (*path, key))


class Packer:
    """Packs values for a file. One that is met twice is packed once.

    Attributes:
        placed: The packed form of each original, under the path that it had at first.
    """

    def __init__(
        self, device: torch.device, originals: Any = (), now: Any = ()
    ) -> None:
        self.device, self.originals = device, dict(originals)
        self.paths = {id(x): path for path, x in reversed(self.originals.items())}
        self.in_use = {id(x) for _, x in walk(now)}
        self.placed: dict[Path, Any] = {}
        self.packed: dict[int, tuple[Any, Any]] = {}

    def pack(self, value: Any, path: Path) -> Any:
        """Return ``value`` as tensors on the CPU and plain values, or refuse it."""
        if type(value) in PLAIN:
            return value
        if id(value) not in self.packed:
            origin, before = self.paths.get(id(value)), self.originals.get(path)
            is_replaced = type(before) is type(value) and id(before) not in self.in_use
            if is_replaced and isinstance(value, nn.Module | Optimizer | ReplayBuffer):
                origin = origin or path
            self.packed[id(value)] = value, self._convert(value, path, bool(origin))
            if origin:
                self.placed[origin] = self.packed[id(value)][1]
        return self.packed[id(value)][1]

    def _convert(self, value: Any, path: Path, is_original: bool) -> Any:
        name = ".".join(map(str, path))
        if isinstance(value, Tensor):
            saved = state_of(value, name, value.requires_grad and value.is_leaf)
            saved.requires_grad_(value.requires_grad and value.is_leaf)
            return {ON_CPU: saved} if value.device == CPU != self.device else saved
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            kind = ARRAY if isinstance(value, np.ndarray) else SCALAR
            return {kind: torch.from_numpy(np.array(value))}
        if isinstance(value, TensorDict) and not is_original:
            return {BATCH: (self.pack(dict(value.items()), path), list(value.shape))}
        if is_original and is_stateless(value):
            return {}
        if is_original and hasattr(value, "state_dict"):
            return state_of(value, name, isinstance(value, nn.Module | Optimizer))
        if type(value) is dict or (is_original and isinstance(value, dict)):
            items = value.items()
            return {state_of(k, name): self.pack(x, (*path, k)) for k, x in items}
        if type(value) is set:
            return state_of(value, name)
        if type(value) in (list, tuple) or (is_original and type(value) is deque):
            parts = [self.pack(x, (*path, i)) for i, x in enumerate(value)]
            return tuple(parts) if type(value) is tuple else parts
        raise _cannot_hold(value, name)


def state_of(value: Any, name: str, finite: bool = False) -> Any:
    """Return a ``state_dict``, or what one holds, with its tensors on the CPU."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, Tensor):
        # Outside the weights, minus infinity is how a mask rules something out.
        size = value.abs() if value.requires_grad else value
        if finite and not (size < torch.inf).all():
            raise FloatingPointError(
                f"{name} holds NaN or infinity, so nothing was saved. Any older file "
                "is intact. Look for huge values in the data, or lower learning_rate."
            )
        return value.detach().cpu()
    if isinstance(value, ReplayBuffer):
        return value.state_dict()
    if isinstance(value, np.ndarray | np.generic):
        return {ARRAY: torch.from_numpy(value.copy())} if value.ndim else value.item()
    if hasattr(value, "state_dict"):
        options = {"keep_vars": True} if isinstance(value, nn.Module) else {}
        value = value.state_dict(**options)
    if isinstance(value, Mapping):
        items = value.items()
        return {state_of(k, name): state_of(x, f"{name}.{k}", finite) for k, x in items}
    if type(value) in (list, tuple, set):
        return type(value)(state_of(part, name, finite) for part in value)
    raise _cannot_hold(value, name)


def _cannot_hold(value: Any, name: str) -> TypeError:
    return TypeError(
        f"A checkpoint cannot hold {name}, a {type(value).__name__}. It holds numbers, "
        "text, tensors, arrays, and plain lists, tuples, sets and dicts of those. A "
        "network, anything else with a state_dict, a defaultdict, a deque, an env or a "
        "function must be made in setup. To leave it out, start its name with an "
        "underscore. For randomness, use PyTorch's global generator."
    )


class Unpacker:
    """Undoes a :class:`Packer`, filling the ``originals`` of a trainer that is new."""

    def __init__(self, device: torch.device, originals: Any = (), placed: Any = ()):
        self.device, found = device, dict(originals)
        pairs = [(found[k], x) for k, x in dict(placed).items() if k in found]
        for module, saved in pairs:  # First, so that a refusal changes nothing.
            if isinstance(module, nn.Module):
                check_weights(module, saved)
        self.targets = {id(saved): original for original, saved in pairs}
        self.unpacked: dict[int, Any] = {}

    def unpack(self, saved: Any) -> Any:
        """Return the value that ``saved`` stands for."""
        if type(saved) in PLAIN:
            return saved
        if id(saved) not in self.unpacked:
            self.unpacked[id(saved)] = self._fill(self.targets.get(id(saved)), saved)
        return self.unpacked[id(saved)]

    def _fill(self, value: Any, saved: Any) -> Any:
        if isinstance(value, Optimizer):
            _load_optimizer(value, saved)
        elif isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            own = {
                k: x for k, x in vars(value).items() if k in ("base_lrs", "milestones")
            }
            value.load_state_dict(deepcopy(saved) | own)
        elif hasattr(value, "load_state_dict"):
            is_raw = isinstance(value, nn.Module | ReplayBuffer)
            value.load_state_dict(saved if is_raw else self._fill(None, saved))
        elif is_stateless(value):
            pass
        elif isinstance(saved, Tensor):
            return _fill_tensor(value, saved, self.device)
        elif not isinstance(saved, dict):
            parts = [self.unpack(part) for part in saved]
            if not isinstance(value, list | set | deque):
                return type(saved)(parts)
            value.clear()
            (value.update if isinstance(value, set) else value.extend)(parts)
        elif ON_CPU in saved:
            return _fill_tensor(value, saved[ON_CPU], CPU)
        elif ARRAY in saved or SCALAR in saved:
            array = saved[ARRAY if ARRAY in saved else SCALAR].numpy().copy()
            if not _is_like(value, array):
                return array if ARRAY in saved else array[()]
            value[...] = array
        elif BATCH in saved:
            return TensorDict(*self.unpack(saved[BATCH]))
        else:
            entries = {key: self.unpack(part) for key, part in saved.items()}
            if not isinstance(value, dict):
                return entries
            value.clear()
            for key, part in entries.items():  # A Counter's update would add.
                value[key] = part
        return value


def _is_like(value: Any, saved: Any) -> bool:
    return all(getattr(value, x, None) == getattr(saved, x) for x in ("shape", "dtype"))


def _fill_tensor(value: Any, saved: Tensor, device: torch.device) -> Tensor:
    if not _is_like(value, saved):
        return saved.detach().to(device, copy=True).requires_grad_(saved.requires_grad)
    value.detach().copy_(saved.detach())
    return value


def _load_optimizer(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    """Load the moments, and how far the rate has decayed. Other options stay as set."""
    groups, state = optimizer.state_dict()["param_groups"], {}
    sizes = [[len(x["params"]) for x in y] for y in (groups, saved["param_groups"])]
    if len(sizes[0]) != len(sizes[1]) or any(map(int.__gt__, *sizes)):
        raise ValueError(
            f"This optimiser has groups of {sizes[0]} weights, and the saved one of "
            f"{sizes[1]}. Make all of its groups in setup, and as the run did."
        )
    for group, then in zip(groups, saved["param_groups"], strict=True):
        if then.get("initial_lr"):
            group["lr"] = then["lr"] * (group["initial_lr"] / then["initial_lr"])
        for number in group["params"]:
            if (old := then["params"].pop(0)) in saved["state"]:
                state[number] = deepcopy(saved["state"][old])
    optimizer.load_state_dict({"state": state, "param_groups": groups})
