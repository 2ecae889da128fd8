"""Transforms and actor, folded into one function of named tensors."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Actor
from rlbook.core.masks import as_mask
from rlbook.core.spaces import Key, Nested, dtype_of, flatten, leaves
from rlbook.envs import Env
from rlbook.envs.base import OUTCOME_DTYPES, where_rows
from rlbook.transforms import Transform

OUTCOME_INPUTS = OUTCOME_DTYPES | {"done": torch.bool}
CURRENT_KEYS = ("observation", "action_mask", "action", "is_init")


class CannotExport(ValueError):
    """A part of a policy or an env cannot go into a file.

    Attributes:
        reason: Which part and why, without the advice or PyTorch's own message.
    """

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}. {advice}".strip())
        self.reason = reason


def state_name(key: Key) -> str:
    """Return the input that carries ``key`` over from the step before."""
    return ".".join(("previous", *key) if key[0] in CURRENT_KEYS else key)


class Step(nn.Module):
    """One step of a policy. The package's docstring lists its inputs and outputs.

    Attributes:
        blank: Zeros for one row of all that a step's data holds for the next step.
        extras: Makes more outputs, from the actor, its data and its action.
        carried: The names of the state that is output. What is not passed back in is
            taken to be zero, so state that no action depends on can be left out.
    """

    def __init__(
        self,
        env: Env,
        transforms: Sequence[Transform],
        actor: Actor,
        sample: TensorDict,
        greedy: bool,
        extras: nn.Module | None,
    ) -> None:
        super().__init__()
        self.spaces = env.observation_space, env.action_space
        self.mask_is_observed = env.mask_is_observed
        self.transforms: Any = nn.ModuleList(transforms)
        self.actor: Any = actor
        self.greedy = greedy
        self.extras = extras
        kept = sample.exclude("next", "log_prob", "raw_action")
        self.blank = {k: torch.zeros_like(x[:1]) for k, x in flatten(kept).items()}
        self.carried: Collection[str] = [state_name(key) for key in self.blank]

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        data = self._observe(inputs)
        count = data.shape[0]
        before = TensorDict({}, [count])
        for key, blank in self.blank.items():
            zeros = torch.zeros((count, *blank.shape[1:]), dtype=blank.dtype)
            before[key] = inputs.get(state_name(key), zeros)
        is_init = inputs.get("is_init", torch.ones(count, dtype=torch.bool))

        for index, transform in enumerate(self.transforms):
            fresh, outcome = data.copy(), data.copy()
            _call(transform, transform.on_reset, fresh)
            if has_hooks(transform):
                for name, dtype in OUTCOME_INPUTS.items():
                    zeros = torch.zeros(count, dtype=dtype)
                    outcome[name] = inputs.get(f"{name} {index}", zeros)
                _call(transform, transform.on_step, before, outcome)
                fresh = TensorDict(where_rows(is_init, fresh, outcome), [count])
            data = fresh

        data["is_init"] = is_init
        if "memory" in before:
            data["memory"] = before["memory"]
        chosen = self.actor(data.copy(), greedy=self.greedy)
        outputs = self._to_env(chosen["action"], "action")
        if not self.greedy:
            best = self.actor(data.copy(), greedy=True)["action"]
            outputs |= self._to_env(best, "greedy.action")
            outputs["log_prob"] = chosen["log_prob"]
        if self.extras is not None:
            outputs |= self.extras(self.actor, data.copy(), chosen["action"])
        chosen.update(chosen.get("next", {}))
        for key in self.blank:
            if state_name(key) in self.carried:
                outputs[f"next.{state_name(key)}"] = chosen[key].clone()
        return outputs

    def _observe(self, inputs: dict[str, Tensor]) -> TensorDict:
        """Do what the env does to Gymnasium's observation."""
        data = TensorDict({}, [next(iter(inputs.values())).shape[0]])
        for key, leaf in leaves(self.spaces[0], ("observation",)).items():
            data[key] = _offset(inputs[".".join(key)].to(dtype_of(leaf)), leaf, -1)
        for key in leaves(self.spaces[1], ("action_mask",)):
            if ".".join(key) in inputs:
                data[key] = inputs[".".join(key)]
        if self.mask_is_observed:
            mask = data["observation", "action_mask"]
            data["action_mask"] = as_mask(self.spaces[1], mask)
        return data

    def _to_env(self, action: Nested, root: str) -> dict[str, Tensor]:
        """Do what the transforms and the env do to the actor's action."""
        for transform in reversed(self.transforms):
            action = _call(transform, transform.act, action)
        return to_raw(self.spaces[1], action, root)


def to_raw(space: Space, value: Nested, root: str) -> dict[str, Tensor]:
    """Return each leaf under its name, with the offset and dtype of its space."""
    found, raw = flatten(value, (root,)), {}
    for key, leaf in leaves(space, (root,)).items():
        tensor = _offset(found[key], leaf, +1)
        dtype = torch.from_numpy(np.empty(0, leaf.dtype)).dtype
        if tensor.is_floating_point() and not dtype.is_floating_point:
            tensor = tensor.round()
        raw[".".join(key)] = tensor.to(dtype)
    return raw


def has_hooks(transform: Transform) -> bool:
    """Say whether a transform may treat an episode's first step differently."""
    kind = type(transform)
    return (kind.on_reset, kind.on_step) != (Transform.on_reset, Transform.on_step)


def _offset(value: Tensor, leaf: Any, sign: int) -> Tensor:
    start = np.asarray(0 if isinstance(leaf, Box) else getattr(leaf, "start", 0))
    return value + sign * torch.tensor(start.tolist()) if start.any() else value


def _call(transform: Transform, hook: Callable[..., Any], *arguments: Any) -> Any:
    """Run one method of a transform, and blame the transform if it will not export."""

    def own_state() -> list[Any]:
        return [*vars(transform).values(), *transform.buffers(recurse=False)]

    is_real = not torch.compiler.is_exporting()
    state, rng_state = own_state(), is_real and torch.get_rng_state()
    try:
        result = hook(*arguments)
    except Exception as error:
        raise CannotExport(
            f"{transform} cannot be exported",
            f"Its {hook.__name__} must use only tensor operations, with no NumPy and "
            f"no `if` on a tensor's values. {error}",
        ) from error
    if list(map(id, state)) != list(map(id, own_state())):
        raise CannotExport(
            f"{transform} cannot be exported: its {hook.__name__} changes its state",
            "Keep per-episode state in the data, and not in the transform.",
        )
    if isinstance(rng_state, Tensor) and not torch.equal(
        rng_state, torch.get_rng_state()
    ):
        raise CannotExport(
            f"{transform} cannot be exported: it is random",
            "No file could be checked against it. Export with an env that lacks it.",
        )
    return result
