"""A trainer's arguments: its class as a dataclass, and checks on what it is given."""

import inspect
import re
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import partial, wraps
from typing import Annotated, Any, ClassVar, dataclass_transform, get_origin

import numpy as np

from rlbook.core.checks import as_count, as_fraction, as_non_negative, check_choice

Count = Annotated[int, as_count]  # 1 or more
Fraction = Annotated[float, as_fraction]  # from 0 to 1
NonNegative = Annotated[float, as_non_negative]
CHECKS: Any = {Count: as_count, Fraction: as_fraction, NonNegative: as_non_negative}
CHECKS[NonNegative | None] = lambda name, x: x and as_non_negative(name, x)

# What Stable-Baselines3, CleanRL, TorchRL and RLlib call our settings.
OTHER_NAMES = {
    "actor_every": "policy_delay policy_frequency",
    "alpha": "ent_coef",
    "batch_size": "n_steps num_steps frames_per_batch train_batch_size",
    "capacity": "buffer_size replay_size",
    "clip": "clip_range clip_coef clip_epsilon clip_param",
    "conservatism": "cql_alpha alpha_weight",
    "critic_width": "net_arch",
    "critics": "n_critics num_qvalue_nets",
    "entropy_weight": "ent_coef entropy_coef entropy_coeff",
    "epochs": "n_epochs update_epochs num_epochs num_sgd_iter",
    "explore_share": "exploration_fraction",
    "final_epsilon": "exploration_final_eps end_e eps_end",
    "gamma": "discount",
    "learning_rate": "lr",
    "lmbda": "gae_lambda lam lambda_",
    "max_grad_norm": "grad_clip",
    "minibatch_size": "num_minibatches sgd_minibatch_size",
    "n_step": "n_steps multi_step",
    "noise": "action_noise exploration_noise",
    "progress": "progress_bar verbose",
    "steps_per_update": "train_freq train_frequency gradient_steps utd_ratio",
    "target_noise": "target_policy_noise policy_noise",
    "tau": "polyak target_update_interval target_network_frequency",
    "temperature": "alpha_init",
    "total_steps": "total_timesteps total_frames",
    "value_weight": "vf_coef critic_coef critic_coeff vf_loss_coeff",
    "warmup_steps": "learning_starts init_random_frames",
}


class Auto:
    """A setting's default that is worked out for each trainer, as a property is."""

    def __init__(self, choose: Callable[[Any], Any], shown: str) -> None:
        self.choose, self.shown = choose, shown

    def __get__(self, trainer: Any, kind: type) -> Any:
        return self if trainer is None else self.choose(trainer)

    def __repr__(self) -> str:
        return self.shown


def auto(choose: Callable[[Any], Any]) -> Any:
    """Return a default that is this function of the trainer."""
    return Auto(choose, "auto")


@dataclass_transform(eq_default=False)
class Declared:
    """Makes each subclass a dataclass, ``without`` some inherited fields."""

    __slots__ = ("run",)  # Outside __dict__, which the run holds, so there is no cycle.
    __checks__: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, without: str = "") -> None:
        _declare(cls, without.split())

    def __post_init__(self) -> None:
        """Run once the fields are set, as in any dataclass, before ``check``."""
        getattr(super(), "__post_init__", tuple)()  # A mixin's.

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(value, Auto):  # That is worked out when it is first read.
            check = self.__checks__.get(name)
            super().__setattr__(name, check(name, value) if check else value)

    def has_setting(self, name: str) -> bool:
        """Say whether the class has this numeric setting, or goes ``without`` it.

        :meta private:
        """
        return name in self.__checks__


