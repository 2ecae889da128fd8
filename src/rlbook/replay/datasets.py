"""A buffer of logged steps, checked against an actor's spaces and made ready for it."""

from typing import Any

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict

from rlbook.core.spaces import dtype_of, leaves
from rlbook.replay.arrays import check_entry
from rlbook.replay.buffer import ReplayBuffer


def check_dataset(buffer: Any, spaces: Any, needs_rewards: bool) -> None:
    """Refuse a dataset that lacks an entry, or has actions outside the action space."""
    if not isinstance(buffer, ReplayBuffer):
        raise TypeError(
            f"Expected the data in a ReplayBuffer; got {type(buffer).__name__}. "
            "ReplayBuffer.from_arrays makes one."
        )
    if buffer.prioritized:
        raise ValueError("A dataset is sampled uniformly, so drop prioritized=True.")
    first = buffer[:1] if len(buffer) else buffer.sample(1)
    for key, leaf in leaves(spaces.observation_space, ("observation",)).items():
        # Envs often step outside their Box, but a wrong index would read as no option.
        values = first.get(key, None) if isinstance(leaf, Box) else buffer.column(*key)
        check_entry(".".join(key), values, leaf, bounded=not isinstance(leaf, Box))
    for key, leaf in leaves(spaces.action_space, ("action",)).items():
        check_entry(".".join(key), buffer.column(*key), leaf)
    for name in ("observation", "reward", "terminated") if needs_rewards else ():
        if first.get(("next", name), None) is None:
            raise ValueError(f"The data has no next.{name}. Only BC can do without.")


def conformed(windows: TensorDict, actor: Any) -> TensorDict:
    """Return logged windows on the actor's device, and in the layout's dtypes."""
    windows = windows.exclude("memory", ("next", "memory"))  # Another actor's.
    found = leaves(actor.action_space, ("action",))
    dtypes = {key: dtype_of(leaf) for key, leaf in found.items()}
    dtypes |= {("next", "reward"): torch.float32, ("is_init",): torch.bool}
    dtypes |= {("next", flag): torch.bool for flag in ("terminated", "truncated")}
    dtypes |= {(*root, "action_mask"): torch.bool for root in [(), ("next",)]}
    for key, dtype in dtypes.items():
        if (value := windows.get(key, None)) is not None and value.dtype != dtype:
            windows[key] = value.to(dtype)
    return (
        windows if windows["valid"].device == actor.device else windows.to(actor.device)
    )


def joined(logged: TensorDict, played: TensorDict) -> TensorDict:
    """Return logged and played windows as one batch, with their common entries."""
    if "action_mask" in played and "action_mask" not in logged:
        raise ValueError("The env has action masks, so the dataset needs them too.")
    if "memory" in played:  # A logged window starts with an empty one.
        for key in ("memory", ("next", "memory")):
            logged[key] = torch.zeros_like(played[key])
    keys = set(logged.keys(True, True)) & set(played.keys(True, True))
    return played.select(*keys).apply(
        lambda ours, theirs: torch.cat([theirs.to(ours.dtype), ours]),
        logged.select(*keys),
        batch_size=[len(logged) + len(played), played.shape[1]],
    )
