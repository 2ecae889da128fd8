"""Logged steps, from plain arrays into the data layout."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.arrays import to_array
from rlbook.core.device import CPU
from rlbook.core.masks import as_mask, has_observed_mask
from rlbook.core.spaces import Leaf, Nested, counts, flatten, from_gym, leaves


def transitions(spaces: Any, actions: Any, rewards: Any, *others: Any) -> TensorDict:
    """Return one row of transitions, from whole arrays or from lists of episodes."""
    arrays = actions, rewards, *others
    is_flat = isinstance(rewards, np.ndarray | Tensor) and rewards.shape[1:] == (1,)
    if is_flat or not len(rewards) or not to_array(next(iter(rewards))).ndim:
        return _convert(spaces, *arrays)
    if len(sizes := {len(x) for x in arrays if x is not None}) > 1:
        raise ValueError(
            "The rewards are a list of episodes, so every argument must list as many; "
            f"got lists of lengths {sorted(sizes)}."
        )
    episodes = (
        [None if x is None else x[i] for x in arrays] for i in range(len(rewards))
    )
    return torch.cat([_convert(spaces, *episode) for episode in episodes])


def _convert(spaces: Any, *arrays: Any) -> TensorDict:
    actions, rewards, terminated, truncated, observations, successors, masks = arrays
    reward = _numbers("rewards", rewards).float()
    if not (count := len(reward)):
        raise ValueError("The rewards are empty, so there is no step to learn from.")
    ended, cut = (
        _flags("terminated", terminated, count),
        _flags("truncated", truncated, count),
    )
    cut[-1] |= ~ended[-1]  # The log stops here.
    done, steps = ended | cut, torch.arange(count, device=CPU)

    space = spaces.observation_space
    shown = _entries(space, observations, "observation")
    length, now, kept = len(shown), steps, torch.ones_like(done)
    if successors is not None:
        if masks is not None:
            raise ValueError(
                "action_masks has none for next_observations. Leave those out, or make "
                "the masks an entry of the observations, named action_mask."
            )
        _check_length("observations", shown, count)
        later = _entries(space, successors, "observation")
        shown = torch.cat([shown, _check_length("next_observations", later, count)])
        then = steps + count
    elif length == count:  # After a termination, no value of the successor is used.
        then, kept = steps + ~done, ended | ~cut
        cut = (cut | ~kept.roll(-1) & ~done) & kept
    else:
        _check_length("observations", shown, count, count + int(done.sum()))
        now = steps + done.cumsum(0) - done.long()
        then = now + 1
    if masks is not None:
        legal = TensorDict({"mask": masks}, [length], device=CPU)["mask"]
        shown["action_mask"] = as_mask(spaces.action_space, legal)
    elif has_observed_mask(space):
        legal = shown["observation", "action_mask"]
        shown["action_mask"] = as_mask(spaces.action_space, legal)

    chosen = _entries(spaces.action_space, actions, "action")
    data = shown[now].update(_check_length("actions", chosen, count))
    outcome = {"reward": reward, "terminated": ended, "truncated": cut}
    data["next"] = shown[then].update(outcome | {"done": ended | cut})
    data["is_init"] = done.roll(1)
    return data if kept.all() else data[kept]


def _entries(space: Space, arrays: Any, name: str) -> TensorDict:
    """Return the observations or actions under ``name``, if they fit their space."""
    found, entries = flatten(from_gym(space, arrays, CPU, name), (name,)), {}
    for key, leaf in leaves(space, (name,)).items():
        is_bare = found[key].ndim == 1 and leaf.shape == (1,)
        entries[key] = found[key][:, None] if is_bare else found[key]
        check_entry(".".join(key), entries[key], leaf)
    if len(sizes := {len(x) for x in entries.values()}) > 1:
        raise ValueError(f"The parts of the {name}s have lengths {sorted(sizes)}.")
    return TensorDict(entries, [sizes.pop()])


def check_entry(name: str, values: Nested, leaf: Leaf, bounded: bool = True) -> None:
    """Refuse a dataset's rows if their shape or range does not fit a space."""
    if values is None or not values.ndim or values.shape[1:] != leaf.shape:
        got = "is missing" if values is None else f"has shape {list(values.shape[1:])}"
        raise ValueError(f"The data's {name} {got}, and its space is {leaf}.")
    array = values.numpy(force=True)
    if isinstance(leaf, Box):
        slack = 1e-5 * (1 + abs(array.astype(np.float32)))
        fits = (array + slack >= leaf.low) & (array - slack <= leaf.high)
        fits &= np.isfinite(array)
    else:
        fits = (array >= 0) & (array < counts(leaf)) & (array % 1 == 0)
        array = array + getattr(leaf, "start", 0)
    if bounded and not fits.all():
        raise ValueError(
            f"The data's {name} runs from {array.min():.4g} to {array.max():.4g}, and "
            f"row {np.argwhere(~fits)[0, 0]} does not fit {leaf}. Give the space that "
            "it was logged in, or rescale it. ReplayBuffer.from_arrays takes it in the "
            "env's own terms."
        )


def _numbers(name: str, values: Any) -> Tensor:
    array = to_array(values).astype(np.float64)
    if array.shape[1:] not in [(), (1,)] or not np.isfinite(array).all():
        raise ValueError(
            f"Expected {name} to be one finite number for each step; got shape "
            f"{list(array.shape)}, with {np.sum(~np.isfinite(array))} NaN or infinite."
        )
    return torch.from_numpy(array.ravel())


def _flags(name: str, values: Any, count: int) -> Tensor:
    numbers = _check_length(name, _numbers(name, values), count)
    if (numbers != numbers.bool()).any():
        raise ValueError(f"Expected {name} to be 0 or 1; got {numbers.unique()[:5]}.")
    return numbers.bool()


def _check_length(name: str, rows: Any, *wanted: int) -> Any:
    if len(rows) not in wanted:
        raise ValueError(
            f"There are {wanted[0]:,} rewards, so expected "
            f"{' or '.join(f'{x:,}' for x in wanted)} {name}; got {len(rows):,}."
        )
    return rows
