"""The checkpoint file.

It is a ``torch.save`` of tensors and plain values, read back with ``weights_only``, so
loading one runs no code from it. Version 1 holds:

- ``format`` and ``version``;
- ``spaces``, the shapes and bounds that the actor was made for;
- ``actor``, its weights and observation statistics;
- ``run``, if a run saved it: the rest of what training needs to resume.
"""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlbook.actors import Actor
from rlbook.core.files import PathLike, atomic_write
from rlbook.core.spaces import describe

FORMAT = "rlbook checkpoint"
VERSION = 1


def save_actor(actor: Actor, path: PathLike) -> None:
    """Save an actor's weights and observation statistics.

    The file is replaced atomically: if saving fails, the old one is still there.
    """
    write(pack(actor), path)


def load_actor(actor: Actor, path: PathLike) -> Actor:
    """Fill ``actor`` from a file of :func:`save_actor` or :meth:`Run.save`; return it.

    Make the actor as you made the one that was saved. Loading runs no code from the
    file, and if it fails, the actor is unchanged.

    Raises:
        ValueError: If the file is damaged, too new, or for another network.
    """
    unpack(actor, read(path))
    return actor


def pack(actor: Actor) -> dict[str, Any]:
    """Return the contents of a checkpoint that holds only an actor."""
    spaces = describe(actor.observation_space, actor.action_space)
    weights = dict(actor.state_dict())
    return {"format": FORMAT, "version": VERSION, "spaces": spaces, "actor": weights}


def unpack(actor: Actor, contents: dict[str, Any]) -> None:
    """Load the actor of a checkpoint."""
    spaces = describe(actor.observation_space, actor.action_space)
    if contents["spaces"] != spaces:
        raise ValueError(
            f"The checkpoint is for another network: one for {contents['spaces']}, "
            f"where this actor is for {spaces}. Use the same env and transforms."
        )
    load_weights(actor, contents["actor"])


def load_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load all of ``weights``, or none if any of them does not fit."""
    saved = {name: list(tensor.shape) for name, tensor in weights.items()}
    wanted = {name: list(tensor.shape) for name, tensor in module.state_dict().items()}
    for name in saved | wanted:
        if saved.get(name) != wanted.get(name):
            raise ValueError(
                f"The checkpoint is for another network: {name} is "
                f"{saved.get(name, 'absent')} there and {wanted.get(name, 'absent')} "
                "here. Make the actor with the same width, encoder and memory."
            )
    module.load_state_dict(weights)


def write(contents: dict[str, Any], path: PathLike) -> None:
    """Write a checkpoint atomically."""
    with atomic_write(path) as scratch:
        torch.save(contents, scratch)


def read(path: PathLike) -> dict[str, Any]:
    """Read a checkpoint onto the CPU."""
    with Path(path).expanduser().open("rb") as file:
        try:
            # torch.load ignores the archive's checksums, and would load flipped bits.
            if zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile("a checksum is wrong")
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError(
                f"{path} holds Python objects, so it is not an rlbook checkpoint."
            ) from error
        except (zipfile.BadZipFile, RuntimeError, EOFError, OSError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not a checkpoint. Copy it again."
            ) from error
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise ValueError(
            f"{path} is not an rlbook checkpoint. Write one with save_actor."
        )
    if contents["version"] > VERSION:
        raise ValueError(
            f"{path} has the newer format {contents['version']}, and this rlbook reads "
            f"up to {VERSION}. Upgrade rlbook."
        )
    return contents
