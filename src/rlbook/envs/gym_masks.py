"""Action masks as Gymnasium's envs give them: in many forms, and not on every step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlbook.core.spaces import Key, Nested

ANY = 2  # True as a flag, and "either value" in Gymnasium's code for a MultiBinary.

# For each part of the action, every env's mask, and a flag for each env that gave one.
Columns = dict[Key, tuple[np.ndarray, np.ndarray]]


def masks_from_gym(batch: Any, device: torch.device) -> Nested:
    """Make tensors of masks, batched by a vector env's info or listed env by env.

    Where one env gave no mask, every option is legal.
    """
    return mask_tensors(mask_columns(batch), device)


def mask_columns(batch: Any, given: Any = None, key: Key = ()) -> Columns:
    """Sort masks by part. ``given`` is the info's flag for each env, if it has any."""
    if isinstance(batch, np.ndarray) and batch.dtype != object:
        return {key: (batch, np.ones(len(batch), bool) if given is None else given)}
    if not isinstance(batch, Mapping):
        first = next((row for row in batch if row is not None), None)
        if isinstance(first, tuple | list) and first and not np.isscalar(first[0]):
            batch = [dict(enumerate(row or ())) for row in batch]
        elif first is None:
            return {}
        elif not isinstance(first, Mapping):
            try:
                masks = np.array([first if row is None else row for row in batch])
            except ValueError:
                raise ValueError(f"Expected masks of one shape; got {batch}.") from None
            return {key: (masks, np.array([row is not None for row in batch]))}
        rows = [row or {} for row in batch]
        names = dict.fromkeys(name for row in rows for name in row)
        batch = {name: [row.get(name) for row in rows] for name in names}
    columns: Columns = {}
    for name, part in batch.items():
        # Beside each key, an info has a "_key" that says which envs reported it.
        if not (str(name)[:1] == "_" and str(name)[1:] in batch):
            columns |= mask_columns(part, batch.get(f"_{name}"), (*key, str(name)))
    return columns


def mask_tensors(columns: Columns, device: torch.device) -> Nested:
    """Nest the masks as tensors, with every option legal where an env gave none."""
    root: dict[str, Any] = {}
    for key, (masks, given) in columns.items():
        filled = masks.copy()
        filled[~given] = ANY
        node, (*path, last) = root, ("masks", *key)
        for name in path:
            node = node.setdefault(name, {})
        node[last] = torch.from_numpy(filled).to(device)
    return root.get("masks", {})
