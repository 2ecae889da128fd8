"""The state of a training run."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from rlbook.actors import Actor
from rlbook.core.files import PathLike
from rlbook.core.team import ALONE, Team
from rlbook.replay import ReplayBuffer
from rlbook.training import checkpoint


@dataclass(repr=False, eq=False)
class Run:
    """What training made and measured. Pass it back as ``resume=`` to go on.

    Attributes:
        actor: The actor, trained in place.
        critic: Its ``Critic`` or ``QCritic``, if the algorithm has one.
        optimizer: The optimiser of all that is learned.
        settings: The settings in force.
        seed: With ``steps``, this decides all of the randomness still to come.
        algorithm: Its name, such as ``"PPO"``.
        extras: The algorithm's other modules, such as target networks.
        steps: How many steps have been taken, over all worlds.
        updates: How many gradient steps have been taken.
        buffer: The replay buffer, if the algorithm fills one.
        curves: Lists with one entry for each batch. ``steps`` and ``seconds`` are
            running totals. ``return`` is the mean over the episodes that ended in the
            batch, or NaN if none did. The others are the algorithm's own.
    """

    actor: Actor
    critic: Any
    optimizer: torch.optim.Optimizer
    settings: Any
    seed: int
    algorithm: str
    extras: Any
    steps: int = 0
    updates: int = 0
    buffer: ReplayBuffer | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    _episodes: dict[str, Any] | None = field(default=None, init=False)
    _team: Team = field(default=ALONE, init=False)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, atomically, for ``resume=`` or :func:`load_actor`."""
        checkpoint.FORMAT.write(self._pack(), path)

    def _pack(self) -> dict[str, Any]:
        run = {
            "algorithm": self.algorithm,
            "settings": asdict(self.settings),
            "critic": dict(self.critic.state_dict()),
            "optimizer": self.optimizer.state_dict(),
            "extras": dict(self.extras.state_dict()),
            "buffer": None if self.buffer is None else self.buffer._pack(),
            "seed": self.seed,
            "updates": self.updates,
            "steps": self.steps,
            "curves": self.curves,
            "episodes": self._episodes,
        }
        return checkpoint.pack(self.actor) | {"run": run}

    def _unpack(self, contents: dict[str, Any]) -> None:
        saved = deepcopy(contents["run"] | {"buffer": None})
        checkpoint.check_spaces(self.actor, contents)
        checkpoint.load_weights(self.critic, saved["critic"])
        checkpoint.load_weights(self.extras, saved["extras"])
        checkpoint.load_weights(self.actor, contents["actor"])
        if (buffer := contents["run"]["buffer"]) is not None:
            self.buffer = ReplayBuffer._unpack(
                buffer, next(self.actor.buffers()).device
            )
        # Only the moments: the options stay those that suit this PyTorch and device.
        options = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(saved["optimizer"] | {"param_groups": options})
        self.steps, self.updates = saved["steps"], saved["updates"]
        self.curves, self._episodes = saved["curves"], saved["episodes"]

    def __repr__(self) -> str:
        return f"Run({self.algorithm}, steps={self.steps}, curves={list(self.curves)})"
