"""A training run: its counts and curves, and a view of what its trainer keeps."""

import math
import uuid
from contextlib import suppress
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields, make_dataclass
from functools import cache
from typing import Any

from torch import nn

from rlbook.actors import Actor
from rlbook.actors.recipe import pack_actor
from rlbook.core.checks import as_count
from rlbook.core.digest import digest
from rlbook.core.files import PathLike
from rlbook.core.stored import Format
from rlbook.replay import ReplayBuffer
from rlbook.runs.state import Packer, Unpacker, is_stateless, state_of

FORMAT = Format("rlbook checkpoint", version=3)
# What a checkpoint holds of a run, besides its settings and what its trainer keeps.
PROGRESS = ("steps", "total_steps", "updates", "curves", "episodes", "lineage")


@dataclass(repr=False, eq=False)
class Run:
    """What training made and measured. Pass it back as ``resume=`` to go on.

    Attributes:
        actor (Actor): The actor, trained in place. This and the next three are ``None``
            if the trainer keeps nothing of that name.
        critic (nn.Module): Its ``Critic`` or ``QCritic``.
        optimizer (Optimizer): The actor's optimiser. PPO's has the critic's too.
        buffer (ReplayBuffer): The replay buffer, if the algorithm fills one.
        algorithm: Its name, such as ``"PPO"``.
        seed: With ``steps``, this decides all of the randomness still to come.
        steps: How many steps have been taken, over all envs.
        total_steps: The budget under which the last round was played.
        updates: How many gradient steps have been taken.
        curves: Lists with one entry for each round. ``steps`` and ``seconds`` are
            running totals. ``return`` and ``length`` are means over the episodes that
            ended in the round, or NaN if none did. ``loss`` is the mean over its
            gradient steps. The others are the algorithm's own.
        episodes: Where each collector's running episodes stood after that round.
    """

    attributes: dict[str, Any]  # The trainer's own __dict__, which owns all state.
    roles: dict[str, str]  # For those not kept: "setting", "argument" or "other".
    kind: str  # The name of its class.
    algorithm: str
    seed: int
    steps: int = 0
    total_steps: int | None = None
    updates: int = 0
    curves: dict[str, list[float]] = field(default_factory=dict)
    episodes: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    lineage: dict[str, int] = field(default_factory=dict)  # The last step of each id.
    inputs: dict[str, str] = field(default_factory=dict)  # See of.
    originals: dict[Any, Any] = field(default_factory=dict)  # See state.py.
    lent: dict[int, Any] = field(default_factory=dict)  # See lend.
    is_whole: bool = True  # False during a round, and after one that was cut short.

    @classmethod
    def of(cls, trainer: Any, given: dict[str, Any], options: Any) -> "Run":
        """Start the run of a trainer whose fields are set, with rank 0's settings.

        Arguments that no file holds, such as a dataset, are its ``inputs``. Their
        hashes tell whether a resumed run is given the same.

        :meta private:
        """
        kind, attributes = type(trainer), vars(trainer)
        others = [name for name in dir(kind) if callable(getattr(kind, name, None))]
        roles = dict.fromkeys(others, "other")
        for x in filter(lambda x: x.init, fields(kind)):
            attributes[x.name] = getattr(trainer, x.name)  # Settles an auto default.
            is_required = x.default is MISSING is x.default_factory
            roles[x.name] = "argument" if is_required else "setting"
        others = ["team", "device", "env", "total_steps"]  # Those may all change.
        roles |= {name: "other" for name in others if roles.get(name) != "setting"}
        roles |= {x.name: "other" for x in options}
        run = cls(
            attributes,
            roles,
            kind.__name__,
            kind.algorithm or kind.__name__,
            trainer.seed,
        )
        settings = trainer.team.from_first(run.pack_settings())
        if trainer.team.rank:
            attributes.update(Unpacker(trainer.device).unpack(settings))
        for name in roles.keys() - settings.keys() - run.kept.keys():
            if (
                roles[name] != "other"
            ):  # The mark tells a given function from a default.
                run.inputs[name] = "given " * (name in given) + digest(attributes[name])
        return run

    def __getattr__(self, name: str) -> Any:
        if name not in ("actor", "critic", "optimizer", "buffer"):
            raise AttributeError(f"A run has no {name}. Look in run.kept.")
        return self.kept.get(name)

    @property
    def kept(self) -> dict[str, Any]:
        """All that the trainer keeps, by name, such as ``"target_critic"``."""
        return {k: x for k, x in self._state().items() if not is_stateless(x)}

    @property
    def settings(self) -> Any:
        """The settings in force, as a frozen dataclass."""
        return _freeze({name: self.attributes[name] for name in self.pack_settings()})

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, atomically, for ``resume=`` or :func:`load_actor`.

        Raises:
            FloatingPointError: If any weight is NaN or infinite.
            TypeError: If the trainer keeps something that a checkpoint cannot hold.
        """
        FORMAT.write(self.pack(), path)

    def add_round(self, steps: float, seconds: float, means: dict[str, float]) -> None:
        """Count a round, and add a point to each of its curves.

        :meta private:
        """
        if taken := means.keys() & {"steps", "seconds"}:
            raise ValueError(f"{taken} is the curves' own axis. Rename that measure.")
        self.steps += as_count("The number of steps that a round returns", steps)
        self.total_steps = self.attributes["total_steps"]
        self.lineage[self.id], times = self.steps, self.curves.get("seconds", [])
        rounds, seconds = len(times), seconds + sum(times[-1:])
        for name, value in ({"steps": self.steps, "seconds": seconds} | means).items():
            curve = self.curves.setdefault(name, [])
            curve += [math.nan] * (rounds - len(curve)) + [value]

    def _state(self) -> dict[str, Any]:
        return {
            name: x
            for name, x in self.attributes.items()
            if name[0] != "_"
            and (
                name not in self.roles
                or (hasattr(x, "state_dict") and not isinstance(x, ReplayBuffer))
            )
        }

    def pack_settings(self) -> dict[str, Any]:
        """Return those settings that a file can hold.

        :meta private:
        """
        packer, packed = Packer(self.attributes["device"]), {}
        for name, x in self.attributes.items():
            if self.roles.get(name) == "setting":
                with suppress(TypeError):  # Such a one is among the inputs.
                    packed[name] = packer.pack(x, (name,))
        return packed

    def pack(self) -> dict[str, Any]:
        """Return the contents of a checkpoint.

        :meta private:
        """
        self.check_whole()
        values = self._state()
        for name in self.inputs.keys() & self.attributes.keys():
            if not self.inputs[name].endswith(digest(self.attributes[name])):
                values[name] = self.attributes[name]  # Training has changed it.
        packer = Packer(self.attributes["device"], self.originals, values)
        for name, state in deepcopy(self.lent.get(self.steps, {})).items():
            packer.packed[id(values[name])] = values[name], state
            packer.placed[name,] = state
        kept = {
            name: packer.pack(x, (name,))
            for name, x in values.items()
            if not (is_stateless(x) and self.originals.get((name,)) is x)
        }
        names = "algorithm", "kind", "seed", "inputs", *PROGRESS
        run = state_of({name: getattr(self, name) for name in names}, "run")
        run["settings"] = self.pack_settings()
        run |= {"kept": kept, "originals": packer.placed, "required": [*packer.placed]}
        if isinstance(self.actor, Actor):
            return pack_actor(self.actor) | {"actor": kept["actor"], "run": run}
        return {"run": run}

    def lend(self) -> dict[str, Any]:
        """Return :meth:`pack` for a new trainer, which may train our very networks.

        What they hold now is set aside, so that this run can be resumed again.

        :meta private:
        """
        kept, found = self.pack()["run"]["kept"], self.attributes
        # Other networks too, since they may share the statistics of those.
        names = [k for k in kept if k in self.roles or isinstance(found[k], nn.Module)]
        shared = {k: deepcopy(kept[k]) for k in names if (k,) in self.originals}
        self.lent = {self.steps: shared | self.lent.get(self.steps, {})}
        return self.pack()

    def check_whole(self) -> None:
        """Refuse to go on from, or to save, half of a round.

        :meta private:
        """
        if not self.is_whole:
            raise RuntimeError(
                f"The round after step {self.steps:,} was cut short, so the run holds "
                "half of it. Resume from its checkpoint, or start a new run with "
                "run.actor, which save_actor can still save."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out envs and functions, so that a run can go to another process."""
        names = [*self.kept, *self.pack_settings(), "device"]
        originals = {k: x for k, x in self.originals.items() if k[0] in self.kept}
        attributes = {name: self.attributes[name] for name in names}
        return vars(self) | {"attributes": attributes, "originals": originals}

    def __repr__(self) -> str:
        return f"Run({self.algorithm}, steps={self.steps}, curves={list(self.curves)})"


def _freeze(settings: dict[str, Any]) -> Any:
    return _record(tuple(settings))(**settings)


@cache
def _record(names: tuple[str, ...]) -> type:
    to_pickle = {"__reduce__": lambda self: (_freeze, (vars(self),))}
    return make_dataclass("Settings", names, frozen=True, namespace=to_pickle)
