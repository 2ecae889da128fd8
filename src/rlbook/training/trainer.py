"""The one training loop."""

import inspect
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, MISSING, Field, dataclass, fields, is_dataclass
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from rlbook.actors import Actor
from rlbook.actors.networks import check_trains_in_eval_mode
from rlbook.actors.recipe import fit_actor
from rlbook.collect import Card, Collector
from rlbook.core.checks import as_count, check_choice
from rlbook.core.compiler import MODES, Function, compiled
from rlbook.core.device import get_device
from rlbook.core.files import PathLike
from rlbook.core.interrupt import postponing_interrupt
from rlbook.core.optim import clip_gradients, weights_of
from rlbook.core.random import deterministic_cudnn, draw_seed, seeded
from rlbook.core.team import Team
from rlbook.core.threads import are_small, one_thread
from rlbook.envs import Env
from rlbook.runs.autosave import Autosave
from rlbook.runs.checkpoint import hand_over, read, restore
from rlbook.runs.run import Run
from rlbook.runs.settings import check_names, check_ranges, choose_defaults
from rlbook.runs.state import is_data, pack, unpack


@dataclass_transform(eq_default=False)
class Declared:
    """Makes each subclass a dataclass."""

    __slots__ = ("run",)  # Outside __dict__, which the run holds, so there is no cycle.

    def __init_subclass__(cls) -> None:
        body = dict(vars(cls))
        inherited: set[str] = (
            {x.name for x in fields(cls)} if is_dataclass(cls) else set()
        )
        if bare := inherited & body.keys() - inspect.get_annotations(cls).keys():
            raise TypeError(
                f"In {cls.__name__}, a new default needs its type, as in "
                f"`gamma: float = 0.9`, or it has no effect. Give one to {bare}."
            )
        if inherited and body.keys() & {"__init__", "__post_init__"}:
            raise TypeError(
                f"{cls.__name__} is a dataclass whose base starts the run. In place of "
                "__init__ or __post_init__, declare fields, and write check or setup."
            )
        dataclass(cls, eq=False, repr=False)
        for name, value in body.items():  # For a @dataclass that may yet follow.
            if isinstance(value, Field):
                setattr(cls, name, value)

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """Note what was given, since a resumed run's settings stand in for the rest."""
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        check_names(keywords, names)
        trainer = super().__new__(cls)
        vars(trainer)["_given"] = {*names[: len(arguments)], *keywords}
        for x in fields(trainer):  # type: ignore[arg-type]
            if not x.init and x.default is not MISSING:
                setattr(trainer, x.name, x.default)
        return trainer


