"""Running an exported policy on Gymnasium's arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space, Tuple
from numpy.typing import ArrayLike
from tensordict import TensorDict

from rlbook.collect import Card, Policy
from rlbook.core.arrays import batch_of_one, first_row, to_array
from rlbook.core.device import CPU
from rlbook.core.files import PathLike
from rlbook.core.layout import from_plain, to_plain
from rlbook.core.masks import as_mask, check_some_legal
from rlbook.core.spaces import (
    Nested,
    cast,
    counts,
    dotted,
    from_gym,
    gym_parts,
    leaves,
    map_nested,
    split,
    to_gym,
)
from rlbook.envs import Env
from rlbook.envs.gym_masks import masks_from_gym
from rlbook.export import forms
from rlbook.transforms import ScaleReward, StepCounter


def load_policy(path: PathLike, *, trusted: bool = False) -> "ExportedPolicy":
    """Open a file that :func:`export_policy` wrote.

    Args:
        path: The file. Its contents tell its form, whatever its suffix.
        trusted: Whether you trust whoever made it. Opening a ``.pt2`` can run any code,
            so it needs this. An ONNX file holds no code, and does not.

    Raises:
        ValueError: If the file is damaged, too new, not such a file, or untrusted code.
    """
    path = Path(path).expanduser()
    return ExportedPolicy(*forms.read(path.read_bytes(), path, trusted))


class ExportedPolicy:
    """A function from observations to actions, which keeps its own state.

    :func:`~rlbook.collect.evaluate` and the like take it too, with an env that lacks
    the transforms which it has inside it.

    Attributes:
        card: Where it came from, as a :class:`~rlbook.collect.Card`.
        description: What the file says about itself.
        state: The arrays that the next call will start from, by name.
    """

    def __init__(self, description: dict[str, Any], run: forms.Runner) -> None:
        self.description, self._run = description, run
        self.card = Card(**description["card"])
        self.state: forms.Arrays = {}
        self._inputs = description["inputs"]
        self._observation_space = from_plain(description["observation_space"])
        self._action_space = from_plain(description["action_space"])
        self._discrete = {
            ".".join(key): (getattr(leaf, "start", 0), counts(leaf))
            for key, leaf in leaves(self._observation_space, ("observation",)).items()
            if not isinstance(leaf, Box)
        }

    def __call__(
        self,
        observation: Any,
        is_init: ArrayLike | None = None,
        action_mask: Any = None,
    ) -> Any:
        """Return a batch of actions, as a Gymnasium vector env takes them.

        Args:
            observation: A batch, as a vector env gives it. For a single env, call
                :meth:`act`.
            is_init: Which rows start an episode: one flag for each, or one for all. A
                policy with state needs it. The batch size may change only when every
                row starts afresh. A Gymnasium vector env by default restarts a row on
                the step *after* it is done, so pass the ``done`` of the step before.
            action_mask: The batch's masks, such as ``info["action_mask"]``, if the
                env has masks that are not in its observation.
        """
        if isinstance(observation, TensorDict):
            raise TypeError(
                "An exported policy takes Gymnasium's own arrays. For one of the "
                "library's envs, pass the policy itself to rollout or evaluate."
            )
        given = _split(self._observation_space, observation, "observation")
        given |= self._masks(action_mask)
        first = np.asarray(next(iter(given.values())))
        count = len(first) if first.ndim else 0
        inputs = {name: self._array(name, x, count) for name, x in given.items()}
        if "is_init" in self._inputs:
            inputs |= self._carry(is_init, count)
        outputs = self._run(inputs)
        self.state = {n: outputs[out] for n, out in self.description["state"].items()}
        return _join(self._action_space, outputs, "action")

    def act(
        self, observation: Any, is_init: bool | None = None, action_mask: Any = None
    ) -> Any:
        """Return one action for one observation, as in a plain Gymnasium loop."""
        batch = batch_of_one(self._observation_space, observation)
        masks = None if action_mask is None else [action_mask]
        return first_row(self(batch, is_init, masks))

    def as_policy(self, env: Env) -> Policy:
        """Return what plays a copy of it in ``env``, or refuse an env that is unfit.

        :meta private:
        """
        mine = [to_plain(x) for x in (self._observation_space, self._action_space)]
        theirs = [to_plain(x) for x in (env.observation_space, env.action_space)]
        kinds = {type(x) for x in getattr(env, "transforms", [])}
        if kinds - {StepCounter, ScaleReward} or mine != theirs:
            raise ValueError(
                f"An exported policy has its transforms inside it, and this one is for "
                f"a bare env with {mine}. Got {env}, with {theirs}."
            )
        player = ExportedPolicy(self.description, self._run)
        takes_masks = any(name.startswith("action_mask") for name in self._inputs)

        def play(data: TensorDict) -> Nested:
            shown = to_gym(env.observation_space, data["observation"])
            masks = None
            if takes_masks and "action_mask" in data:
                masks = map_nested(to_array, data["action_mask"])
            action = player(shown, to_array(data["is_init"]), masks)
            return from_gym(env.action_space, action, env.device, "action")

        return play

    def _array(self, name: str, given: ArrayLike, count: int) -> np.ndarray:
        array, shape = np.asarray(given), self._inputs[name]["shape"]
        if not count or array.shape != (count, *shape):
            raise ValueError(
                f"Expected {name} to have shape {['batch', *shape]}, with one batch "
                f"size throughout; got {list(array.shape)}. For one observation with "
                "no batch axis, call policy.act(observation)."
            )
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity.")
        if name in self._discrete:
            low, options = self._discrete[name]
            if ((array < low) | (array >= low + options)).any():
                high = low + options - 1
                raise ValueError(f"Expected {name} from {low} to {high}; got {array}.")
        dtype = self._inputs[name]["dtype"]
        return cast(array, dtype, name).astype(dtype)

    def _masks(self, given: Any) -> forms.Arrays:
        wanted = {name for name in self._inputs if name.startswith("action_mask")}
        masks = {}
        if given is not None:
            mask = as_mask(self._action_space, masks_from_gym(given, CPU))
            for name, legal in dotted(mask, "action_mask").items():
                check_some_legal(legal, (name,))
                masks[name] = legal.numpy()
        if masks.keys() != wanted:
            raise ValueError(
                f"This policy takes the masks {sorted(wanted)} in action_mask=, apart "
                f"from its observation; got {sorted(masks)}."
            )
        return masks

    def _carry(self, is_init: ArrayLike | None, count: int) -> forms.Arrays:
        """Return the flags and the state for a batch of ``count``."""
        if is_init is None:
            raise ValueError(
                "This policy remembers earlier steps, so it must be told where "
                "episodes start. Pass is_init=."
            )
        flags = np.full(count, is_init) if np.ndim(is_init) == 0 else is_init
        flags = self._array("is_init", flags, count)
        sizes = {len(array) for array in self.state.values()}
        if sizes == {count}:
            return self.state | {"is_init": flags}
        if sizes and not flags.all():
            raise ValueError(
                f"The batch size changed from {sizes.pop()} to {count} in mid-episode, "
                "so the rows no longer match their state. Pass is_init=True to start "
                "afresh, or load one policy for each batch."
            )
        layout = {name: self._inputs[name] for name in self.description["state"]}
        zeros = forms.zeros(layout, count)
        return zeros | {"is_init": flags | bool(zeros)}

    def __repr__(self) -> str:
        outputs = self.description["outputs"]
        return f"ExportedPolicy({', '.join(self._inputs)} -> {', '.join(outputs)})"


def _split(space: Space, value: Any, name: str) -> dict[str, Any]:
    """Return each leaf of a nested batch under its dotted name."""
    if not gym_parts(space):
        return {name: value}
    found: dict[str, Any] = {}
    for key, part, inner in split(space, value, name):
        found |= _split(part, inner, f"{name}.{key}")
    return found


def _join(space: Space, arrays: forms.Arrays, name: str) -> Any:
    """Undo :func:`_split`."""
    parts = {k: _join(x, arrays, f"{name}.{k}") for k, x in gym_parts(space).items()}
    return tuple(parts.values()) if isinstance(space, Tuple) else parts or arrays[name]
