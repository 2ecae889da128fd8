"""A trainer's settings: their ranges, defaults that are worked out, and near misses."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from typing import Annotated, Any

from rlbook.core.checks import as_count, as_fraction, as_non_negative, check_choice

Count = Annotated[int, as_count]  # 1 or more
Fraction = Annotated[float, as_fraction]  # from 0 to 1
NonNegative = Annotated[float, as_non_negative]
CHECKS: Any = {Count: as_count, Fraction: as_fraction, NonNegative: as_non_negative}
CHECKS[NonNegative | None] = lambda name, x: x and as_non_negative(name, x)

# What Stable-Baselines3, CleanRL, TorchRL, RLlib and TRL call our settings.
OTHER_NAMES = {
    "actor_every": "policy_delay policy_frequency",
    "alpha": "ent_coef",
    "batch_size": "n_steps num_steps frames_per_batch train_batch_size sequences",
    "capacity": "buffer_size replay_size",
    "clip": "clip_range clip_coef clip_epsilon clip_param epsilon",
    "clip_high": "epsilon_high",
    "conservatism": "cql_alpha alpha_weight",
    "critic": "make_critic",
    "critic_width": "net_arch",
    "critics": "n_critics num_qvalue_nets",
    "entropy_weight": "ent_coef entropy_coef entropy_coeff",
    "epochs": "n_epochs update_epochs num_epochs num_sgd_iter num_iterations",
    "explore_share": "exploration_fraction",
    "final_epsilon": "exploration_final_eps end_e eps_end",
    "gamma": "discount",
    "group": "num_generations",
    "learning_rate": "lr",
    "limit": "max_completion_length max_new_tokens",
    "lmbda": "gae_lambda lam lambda_",
    "max_grad_norm": "grad_clip",
    "minibatch_size": "num_minibatches sgd_minibatch_size",
    "n_step": "n_steps multi_step",
    "noise": "action_noise exploration_noise",
    "progress": "progress_bar verbose",
    "steps_per_update": "train_freq train_frequency gradient_steps utd_ratio",
    "target_noise": "target_policy_noise policy_noise",
    "tau": "polyak target_update_interval target_network_frequency",
    "total_steps": "total_timesteps total_frames",
    "value_weight": "vf_coef critic_coef critic_coeff vf_loss_coeff",
    "warmup_steps": "learning_starts init_random_frames",
}


@dataclass(frozen=True)
class Auto:
    """A default that is a function of the trainer's other arguments."""

    choose: Callable[[Any], Any]

    def __repr__(self) -> str:
        return "auto"


def auto(choose: Callable[[Any], Any]) -> Any:
    """Return an :class:`Auto`, which a type checker takes for a value of any type."""
    return Auto(choose)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword that a trainer lacks, and say which was meant."""
    for name in given:
        ours = [x for x in known if name in OTHER_NAMES.get(x, "").split()]
        if ours and name not in known:
            raise ValueError(
                f"Unknown setting {name!r}. Did you mean {ours[0]!r}? Its meaning may "
                "differ a little, so see the reference."
            )
        check_choice("setting", name, known)


def check_ranges(trainer: Any) -> None:
    """Refuse a setting outside its range, and make the others plain numbers."""
    for field in fields(trainer):
        value = getattr(trainer, field.name, None)
        if field.type in CHECKS and not isinstance(value, Auto):
            setattr(trainer, field.name, CHECKS[field.type](field.name, value))


def choose_defaults(trainer: Any) -> None:
    """Replace each :class:`Auto` by its value."""
    for field in fields(trainer):
        if isinstance(default := getattr(trainer, field.name, None), Auto):
            setattr(trainer, field.name, default.choose(trainer))