def _declare(kind: Any, without: list[str]) -> None:
    """Make a class a dataclass, in which the fields with defaults are keyword-only.

    The dataclass's ``__init__`` becomes ``__fill__``, for the trainer's to call.
    """
    base = next(x for x in kind.__mro__[1:] if issubclass(x, Declared))
    mixins: list[Any] = [x for x in kind.__mro__[1:] if x not in base.__mro__]
    body, inherited = dict(vars(kind)), getattr(base, "__dataclass_fields__", {})
    # A new default for an inherited field counts, with or without its annotation.
    renewed = {name for x in [kind, *mixins] for name in vars(x)}
    hints = {name: x.type for name, x in inherited.items() if name in renewed}
    for mixin in (x for x in mixins if not issubclass(x, Declared) and is_dataclass(x)):
        for own in map(copy, (x for x in fields(mixin) if x.name not in body)):
            own.kw_only = not (own.default is MISSING is own.default_factory)
            hints[own.name] = own.type
            setattr(kind, own.name, own)
    hints |= {k: x for k, x in inspect.get_annotations(kind).items() if k[0] != "_"}
    for name, hint in hints.items():
        default = getattr(kind, name, MISSING)
        if (
            isinstance(default, Field)
            and not default.init
            and default.default is not MISSING
        ):
            default.default_factory = partial(deepcopy, default.default)
            default.default = MISSING
        if "ClassVar" in str(hint) or isinstance(default, Field):
            continue
        if default is MISSING:
            setattr(kind, name, field(kw_only=False))
        elif type(default).__hash__ is None or hasattr(default, "shape"):
            setattr(kind, name, field(default_factory=partial(deepcopy, default)))
    kind.__annotations__ = hints | dict.fromkeys(without, ClassVar)
    if "__init__" in body:
        del kind.__init__
    dataclass(kind, eq=False, repr=False, kw_only=True)
    for name in hints.keys() & body.keys():  # For a @dataclass that may yet follow.
        setattr(kind, name, vars(kind).get(name, body[name]))

    fill = kind.__fill__ = kind.__init__
    checks = {x.name: CHECKS[x.type] for x in fields(kind) if x.type in list(CHECKS)}
    checks = kind.__checks__ | checks
    kind.__checks__ = {name: x for name, x in checks.items() if name not in without}
    fill.__annotations__ = {x.name: _plain(x.type) for x in fields(kind)}

    @wraps(fill)
    def pass_on(self: Any, *arguments: Any, **keywords: Any) -> None:
        # A dataclass that is mixed in has only its own fields, so it is passed over.
        later = type(self).__mro__[type(self).__mro__.index(kind) + 1 :]
        found = (x for x in later if issubclass(x, Declared) or not is_dataclass(x))
        then = next(x for x in found if "__init__" in vars(x))
        vars(then)["__init__"](self, *arguments, **keywords)

    kind.__init__ = body.get("__init__", pass_on)
    _document(kind, body["__doc__"])


def bind(kind: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Return the arguments that were given, by name, or say which was meant."""
    signature = inspect.signature(partial(kind.__fill__, None))
    for name in keywords:
        ours = [
            x for x in signature.parameters if name in OTHER_NAMES.get(x, "").split()
        ]
        if ours and name not in signature.parameters:
            raise ValueError(
                f"Unknown setting {name!r}. Did you mean {ours[0]!r}? Its meaning may "
                f"differ a little, so see help({kind.__name__})."
            )
        check_choice("setting", name, signature.parameters)
    try:
        return signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise TypeError(f"{kind.__name__}: {error}") from None


def check_fixed(trainer: Any, saved: dict[str, Any]) -> None:
    """Refuse to change, on resuming, a setting that counts only at the start."""
    for name in saved.keys() & trainer.fixed_settings:
        if not np.array_equal(now := getattr(trainer, name), saved[name]):
            raise ValueError(
                f"The run started with {name}={saved[name]!r}, which cannot change to "
                f"{now!r} now. Leave it out, or start afresh from load_actor."
            )


def _document(kind: Any, text: str | None) -> None:
    """List in a class's docstring its own and its inherited settings, with defaults."""
    pattern = r"\n\nKeyword Args:\n((?:    .*\n)*    .*)|(?=\n\nExample:)|\Z"
    start, section, end = re.split(pattern, inspect.cleandoc(text or ""), maxsplit=1)
    own = dict(re.findall(r"(?ms)^    (\w+): (.*?)(?=\n    \w|\Z)", section or ""))
    meanings = getattr(kind, "__meanings__", {}) | own
    kind.__meanings__ = (
        meanings if hasattr(kind, "__meanings__") else {}
    )  # Not the root's.
    rows = [
        f"\n    {x.name} ({_name(x.type)} = {x.default!r}): {meanings[x.name]}"
        for x in fields(kind)
        if x.name in meanings and x.default is not MISSING
    ]
    kind.__doc__ = text and "".join(
        [start, "\n\nKeyword Args:" * bool(rows), *rows, end]
    )


def _plain(hint: Any) -> Any:
    if hint == NonNegative | None:
        return float | None
    return hint.__origin__ if get_origin(hint) is Annotated else hint


def _name(hint: Any) -> str:
    return re.sub(r"(\w+\.)+", "", inspect.formatannotation(_plain(hint)))
