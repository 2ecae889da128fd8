"""Action masks: which options of each discrete action are legal.

A leaf's mask is boolean, true where legal, with shape ``[*batch, *leaf.shape, n]``:
one row of ``n`` options for each entry, padded with false where an entry has fewer.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Space
from torch import Tensor
from torch.nn import functional as F

from rlbook.core.checks import check_choice
from rlbook.core.spaces import Key, Nested, counts, flatten, parts

_IS_CHECKED = ContextVar("is_checked", default=True)


def options(
    leaf: Discrete | MultiDiscrete | MultiBinary, device: torch.device
) -> Tensor:
    """Return the mask in which every option that exists is legal."""
    count = counts(leaf)
    return torch.as_tensor(np.arange(count.max()) < count[..., None], device=device)


def has_observed_mask(space: Space) -> bool:
    """Say whether the action mask is a part of such an observation."""
    return isinstance(space, Dict) and "action_mask" in space.spaces


def as_mask(space: Space, given: Nested, batch_dims: int = 1) -> Nested:
    """Bring a mask, in any of the forms that envs use, into the layout above.

    A MultiDiscrete may have one mask for each entry, or all of them end to end. A
    MultiBinary may have pairs end to end, or Gymnasium's integer code for each entry:
    0 or 1 forces that value, and 2 leaves it free. A branch may leave out any part.
    """
    if children := parts(space):
        if not isinstance(given, Mapping):
            raise ValueError(
                f"The action mask must be nested like the action space, {space}."
            )
        for name, _ in given.items():
            check_choice("part of the action mask", name, children)
        return {n: as_mask(children[n], m, batch_dims) for n, m in given.items()}
    if not isinstance(space, Discrete | MultiDiscrete | MultiBinary):
        raise ValueError(f"Only discrete actions take a mask, and {space} has one.")

    sizes = counts(space).ravel().tolist()
    wanted = (*counts(space).shape, max(sizes))
    if isinstance(given, Mapping):
        given = torch.cat(list(flatten(given).values()), dim=-1)
    shape = given.shape[batch_dims:]
    if shape == wanted:
        is_padded = min(sizes) < wanted[-1]
        return (
            given.bool() & options(space, given.device) if is_padded else given.bool()
        )
    if shape == (sum(sizes),):
        rows = [F.pad(m, (0, wanted[-1] - m.shape[-1])) for m in given.split(sizes, -1)]
        return torch.stack(rows, dim=-2).unflatten(-2, wanted[:-1]).bool()
    coded = isinstance(space, MultiBinary) and given.dtype != torch.bool
    if coded and shape == space.shape:
        return torch.stack([given != 1, given != 0], dim=-1)
    raise ValueError(
        f"The action mask for {space} has shape {list(shape)} in each env; expected "
        f"{list(wanted)}, with one flag for each option."
    )


@contextmanager
def unchecked_masks(wanted: bool) -> Iterator[None]:
    """Skip :func:`check_some_legal`, for a caller that will check all steps at once."""
    token = _IS_CHECKED.set(not wanted)
    try:
        yield
    finally:
        _IS_CHECKED.reset(token)


def check_some_legal(mask: Tensor, key: Key) -> None:
    """Refuse a mask that leaves nothing to choose. A graph cannot, so it is let be."""
    is_checked = not torch.compiler.is_compiling() and _IS_CHECKED.get()
    if is_checked and not mask.any(-1).all():
        where = (~mask.any(-1)).nonzero()[0].tolist()
        raise ValueError(
            f"The mask leaves no legal choice for {'.'.join(key)} at index {where}. "
            "End the episode in such a state, or keep a do-nothing action legal."
        )
