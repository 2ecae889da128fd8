"""A training run: its counts and curves, and a view of what its trainer keeps."""

import math
from collections.abc import Container
from dataclasses import dataclass, field, make_dataclass
from typing import Any

from rlbook.actors import Actor
from rlbook.actors.recipe import pack_actor
from rlbook.core.card import Card
from rlbook.core.checks import as_count
from rlbook.core.digest import digest
from rlbook.core.files import PathLike
from rlbook.core.stored import Format
from rlbook.envs import Env
from rlbook.replay import ReplayBuffer
from rlbook.runs.state import (
    PLAIN,
    check_restorable,
    is_data,
    is_stateless,
    named,
    pack,
)

FORMAT = Format("rlbook checkpoint", version=6)
# What a checkpoint holds of a run, besides its settings and what its trainer keeps.
PROGRESS = ("seed", "steps", "total_steps", "updates", "curves", "changes", "episodes")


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
        changes: Each change of a setting or of the seed in mid-run, as
            ``(steps, name, before, after)``.
        episodes: Where each collector's running episodes stood after that round.
    """

    attributes: dict[str, Any]  # The trainer's own __dict__, which owns all state.
    kind: str  # The name of its class.
    algorithm: str
    seed: int
    used: dict[str, Any] = field(default_factory=dict)  # See settings.
    inputs: dict[str, str] = field(default_factory=dict)  # Hashes of data and the like.
    left_out: set[str] = field(default_factory=set)  # Attributes that are not state.
    made: dict[str, Any] = field(default_factory=dict)  # By setup, with dotted names.
    steps: int = 0
    total_steps: int | None = None
    updates: int = 0
    curves: dict[str, list[float]] = field(default_factory=dict)
    changes: list[tuple[int, str, Any, Any]] = field(default_factory=list)
    episodes: dict[str, Any] = field(default_factory=dict)
    fault: str = ""  # Why it can be neither saved nor continued, if so.

    def __getattr__(self, name: str) -> Any:
        if name not in ("actor", "critic", "optimizer", "buffer"):
            raise AttributeError(f"A run has no {name}. Look in run.kept.")
        return self.kept.get(name)

    @property
    def kept(self) -> dict[str, Any]:
        """All that the trainer keeps, by name, such as ``"target_critic"``."""
        return {k: x for k, x in self.state().items() if not is_stateless(x)}

    @property
    def settings(self) -> Any:
        """The settings that it was last trained with, as a frozen dataclass."""
        return make_dataclass("Settings", list(self.used), frozen=True)(**self.used)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, atomically, for ``resume=`` or :func:`load_actor`.

        Raises:
            FloatingPointError: If any weight is NaN or infinite.
            TypeError: If the trainer keeps something that a checkpoint cannot hold.
        """
        FORMAT.write(self.pack(), path)

    def sort_arguments(self, defaults: dict[str, bool], given: Container[str]) -> None:
        """Tell settings, which a file holds, from inputs, which it only recognises.

        ``defaults`` says for each argument whether it has one. Networks are state.

        :meta private:
        """
        for name, has_default in defaults.items():
            value = self.attributes[name]
            if hasattr(value, "state_dict") and not isinstance(value, ReplayBuffer):
                continue
            self.left_out.add(name)
            if has_default and is_data(value):
                self.used[name] = value
            elif type(value) not in PLAIN and not isinstance(value, Env):
                # The mark tells a function that was given from a default one.
                self.inputs[name] = "given " * (name in given) + digest(value)
        self.made = dict(named(self.state()))

    def state(self) -> dict[str, Any]:
        """Return the trainer's public attributes, less its settings and inputs.

        :meta private:
        """
        names = [k for k in self.attributes if k[0] != "_" and k not in self.left_out]
        return {name: self.attributes[name] for name in names}

    def pending_changes(self) -> list[tuple[int, str, Any, Any]]:
        """Return the :attr:`changes` that the trainer's next round would bring.

        :meta private:
        """
        found = []
        for name, before in (self.used | {"seed": self.seed}).items():
            now = self.attributes[name]
            if type(now) in PLAIN and type(before) in PLAIN:
                is_same = now == before
            else:
                is_same = now is before or digest(now) == digest(before)
            if not is_same:
                found.append((self.steps, name, before, now))
        return found

    def begin_round(self) -> None:
        """Take note of the settings that are about to be used.

        :meta private:
        """
        self.changes += self.pending_changes() if self.steps else []
        self.seed = self.attributes["seed"]
        self.fault = (
            f"The round after step {self.steps:,} was cut short, so the run holds half "
            "of it. Resume from its checkpoint, or start a new run with run.actor, "
            "which save_actor can still save."
        )

    def end_round(self, steps: float, seconds: float, means: dict[str, float]) -> None:
        """Count a round, and add a point to each of its curves.

        :meta private:
        """
        if taken := means.keys() & {"steps", "seconds"}:
            raise ValueError(f"{taken} is the curves' own axis. Rename that measure.")
        self.steps += as_count("The number of steps that a round returns", steps)
        self.total_steps, self.fault = self.attributes["total_steps"], ""
        self.used = {name: self.attributes[name] for name in self.used}
        times = self.curves.get("seconds", [])
        rounds, seconds = len(times), seconds + sum(times[-1:])
        point = {"steps": self.steps, "seconds": seconds} | means
        for name, value in (dict.fromkeys(self.curves, math.nan) | point).items():
            self.curves.setdefault(name, [math.nan] * rounds).append(value)
        self.write_card()

    def write_card(self) -> None:
        """Have the actor say how it has been trained.

        :meta private:
        """
        if not isinstance(self.actor, Actor):
            return
        env = self.attributes.get("env")
        numbers = {k: x for k, x in self.used.items() if type(x) in (bool, int, float)}
        self.actor.card = Card(
            env=repr(env.unwrapped) if isinstance(env, Env) else "",
            transforms=[repr(x) for x in getattr(env, "transforms", [])],
            algorithm=self.algorithm,
            steps=self.steps,
            settings={"seed": int(self.seed)} | numbers,
        )

    def pack(self) -> dict[str, Any]:
        """Return the contents of a checkpoint.

        :meta private:
        """
        if self.fault:
            raise RuntimeError(self.fault)
        check_restorable(self.state(), self.made)
        kept, device = self.kept, self.attributes["device"]
        for name in self.inputs.keys() & self.attributes.keys():
            if not self.inputs[name].endswith(digest(self.attributes[name])):
                kept[name] = self.attributes[name]  # Training has changed it.
        names = "algorithm", "kind", "inputs", *PROGRESS
        run = {name: pack(getattr(self, name), name) for name in names}
        run["settings"] = pack(self.used, "settings", device)
        run["kept"] = {name: pack(x, name, device) for name, x in kept.items()}
        if isinstance(self.actor, Actor):
            return pack_actor(self.actor) | {"actor": run["kept"]["actor"], "run": run}
        return {"run": run}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out envs and functions, so that a run can go to another process."""
        attributes = self.kept | {"device": self.attributes["device"]}
        made = {k: x for k, x in self.made.items() if not is_stateless(x)}
        return vars(self) | {"attributes": attributes, "made": made}

    def __repr__(self) -> str:
        return f"Run({self.algorithm}, steps={self.steps}, curves={list(self.curves)})"
