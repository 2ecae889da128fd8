"""The checkpoint file.

It is a ``torch.save`` of tensors and plain values, read back with ``weights_only``, so
loading one runs no code from it. Version 1 holds:

- ``format`` and ``version``;
- ``spaces``, the shapes and bounds that the actor was made for;
- ``actor``, its weights and observation statistics;
- ``run``, if a run saved it: the rest of what training needs to resume.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.core.files import PathLike
from rlbook.core.spaces import describe
from rlbook.core.stored import Format

FORMAT = Format("rlbook checkpoint", version=1)


def save_actor(actor: Actor, path: PathLike) -> None:
    """Save an actor's weights and observation statistics.

    The file is replaced atomically: if saving fails, the old one is still there.
    """
    check_is_actor(actor)
    FORMAT.write(pack(actor), path)


def load_actor(actor: Actor, path: PathLike) -> Actor:
    """Fill ``actor`` from a file of :func:`save_actor` or :meth:`Run.save`; return it.

    Make the actor as you made the one that was saved. Loading runs no code from the
    file, and if it fails, the actor is unchanged.

    Raises:
        ValueError: If the file is damaged, too new, or for another network.
    """
    check_is_actor(actor)
    contents = FORMAT.read(path)
    check_spaces(actor, contents)
    load_weights(actor, contents["actor"])
    return actor


def pack(actor: Actor) -> dict[str, Any]:
    """Return the contents of a checkpoint that holds only an actor."""
    spaces = describe(actor.observation_space, actor.action_space)
    weights = dict(actor.state_dict())
    return {"spaces": spaces, "actor": weights}


def check_spaces(actor: Actor, contents: dict[str, Any]) -> None:
    """Refuse a checkpoint whose actor was made for other spaces."""
    spaces = describe(actor.observation_space, actor.action_space)
    if contents["spaces"] != spaces:
        raise ValueError(
            f"The checkpoint is for another network: one for {contents['spaces']}, "
            f"where this actor is for {spaces}. Use the same env and transforms."
        )


def load_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load all of ``weights``, or none if any of them does not fit."""
    saved = {name: list(tensor.shape) for name, tensor in weights.items()}
    wanted = {name: list(tensor.shape) for name, tensor in module.state_dict().items()}
    for name in saved | wanted:
        if saved.get(name) != wanted.get(name):
            raise ValueError(
                f"The checkpoint is for another network: {name} is "
                f"{saved.get(name, 'absent')} there and {wanted.get(name, 'absent')} "
                "here. Make the actor with the same head, width, encoder and memory."
            )
    module.load_state_dict(weights)
