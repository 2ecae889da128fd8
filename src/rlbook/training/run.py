"""The state of a training run, and the bookkeeping around its loop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from rlbook.actors import Actor
from rlbook.collect import Collector
from rlbook.core.files import PathLike
from rlbook.core.random import seeded
from rlbook.replay import ReplayBuffer
from rlbook.training import checkpoint

SAVE_EVERY = 30.0  # seconds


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


class Progress:
    """Keeps a run's curves, progress bar and checkpoint up to date."""

    def __init__(
        self,
        run: Run,
        collector: Collector | None,
        total: int,
        path: PathLike | None,
        show: bool,
    ) -> None:
        self.run, self.collector, self.path = run, collector, path
        # Left unset, `disable` follows TQDM_DISABLE.
        bar = tqdm if show else partial(tqdm, disable=True)
        self.bar = bar(total=total, initial=run.steps, unit="step", unit_scale=True)
        self.saved_at = time.perf_counter()
        self.started_at = self.saved_at - run.curves.get("seconds", [0.0])[-1]
        if collector is not None:
            collector.env._seed(self._seeds()[0])
            collector._restore(run._episodes)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.bar.close()
        # After an error the weights may be at fault, so the last good file is kept.
        if kind is None or issubclass(kind, KeyboardInterrupt):
            self._save()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Seed one round of the loop. A resumed run thus draws the same numbers."""
        env_seed, update_seed = self._seeds()
        if self.collector is not None:
            self.collector.env.generator.manual_seed(env_seed)
        with seeded(update_seed, next(self.run.actor.buffers()).device):
            yield

    def record(self, steps: int, measures: dict[str, float]) -> None:
        """Note the end of a round that took ``steps`` steps."""
        run, now = self.run, time.perf_counter()
        run.steps += steps
        score = float(self.collector.returns.mean()) if self.collector else math.nan
        point = {"steps": run.steps, "seconds": now - self.started_at, "return": score}
        for name, value in (point | measures).items():
            run.curves.setdefault(name, []).append(value)
        if not math.isnan(score):
            self.bar.set_postfix_str(f"return {score:.4g}", refresh=False)
        self.bar.update(min(steps, self.bar.total - self.bar.n))
        # Saving after the first round too shows a bad path before hours are lost.
        if len(run.curves["steps"]) == 1 or now - self.saved_at > SAVE_EVERY:
            self._save()

    def _seeds(self) -> list[int]:
        entropy = [self.run.seed % 2**64, self.run.steps]
        return np.random.SeedSequence(entropy).generate_state(2).tolist()

    def _save(self) -> None:
        self.run._episodes = self.collector._snapshot() if self.collector else None
        if self.path is not None:
            self.run.save(self.path)
        self.saved_at = time.perf_counter()