class Trainer(Declared):
    """The loop that every algorithm shares. Iterate it, or call :meth:`train`.

    It plays one round at a time, and yields the :class:`Run` after each. The loop's
    body can log, evaluate in a second env, save, or ``break``. Ctrl-C stops at the end
    of the round, and a second Ctrl-C stops at once. If every layer is smaller than 256
    by 256, a round keeps PyTorch to one thread, which is then the fastest.

    To write an algorithm, subclass it:

    - Declare the arguments, ``total_steps`` among them. The class is a dataclass, with
      or without the decorator. Fields with a default are its settings, which a
      checkpoint holds.
    - In :meth:`setup`, assign to ``self`` all that changes as it learns.
    - In :meth:`round`, learn a little.

    Attributes:
        run: What it has made and measured so far.
        team: The processes that train together. See ``distributed``.
        device: That of its ``env``, or of a module among its arguments.
        algorithm: The name in a checkpoint, which a variant inherits.
        fixed_settings: Those that count only at the start, so that a resumed run
            refuses to change them. They add to those of its bases.
        save_every: Seconds between checkpoints, at most.
        compiled_methods: Those that ``compile=True`` compiles.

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
            or resumes it. A setting that you give again takes effect, and is noted in
            ``run.changes``.
        pause_at: End the loop after the round that reaches this many steps.
        compile: Compile each whole gradient step with ``torch.compile``: its loss,
            backward pass, optimisers and target networks. It gives the same results, to
            rounding. On a CPU it needs a C++ compiler, and on CUDA it asks for one CUDA
            graph. Collecting is compiled too where that pays: see ``Collector``. The
            first updates take many seconds, so use it for runs of a minute or more.
            ``"max-autotune"`` also tries out several kernels for each product.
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
    compiled_methods: ClassVar[tuple[str, ...]] = ("loss",)

    def __post_init__(self) -> None:
        self._given: set[str]
        self.device = _device_of(list(vars(self).values()))
        is_decided = self.distributed or "distributed" in self._given
        team = self.team = Team.join(
            self.device, self.distributed if is_decided else None
        )
        source, self.resume = self.resume, None  # So that the old run can be let go.
        algorithm = self.algorithm or type(self).__name__
        saved = {} if team.rank else read(source, self.checkpoint, algorithm)
        saved = team.from_first(saved)
        options = {x.name for x in fields(Trainer)}
        arguments = {  # Whether each has a default.
            x.name: not (x.default is MISSING is x.default_factory)
            for x in fields(self)
            if x.name not in options
        }
        self._settle([name for name in arguments if arguments[name]], saved.get("run"))

        run = self.run = Run(vars(self), type(self).__name__, algorithm, self._seed)
        run.left_out = options | {
            "team",
            "device",
            "total_steps",
            *self.compiled_methods,
        }
        if saved and isinstance(run.actor, Actor):
            fit_actor(run.actor, saved)
        with seeded(run.seed % 2**64, self.device):
            self.setup()
        arguments.pop("total_steps", None)
        run.sort_arguments(arguments, self._given)
        self._take_stock()
        if not saved and team.size > 1:  # All start from rank 0's weights.
            saved = team.from_first({} if team.rank else run.pack())
        if saved:
            restore(run, saved["run"], type(self), same_inputs=not team.rank)
            if isinstance(run.actor, Actor):
                run.actor.card = Card(**saved["card"])
        if isinstance(source, Run) and run.steps < self.total_steps:
            hand_over(source, run)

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

        The gradient is averaged over the team. If it is not finite, no step is taken.
        """
        if not math.isfinite(size := loss.item()):
            raise FloatingPointError(
                f"The loss is {size} after step {self.run.steps:,}. Look for NaN or "
                "huge values in the data, or lower learning_rate."
            )
        optimizers = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        for weight in (weights := weights_of(optimizers)):
            weight.grad = None
        loss.backward()
        self.team.average_gradients(weights)
        most = math.inf if max_grad_norm is None else max_grad_norm
        if not math.isfinite(norm := clip_gradients(weights, most).item()):
            raise FloatingPointError(
                f"The gradient's norm is {norm}, so no step was taken. Look for huge "
                "values in the data, or for a square root or logarithm of 0 in the "
                "loss."
            )
        for each in optimizers:
            each.step()
        self.run.updates += 1
        self._loss_total.add_(size)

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
        for _ in self:
            pass
        return self.run

    def __iter__(self) -> Iterator[Run]:
        run, team = self.run, self.team
        stop = min(self.total_steps, math.inf if (at := self.pause_at) is None else at)
        self._begin(has_rounds=run.steps < stop)
        path = None if team.rank else self.checkpoint
        # Left unset, `disable` follows TQDM_DISABLE.
        look: Any = {} if self.progress and not team.rank else {"disable": True}
        look |= {"unit": "step", "unit_scale": True, "total": self.total_steps}
        saver, bar = path and Autosave(run, path), tqdm(initial=run.steps, **look)
        others_left = False
        try:
            while run.steps < stop and not (others_left := team.any(False)):
                with postponing_interrupt(), one_thread(self._is_small):
                    self._play_round()
                    if not math.isnan(latest := run.curves["return"][-1]):
                        bar.set_postfix_str(f"return {latest:.4g}", refresh=False)
                    bar.update(min(run.steps, bar.total) - bar.n)
                    if saver:
                        saver.after_round(self.save_every)
                yield run
        finally:
            bar.close()
            if not run.fault and run.steps < stop and not others_left:
                team.any(True)  # The others are asking whether to go on.
            if saver:
                saver.close()

    def _settle(self, settings: list[str], then: dict[str, Any] | None) -> None:
        """Give each setting its value: as given, as saved, or else its default."""
        before = unpack(then["settings"], self.device) if then else {}
        for name in settings:
            is_saved = name in before and name not in self._given
            setattr(self, name, before[name] if is_saved else getattr(self, name))
        check_ranges(self)
        self.check()
        self.total_steps: int = as_count("total_steps", getattr(self, "total_steps", 0))
        choose_defaults(self)
        bases = type(self).__mro__
        fixed = {x for base in bases for x in getattr(base, "fixed_settings", ())}
        for name in before.keys() & fixed:
            if not np.array_equal(now := getattr(self, name), before[name]):
                raise ValueError(
                    f"The run started with {name}={before[name]!r}, which cannot "
                    f"change to {now!r} now. Leave it out, or start afresh from "
                    "load_actor."
                )
        env = getattr(self, "env", None)
        if self.seed is None:
            generator = getattr(env, "generator", torch.default_generator)
            self.seed = then["seed"] if then else draw_seed(generator)
        self.seed, envs = int(self.seed), getattr(env, "num_envs", None)
        self.team.check_same(envs=envs, budget=self.total_steps, pause_at=self.pause_at)
        ours = {k: x for k in [*settings, "seed"] if is_data(x := getattr(self, k))}
        theirs = self.team.from_first(pack(ours, "settings", self.device))
        if self.team.rank:
            vars(self).update(unpack(theirs, self.device))

    def _take_stock(self) -> None:
        """Find the collectors, envs and optimisers among what ``setup`` made."""
        made = self.run.made
        self._collectors = {k: x for k, x in made.items() if isinstance(x, Collector)}
        envs = [getattr(self, "env", None), *(x.env for x in self._collectors.values())]
        by_generator = {id(env.generator): env for env in envs if isinstance(env, Env)}
        self._envs = list(by_generator.values())
        optimizers = {id(x): x for x in made.values() if isinstance(x, Optimizer)}
        self._optimizers = list(optimizers.values())
        networks = [x for x in made.values() if isinstance(x, nn.Module)]
        self._is_small = are_small(networks)
        self._first_rate = getattr(self, "learning_rate", 1.0)
        for group in (x for each in self._optimizers for x in each.param_groups):
            group.setdefault("initial_lr", group["lr"])  # Tells a decay from a change.
        self._loss_total = torch.zeros((), device=self.device)  # In this round.
        check_choice("compile", self.compile, MODES)
        for name in self.compiled_methods if self.compile else ():
            if not hasattr(self, name):
                raise ValueError(f"{self.run.kind} has no {name} method to compile.")
            setattr(self, name, self._compiled(name))

    def _compiled(self, name: str) -> Function:
        return compiled(getattr(self, name), self.device, self.compile)

    def _begin(self, has_rounds: bool) -> None:
        run = self.run
        if run.fault:
            raise RuntimeError(run.fault)
        if run.steps and not has_rounds:
            for _, name, before, now in run.pending_changes():
                raise ValueError(
                    f"The run has taken its {run.steps:,} steps with {name}="
                    f"{before!r}, so {name}={now!r} would train nothing. For a new "
                    "run, give another file. To go on with this one, raise its budget."
                )
        if isinstance(run.actor, Actor):
            check_trains_in_eval_mode(actor=run.actor, critic=run.critic)
        for index, env in enumerate(self._envs):
            env.reseed(self._seeds()[0] + index)
        episodes = run.episodes if self.team.size == 1 else {}
        for name, collector in self._collectors.items():
            collector.restore(episodes.get(name))

    def _play_round(self) -> None:
        run = self.run
        if any(collector.was_disturbed for collector in self._collectors.values()):
            raise RuntimeError(
                "The training env was reset between two rounds, as evaluate, rollout "
                "and animate do. Its episodes would never end. Give those a second env."
            )
        check_ranges(self)  # The loop's body may have changed a setting.
        run.begin_round()
        started, (env_seed, seed) = time.perf_counter(), self._seeds()
        for index, env in enumerate(self._envs):
            env.generator.manual_seed(env_seed + index)
        for collector in self._collectors.values():
            collector.tally = {}
        self._loss_total.zero_()
        self._updates_before = run.updates
        with seeded(seed, self.device), deterministic_cudnn():
            result: Any = self.round()
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"{run.kind}.round must return its steps and a dict of measures, as "
                f"in `return 1, {{}}`; got {result!r}."
            )
        if isinstance(actor := run.actor, Actor):
            actor.is_trained = actor.is_trained or run.updates > 0
            if isinstance(home := getattr(self, "env", None), Env):
                actor.transforms = home.essential_transforms
        # A team's episodes are left out, so that one of any size can resume the run.
        alone = self._collectors.items() if self.team.size == 1 else []
        run.episodes = {name: collector.snapshot() for name, collector in alone}
        self._record(result[0], result[1], time.perf_counter() - started)

    def _record(self, steps: int, measures: dict[str, Any], seconds: float) -> None:
        """Add a round, summed or averaged over the team, to the run."""
        sums = {"return": np.zeros(2)}  # Each is a sum and a count.
        for collector in self._collectors.values():
            sums |= {k: sums.get(k, 0) + x for k, x in collector.tally.items()}
        if (updates := self.run.updates - self._updates_before) or self._optimizers:
            sums["loss"] = np.array([self._loss_total.item(), updates])
        for name, x in measures.items():
            sums[name] = np.array([x.item() if torch.is_tensor(x) else float(x), 1])
        taken, *pairs = self.team.total(steps, *np.ravel([*sums.values()]).tolist())
        means = {
            name: total / count if count else math.nan
            for name, total, count in zip(sums, pairs[::2], pairs[1::2], strict=True)
        }
        self.run.end_round(taken, seconds, means)

    def _seeds(self) -> list[int]:
        """Seed by the step count, so that a checkpoint needs no generator's state."""
        entropy = [self._seed % 2**64, self.run.steps, self.team.rank]
        return np.random.SeedSequence(entropy).generate_state(2).tolist()

    @property
    def _seed(self) -> int:
        return self.seed or 0


def _device_of(arguments: list[Any]) -> torch.device:
    envs = [x for x in arguments if isinstance(x, Env)]
    weights = [
        next(x.parameters(), None) for x in arguments if isinstance(x, nn.Module)
    ]
    return get_device(next((x.device for x in envs + weights if x is not None), None))
