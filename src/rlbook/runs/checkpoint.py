"""The checkpoint file, and going on from it: what differs takes effect, or is named.

It is a ``torch.save`` of tensors and plain values, read back with ``weights_only``, so
loading one runs no code from it. Version 6 holds:

- ``format`` and ``version``;
- ``actor``, ``spaces``, ``recipe``, ``facts`` and ``card``, if there is an ``Actor``:
  its weights and statistics, what it was made for, and how it was made and trained;
- ``run``, if a run saved it: the rest of what training needs. See ``Run.pack``.
"""

import warnings
from typing import Any, overload

from torch import nn

from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.actors.recipe import fit_actor, from_recipe, pack_actor
from rlbook.core.card import Card
from rlbook.core.device import CPU, Device
from rlbook.core.files import PathLike, check_is_file, full_path
from rlbook.runs.run import FORMAT, PROGRESS, Run
from rlbook.runs.state import pack, unpack


def save_actor(actor: Actor, path: PathLike) -> None:
    """Save an actor: how it was made, its weights, its statistics and its card.

    The file is replaced atomically: if saving fails, the old one is still there.
    """
    check_is_actor(actor)
    FORMAT.write(pack_actor(actor) | {"actor": pack(actor, "actor")}, path)


@overload
def load_actor(actor: PathLike, *, device: Device = None) -> Actor: ...
@overload
def load_actor(actor: Actor, path: PathLike) -> Actor: ...
def load_actor(
    actor: Actor | PathLike, path: PathLike | None = None, *, device: Device = None
) -> Actor:
    """Return the actor in a file of :func:`save_actor`, or in a checkpoint.

    ``load_actor(path)`` makes it anew, on ``device``. Loading runs no code from the
    file, so an actor with modules of your own cannot be made that way. Make it as you
    did before, and ``load_actor(actor, path)`` fills it in. If that fails, it is
    unchanged.

    Raises:
        ValueError: If the file is damaged, too new, or for another network.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import CartPole
        >>> save_actor(make_actor(CartPole(), memory="gru", width=8), "actor.pt")
        >>> load_actor("actor.pt").memory.cell
        GRUCell(8, 8)
    """
    if path is not None:
        check_is_actor(actor)
    elif isinstance(actor, Actor):
        raise TypeError("Name the file too, as in load_actor(actor, 'run.pt').")
    file: Any = actor if path is None else path
    contents = FORMAT.read(file, mapped=True)  # Its replay buffer stays on the disk.
    if "actor" not in contents:
        raise ValueError(f"{file} is a run with no Actor. Give it to resume= instead.")
    if not isinstance(actor, Actor):
        if own := contents["recipe"]["own"]:
            parts = "".join(f"\n{name}: {layers}" for name, layers in own.items())
            raise ValueError(
                f"{file} cannot make its actor by itself. Make that as you did before, "
                f"and call load_actor(actor, path). It needs your own{parts}"
            )
        actor = from_recipe(contents["recipe"], device)
    fit_actor(actor, contents)
    actor.load_state_dict(contents["actor"])
    actor.card = Card(**contents["card"])
    return actor


def read(resume: Any, checkpoint: Any, algorithm: str) -> dict[str, Any]:
    """Return what a trainer is asked to resume, which may be nothing."""
    if checkpoint is not None:
        check_is_file("checkpoint", checkpoint)
    if resume is None:
        return {}
    if isinstance(resume, Run):
        saved = resume.pack()
    else:
        check_is_file("resume", resume)
        file = full_path(resume)
        if checkpoint and file == full_path(checkpoint) and not file.exists():
            return {}
        saved = FORMAT.read(resume)
    if "run" not in saved:
        raise ValueError(
            f"{resume} holds only an actor, so there is no run to resume. Load it with "
            "load_actor and train afresh, or save with run.save."
        )
    if (found := saved["run"]["algorithm"]) != algorithm:
        raise ValueError(
            f"{resume} is a run of {found}, which {algorithm} cannot resume."
        )
    return saved


def restore(run: Run, then: dict[str, Any], kind: type, same_inputs: bool) -> None:
    """Bring the run of a new trainer to where a saved one stood, or refuse."""
    attributes, device = run.attributes, run.attributes["device"]
    for name in then["inputs"].keys() - then["kept"].keys() if same_inputs else ():
        is_number = isinstance(attributes.get(name), int | float | str)
        if then["inputs"][name] != run.inputs.get(name) and not is_number:
            raise ValueError(
                f"The run was started with another {name}, which a checkpoint does not "
                "hold. Give the same again, or start a new run with its networks."
            )
    lost = then["settings"].keys() - attributes
    if then["kind"] not in [base.__name__ for base in kind.__mro__]:
        lost |= then["kept"].keys() - attributes
    if lost:
        raise ValueError(
            f"The saved run has {sorted(lost)}, and this {kind.__name__} has no place "
            "for it. Resume with the class and the settings that made the run, or "
            "start a new one from load_actor."
        )
    # A run may pass its budget by part of a round, and is then simply finished.
    if then["steps"] > (budget := attributes["total_steps"]) != then["total_steps"]:
        warnings.warn(
            f"The run has taken {then['steps']:,} steps already, so a budget of "
            f"{budget:,} trains nothing. A budget counts the earlier steps too.",
            stacklevel=4,
        )
    for name, saved in then["kept"].items():
        attributes[name] = unpack(saved, device, attributes.get(name))
    for name in PROGRESS:
        setattr(run, name, unpack(then[name], CPU))
    for name in run.used.keys() & then["settings"].keys():
        run.used[name] = unpack(then["settings"][name], device)


def hand_over(old: Run, new: Run) -> None:
    """Retire a run whose very networks another is going to train."""
    networks = {id(x) for x in new.kept.values() if isinstance(x, nn.Module)}
    if any(id(x) in networks for x in old.kept.values()):
        old.fault = (
            "This run's networks went on into a run that resumed it, so use that one. "
            "To resume a run twice, give each trainer an actor of its own."
        )
