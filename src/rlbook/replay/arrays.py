"""Logged steps, from plain arrays into the data layout."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.arrays import to_array
from rlbook.core.device import CPU
from rlbook.core.masks import as_mask, has_observed_mask
from rlbook.core.spaces import (
    Leaf,
    Nested,
    counts,
    flatten,
    from_gym,
    gym_parts,
    leaves,
    split,
)

NAME_THE_AXIS = (
    "For a vector env's log, pass time_axis=0 if it is [time, envs], or time_axis=1 if "
    "it is [envs, time]."
)


class Log(NamedTuple):
    """The arrays that ``from_arrays`` was given."""

    actions: Any
    rewards: Any
    terminated: Any
    truncated: Any
    observations: Any
    successors: Any
    masks: Any


def transitions(spaces: Any, log: Log, time_axis: int | None, mode: Any) -> TensorDict:
    """Return one row of transitions: from one env, many envs, or a list of episodes."""
    if time_axis is None and _is_one_env(log):
        if not _has_axis_of_envs(spaces.observation_space, log.observations):
            return _convert(spaces, log, mode and _skips(mode, [log]))
        time_axis = 0
    if time_axis is None:
        return torch.cat([_convert(spaces, x, False) for x in _episodes(log)])
    shape = to_array(log.rewards).shape
    if time_axis not in (0, 1) or len(shape) < 2:
        raise ValueError(
            "time_axis is 0 for rewards of [time, envs], and 1 for [envs, time]; got "
            f"{time_axis!r}, and rewards of shape {list(shape)}."
        )
    whole = _each(spaces, log, to_array)
    envs = [
        _each(spaces, whole, itemgetter(i if time_axis else np.s_[:, i]))
        for i in range(shape[1 - time_axis])
    ]
    skips = _skips(mode, envs)
    return torch.cat([_convert(spaces, one, skips) for one in envs])


def _is_one_env(log: Log) -> bool:
    """Say whether each row of the rewards is one step, and not one episode."""
    sizes = (to_array(row).size for row in log.rewards)
    if not len(log.rewards) or not to_array(next(iter(log.rewards))).ndim:
        return True
    return all(size == 1 for size in sizes) and not _each_ends_once(log)


def _each_ends_once(log: Log) -> bool:
    """Say whether each row is a whole episode, with its last observation or an end."""
    ends = [_ends(*row) for row in zip(log.terminated, log.truncated, strict=False)]
    return all(x.sum() == x[-1:].sum() == 1 for x in ends)


def _has_axis_of_envs(space: Space, arrays: Any) -> bool:
    if gym_parts(space):
        return any(
            _has_axis_of_envs(*x[1:]) for x in split(space, arrays, "observation")
        )
    shape = to_array(arrays).shape
    return bool(space.shape) and shape[1:] == (1, *(space.shape or ()))


def _episodes(log: Log) -> list[Log]:
    if len(sizes := {len(x) for x in log if x is not None}) > 1:
        raise ValueError(
            "The rewards are a list of episodes, so every argument must list as many; "
            f"got lists of lengths {sorted(sizes)}. {NAME_THE_AXIS}"
        )
    is_table = len({len(row) for row in log.rewards}) == 1 < len(log.rewards)
    if is_table and not _each_ends_once(log):
        raise ValueError(
            f"The rewards are a table, and not of whole episodes. {NAME_THE_AXIS}"
        )
    given = [[None] * len(log.rewards) if x is None else x for x in log]
    return [Log(*episode) for episode in zip(*given, strict=True)]


def _each(spaces: Any, log: Log, change: Callable[[Any], Any]) -> Log:
    acts, sees = spaces.action_space, spaces.observation_space
    kinds = [acts, None, None, None, sees, sees, None]
    return Log(*map(_walk, kinds, log, [change] * len(log)))


def _walk(space: Any, value: Any, change: Callable[[Any], Any]) -> Any:
    """Change each array in ``value``, within a Dict or a Tuple too."""
    if value is None or space is None or not gym_parts(space):
        return value if value is None else change(value)
    return {k: _walk(part, x, change) for k, part, x in split(space, value, "the log")}


def _ends(terminated: Any, truncated: Any) -> np.ndarray:
    return np.logical_or(to_array(terminated).ravel(), to_array(truncated).ravel())


def _skips(mode: Any, envs: list[Log]) -> bool:
    """Say whether the step after each end only resets its env."""
    if mode is not None:
        return AutoresetMode(mode) == AutoresetMode.NEXT_STEP
    ends = [_ends(x.terminated, x.truncated)[:-1] for x in envs]
    paid = np.concatenate([x.rewards[1:][at] for x, at in zip(envs, ends, strict=True)])
    if paid.size and not paid.any():
        raise ValueError(
            "No step after an end is paid, so those may be the idle steps in which "
            'Gymnasium\'s vector envs reset. If so, pass autoreset_mode="NextStep". If '
            'they are real steps, pass autoreset_mode="SameStep".'
        )
    return False


def _convert(spaces: Any, log: Log, skips: bool) -> TensorDict:
    actions, rewards, terminated, truncated, observations, successors, masks = log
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
        later = _entries(space, successors, "next_observation")
        later = later.rename_key_("next_observation", "observation")
        shown = torch.cat([shown, _check_length("next_observations", later, count)])
        then = steps + count
    elif skips:  # The idle step shows the observation that ended the episode.
        _check_length("observations", shown, count, count + 1)
        then, kept = (steps + 1).clamp(max=length - 1), ended | (steps + 1 < length)
    elif length == count:  # After a termination, no value of the successor is used.
        then, kept = steps + ~done, ended | ~cut
    elif length == count + 1 and not (cut & ~ended)[:-1].any():
        then = steps + 1
    else:
        _check_length("observations", shown, count, count + int(done.sum()))
        now = steps + done.cumsum(0) - done.long()
        then = now + 1
    if skips:
        kept[1:] &= ~done[:-1]
    cut = cut | ~kept.roll(-1) & ~done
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
    data = data if kept.all() else data[kept]
    return data.set("is_init", data["next", "done"].roll(1))


def _entries(space: Space, arrays: Any, name: str) -> TensorDict:
    """Return the observations or actions under ``name``, if they fit their space."""
    arrays = _walk(space, arrays, to_array)
    found, entries = flatten(from_gym(space, arrays, CPU, name), (name,)), {}
    for key, leaf in leaves(space, (name,)).items():
        rows, shape = found[key], leaf.shape or ()
        is_column = {rows.shape[1:], shape} == {(), (1,)}  # Or one is wanted.
        entries[key] = rows.reshape(-1, *shape) if is_column else rows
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
