"""The checkpoint file, and going on from it: what differs takes effect, or is named.

It is a ``torch.save`` of tensors and plain values, read back with ``weights_only``, so
loading one runs no code from it. Version 3 holds:

- ``format`` and ``version``;
- ``actor``, ``spaces`` and ``recipe``, if there is an ``Actor``: its weights and
  observation statistics, the shapes and bounds that it was made for, and how;
- ``run``, if a run saved it: the rest of what training needs. See ``Run.pack``.
"""

import warnings
from dataclasses import fields
from typing import Any, overload

from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.actors.recipe import fit_actor, from_recipe, pack_actor
from rlbook.core.device import Device
from rlbook.core.files import PathLike, check_is_file, full_path
from rlbook.runs.autosave import catch_up
from rlbook.runs.run import FORMAT, PROGRESS, Run
from rlbook.runs.state import PLAIN, Unpacker, state_of


def save_actor(actor: Actor, path: PathLike) -> None:
    """Save an actor: how it was made, its weights and its observation statistics.

    The file is replaced atomically: if saving fails, the old one is still there.
    """
    check_is_actor(actor)
    FORMAT.write(pack_actor(actor) | {"actor": state_of(actor, "actor", True)}, path)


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
    catch_up(file)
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
    return actor


def read(given: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Return what a trainer's arguments ask it to resume, which may be nothing."""
    resume, file = given.get("resume"), given.get("checkpoint")
    if file is not None:
        check_is_file("checkpoint", file)
    if resume is None:
        return {}
    if isinstance(resume, Run):
        saved = resume.lend()
    else:
        check_is_file("resume", resume)
        catch_up(resume)
        if (
            file
            and full_path(file) == full_path(resume)
            and not full_path(file).exists()
        ):
            return {}
        saved = FORMAT.read(resume)
    if "run" not in saved:
        raise ValueError(
            f"{resume} holds only an actor, so there is no run to resume. Load it with "
            "load_actor and train afresh, or save with run.save."
        )
    found, algorithm = saved["run"]["algorithm"], kind.algorithm or kind.__name__
    if found != algorithm:
        raise ValueError(
            f"{resume} is a run of {found}, which {algorithm} cannot resume."
        )
    return saved


def saved_settings(saved: dict[str, Any], kind: Any, device: Any) -> dict[str, Any]:
    """Return those settings of a saved run, if any, that a trainer's class has."""
    settings = Unpacker(device).unpack(saved["run"]["settings"] if saved else {})
    return {x.name: settings[x.name] for x in fields(kind) if x.name in settings}


def restore(run: Run, then: dict[str, Any], kind: type, same_inputs: bool) -> None:
    """Bring the run of a new trainer to where a saved one stood, or refuse."""
    attributes = run.attributes
    for name in then["inputs"].keys() - then["kept"].keys() if same_inputs else ():
        is_number = type(attributes.get(name, run)) in PLAIN and name in run.inputs
        if then["inputs"][name] != run.inputs.get(name) and not is_number:
            raise ValueError(
                f"The run was started with another {name}, which a checkpoint does not "
                "hold. Give the same again, or start a new run with its networks."
            )
    lost = {path[0] for path in then["required"] if path not in run.originals}
    lost |= then["settings"].keys() - run.roles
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
    unpacker = Unpacker(attributes["device"], run.originals, then["originals"])
    attributes.update({name: unpacker.unpack(x) for name, x in then["kept"].items()})
    for name in PROGRESS:
        setattr(run, name, then[name])
