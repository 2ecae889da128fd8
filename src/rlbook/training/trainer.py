"""The one training loop."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, fields
from functools import update_wrapper
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from rlbook.actors import Actor
from rlbook.actors.recipe import fit_actor
from rlbook.collect import Collector
from rlbook.core.checks import as_count, check_choice
from rlbook.core.device import get_device
from rlbook.core.files import PathLike
from rlbook.core.interrupt import postponing_interrupt
from rlbook.core.optim import clip_gradients
from rlbook.core.random import deterministic_cudnn, draw_seed, seeded
from rlbook.core.team import Team
from rlbook.envs import Env
from rlbook.runs.autosave import Autosave
from rlbook.runs.checkpoint import read, restore, saved_settings
from rlbook.runs.run import Run
from rlbook.runs.settings import Declared, bind, check_fixed
from rlbook.runs.state import walk


class Trainer(Declared):
    """The loop that every algorithm shares. Iterate it, or call :meth:`train`.

    It plays one round at a time, and yields the :class:`Run` after each. The loop's
    body can log, evaluate in a second env, save, or ``break``. Ctrl-C stops at the end
    of the round, and a second Ctrl-C stops at once.

    To write an algorithm, subclass it:

    - Declare the arguments, ``total_steps`` among them. The class is a dataclass, with
      or without the decorator. Fields with a default are its settings: they are
      keyword-only, and a checkpoint holds them.
    - In :meth:`setup`, assign to ``self`` all that changes as it learns.
    - In :meth:`round`, learn a little.

    Attributes:
        run: What it has made and measured so far.
        team: The processes that train together. See ``distributed``.
        device: That of its ``env``, or of a module among its arguments.
        algorithm: The name in a checkpoint, which a variant inherits.
        fixed_settings: Those that count only at the start, so that a resumed run
            refuses to change them.
        save_every: Seconds between checkpoints, at most.

    Keyword Args:
        seed: Decides the env, new networks and the sampling. By default it is drawn
            from the env's generator.
        progress: Whether to show a progress bar.
        checkpoint: A file to save the run to: after the first round, every 30 seconds,
            and when the loop ends or is left. An earlier run that is there is first
            copied to the same name plus ``.bak``, or ``.bak2`` and so on. While a run
            is saving to a file, any other is refused it.
        resume: A run, or its file, to go on from with its weights, seed and settings.
            It ends exactly as if it had never stopped, in a tensor env that was made
            alike or in the same Gymnasium env, untouched. Any other env starts new
            episodes. Give the same file as ``checkpoint``, and one call starts the run
            or resumes it.
        pause_at: End the loop after the round that reaches this many steps.
        compile: Pass the ``loss`` method through ``torch.compile``, which on a CPU
            needs a C++ compiler. The first updates then take many seconds, so it pays
            only in long runs. A string is the mode: ``"reduce-overhead"`` adds CUDA
            graphs on a GPU.
        distributed: Share the work among the processes that ``torchrun`` started, each
            with as many envs. Steps and batch sizes count over all of them. They take
            rank 0's weights, seed, settings and checkpoint, only rank 0 saves, and if
            one leaves the loop, all do. Any number of processes can resume the run,
            with new episodes.

    Example:
        >>> class Descent(Trainer):
        ...     total_steps: int
        ...     rate: float = 0.25
        ...
        ...     def setup(self):
        ...         self.x = torch.tensor(8.0)
        ...
        ...     def round(self):
        ...         self.x -= self.rate * 2 * self.x
        ...         return 1, {"x": self.x}
        >>> for run in Descent(100, checkpoint="run.pt", progress=False):
        ...     if run.steps == 2:
        ...         break
        >>> Descent(4, resume="run.pt", progress=False).train().curves["x"]
        [4.0, 2.0, 1.0, 0.5]
    """

    _: KW_ONLY
    seed: int | None = None
    progress: bool = True
    checkpoint: PathLike | None = None
    resume: Run | PathLike | None = None
    pause_at: int | None = None
    compile: bool | str = False
    distributed: bool = False

    algorithm: ClassVar[str] = ""
    fixed_settings: ClassVar[tuple[str, ...]] = ()
    save_every: ClassVar[float] = 30.0

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        kind: Any = type(self)
        given = bind(kind, arguments, keywords)
        self.device = _device_of(given)
        together = given.get("distributed", kind.distributed or None)
        team = self.team = Team.join(self.device, together)
        saved = team.from_first({} if team.rank else read(given, kind))
        # A resumed run's settings stand in for the defaults, also in __post_init__.
        before = saved_settings(saved, kind, self.device)
        defaults = {name: x for name, x in before.items() if name not in given}
        kind.__fill__(self, **defaults, **given)
        vars(self).update(defaults, resume=None)  # The old run can be let go.
        self.check()
        self._check_options()
        check_fixed(self, before)
        if self.seed is None:
            generator = getattr(given.get("env"), "generator", torch.default_generator)
            self.seed = saved["run"]["seed"] if saved else draw_seed(generator)
        self.seed = team.from_first(int(self.seed))
        self.run: Run = Run.of(self, given, options=fields(Trainer))
        if saved and isinstance(self.run.actor, Actor):
            fit_actor(self.run.actor, saved)
        self._losses: list[float] = []
        self._means: dict[str, float] = {}
        self._set_up()
        if not saved and team.size > 1:
            saved = team.from_first({} if team.rank else self.run.pack())
        if saved:
            restore(self.run, saved["run"], kind, same_inputs=not team.rank)

    def check(self) -> None:
        """Refuse arguments that do not fit, before anything is made or changed."""

    def setup(self) -> None:
        """Make what the algorithm keeps, and assign it to ``self``.

        A checkpoint restores every attribute exactly, unless its name starts with an
        underscore. Numbers, text, tensors, arrays, and plain lists, tuples, sets and
        dicts of them can also be assigned later. All else must be made here or be an
        argument: networks, optimisers, buffers and whatever has a ``state_dict``,
        collectors, envs, functions, defaultdicts and deques. Any other value is refused
        by name when the run is saved. PyTorch's global generator is seeded meanwhile.
        """

    def round(self) -> tuple[int, dict[str, Any]]:
        """Learn a little. Return this process's steps, and numbers for the curves.

        PyTorch's global generator and the env are seeded for each round. A resumed run
        is exact if all randomness comes from those.
        """
        raise NotImplementedError(f"Give {type(self).__name__} a round method.")

    @property
    def share_done(self) -> float:
        """How much of the budget was spent before this round, from 0 to 1."""
        return self.run.steps / self.total_steps

    def descend(
        self,
        loss: Tensor,
        optimizer: Optimizer | Sequence[Optimizer],
        max_grad_norm: float | None = None,
    ) -> None:
        """Take one gradient step on ``loss``, by one optimiser or by several.

        The gradient is averaged over the team.
        """
        if not math.isfinite(size := loss.item()):
            raise FloatingPointError(
                f"The loss is {size} after step {self.run.steps:,}. Look for NaN or "
                "huge values in the data, or lower learning_rate."
            )
        optimizers = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        groups = [group for each in optimizers for group in each.param_groups]
        for weight in (weights := [x for group in groups for x in group["params"]]):
            weight.grad = None
        loss.backward()
        self.team.average_gradients(weights)
        if max_grad_norm is not None:
            clip_gradients(weights, max_grad_norm)
        for each in optimizers:
            each.step()
        self.run.updates += 1
        self._losses.append(size)

    def scale_rates(self, factor: float, *optimizers: Optimizer) -> None:
        """Set each group's learning rate to ``factor`` times its first one.

        If the setting ``learning_rate`` has changed since, they change in proportion.
        """
        now, first = getattr(self, "learning_rate", 1.0), self._first_rate
        for group in (x for each in optimizers for x in each.param_groups):
            rate = group.setdefault("initial_lr", group["lr"])
            group["lr"] = factor * (rate * (now / first) if first else now)

    def train(self) -> Run:
        """Play every round, and return the run."""
        for _ in self._rounds(is_watched=False):
            pass
        return self.run

    def __iter__(self) -> Iterator[Run]:
        return self._rounds(is_watched=True)

    def _rounds(self, is_watched: bool) -> Iterator[Run]:
        run, team = self.run, self.team
        run.check_whole()
        stop = min(self.total_steps, math.inf if (at := self.pause_at) is None else at)
        path = None if team.rank else self.checkpoint
        # Left unset, `disable` follows TQDM_DISABLE.
        look: Any = {} if self.progress and not team.rank else {"disable": True}
        look |= {"unit": "step", "unit_scale": True, "total": self.total_steps}
        self._begin()
        saver, bar = path and Autosave(run, path), tqdm(initial=run.steps, **look)
        others_left = is_unseen = False
        try:
            while run.steps < stop and not (others_left := team.any(False)):
                with postponing_interrupt():
                    self._play_round()
                    if not math.isnan(latest := run.curves["return"][-1]):
                        bar.set_postfix_str(f"return {latest:.4g}", refresh=False)
                    bar.update(min(run.steps, bar.total) - bar.n)
                    if saver:
                        saver.after_round(self.save_every, is_watched)
                is_unseen = True  # After a break, an error here would reach no one.
                yield run
                is_unseen = False
        finally:
            bar.close()
            if run.is_whole and run.steps < stop and not others_left:
                team.any(True)  # The others are asking whether to go on.
            if saver:
                saver.close(retry_later=is_unseen)

    def _play_round(self) -> None:
        if any(collector.was_disturbed for collector in self._collectors.values()):
            raise RuntimeError(
                "The training env was reset between two rounds, as evaluate, rollout "
                "and animate do. Its episodes would never end. Give those a second env."
            )
        started, (env_seed, seed) = time.perf_counter(), self._seeds()
        for index, env in enumerate(self._envs):
            env.generator.manual_seed(env_seed + index)
        for collector in self._collectors.values():
            collector.tally = {}
        self.run.is_whole, self._losses = False, []
        with seeded(seed, self.device), deterministic_cudnn():
            result: Any = self.round()
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"{type(self).__name__}.round must return its steps and a dict of "
                f"measures, as in `return 1, {{}}`; got {result!r}."
            )
        self._record(result[0], result[1], time.perf_counter() - started)
        # A team's episodes are left out, so that one of any size can resume the run.
        alone = self._collectors.items() if self.team.size == 1 else []
        self.run.episodes = {name: collector.snapshot() for name, collector in alone}
        self.run.is_whole = True

    def _record(self, steps: int, measures: dict[str, Any], seconds: float) -> None:
        """Add a round, summed or averaged over the team, to the run."""
        sums = {"return": np.zeros(2)}  # Each is a sum and a count.
        for collector in self._collectors.values():
            sums |= {k: sums.get(k, 0) + x for k, x in collector.tally.items()}
        if self._losses or self._optimizers:
            sums["loss"] = np.array([sum(self._losses), len(self._losses)])
        for name, x in measures.items():
            sums[name] = np.array([x.item() if torch.is_tensor(x) else float(x), 1])
        taken, *pairs = self.team.total(steps, *np.ravel([*sums.values()]).tolist())
        self._means = dict.fromkeys(self._means, math.nan)
        for name, total, count in zip(sums, pairs[::2], pairs[1::2], strict=True):
            self._means[name] = total / count if count else math.nan
        self.run.add_round(taken, seconds, self._means)

    def _seeds(self) -> list[int]:
        """Seed by the step count, so that a checkpoint needs no generator's state."""
        entropy = [self.run.seed % 2**64, self.run.steps, self.team.rank]
        return np.random.SeedSequence(entropy).generate_state(2).tolist()

    def _check_options(self) -> None:
        self.total_steps: int = as_count("total_steps", getattr(self, "total_steps", 0))
        modes = [False, True, "reduce-overhead", "max-autotune"]
        check_choice("compile", self.compile, modes)
        if self.compile and not hasattr(self, "loss"):
            raise ValueError(f"{type(self).__name__} has no loss method to compile.")
        envs = getattr(getattr(self, "env", None), "num_envs", None)
        self.team.check_same(envs=envs, budget=self.total_steps, pause_at=self.pause_at)

    def _set_up(self) -> None:
        with seeded(self.run.seed % 2**64, self.device):
            self.setup()
        self.run.originals = {path: x for path, x in walk(vars(self)) if path}
        found = [(".".join(map(str, k)), x) for k, x in self.run.originals.items()]
        self._collectors = {name: x for name, x in found if isinstance(x, Collector)}
        self._optimizers = [x for _, x in found if isinstance(x, Optimizer)]
        envs = [getattr(self, "env", None), *(x.env for x in self._collectors.values())]
        by_generator = {id(env.generator): env for env in envs if isinstance(env, Env)}
        self._envs = list(by_generator.values())
        self._first_rate = getattr(self, "learning_rate", 1.0)
        for group in (x for each in self._optimizers for x in each.param_groups):
            group.setdefault("initial_lr", group["lr"])  # Tells a decay from a change.
        if self.compile:
            mode = self.compile if isinstance(self.compile, str) else None
            self.loss: Any = torch.compile(self.loss, mode=mode)

    def _begin(self) -> None:
        for index, env in enumerate(self._envs):
            env.reseed(self._seeds()[0] + index)
        episodes = self.run.episodes if self.team.size == 1 else {}
        for name, collector in self._collectors.items():
            collector.restore(episodes.get(name))


update_wrapper(Trainer.__init__, vars(Trainer)["__fill__"])  # For its signature.


def _device_of(given: dict[str, Any]) -> torch.device:
    modules = (x for x in given.values() if isinstance(x, nn.Module))
    owners = [given.get("env"), *(next(x.parameters(), None) for x in modules)]
    places = (x.device for x in owners if isinstance(x, Env | Tensor))
    return get_device(next(places, None))
