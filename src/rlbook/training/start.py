"""Starting a run, afresh or from a checkpoint."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from rlbook.actors import Actor, TanhNormal
from rlbook.actors.actor import check_is_actor
from rlbook.core.files import PathLike
from rlbook.core.random import draw_seed
from rlbook.core.team import ALONE, Team
from rlbook.training import checkpoint
from rlbook.training.options import Options
from rlbook.training.run import Run

# Makes the critic and the extras, given the actor, the settings and the seed.
Build = Callable[[Actor, Any, int], tuple[nn.Module, nn.Module]]


def check_actor(
    algorithm: str,
    actor: Actor,
    heads: list[str],
    needs: str = "",
    memory: bool = False,
) -> None:
    """Refuse an actor whose head, memory or action the algorithm cannot train."""
    check_is_actor(actor)
    if actor.head not in heads:
        raise ValueError(
            f"{algorithm} cannot train a {actor.head!r} head. Make the actor with "
            f"make_actor(env, head={heads[0]!r})."
        )
    if actor.memory is not None and not memory:
        raise ValueError(
            f"{algorithm} does not support memory. Use FrameStack, or train_ppo."
        )
    space, is_squashed = actor.action_space, actor.heads[0].family is TanhNormal
    fits = {
        "Box": isinstance(space, Box)
        and (is_squashed or actor.head == "deterministic"),
        "Discrete": isinstance(space, Discrete),
    }
    if needs and not any(fits[kind] for kind in needs.split(" or ")):
        raise ValueError(
            f"{algorithm} needs an action that is one {needs}; got {space}. A Box "
            "must be bounded. A Discrete suits head='q', and PPO takes any action."
        )


def start(
    algorithm: str,
    actor: Actor,
    build: Build,
    kind: Any,
    given: dict[str, Any],
    generator: torch.Generator = torch.default_generator,
    team: Team = ALONE,
    defaults: dict[str, Any] | None = None,
) -> tuple[Run, Options]:
    """Return the run that a trainer's keyword arguments ask for, and its options.

    In a team, rank 0's seed, settings, weights and checkpoint hold for all.
    """
    options, settings = Options.split(given, kind)
    saved, seed = None, options.seed
    if team.rank == 0 and (source := options.to_resume()) is not None:
        saved = _read(source, algorithm)
        defaults = saved["run"]["settings"]
        seed = saved["run"]["seed"] if seed is None else seed
    settings = (defaults or {}) | settings
    seed = draw_seed(generator) if seed is None else int(seed)
    seed, settings = team.from_first((seed, settings))

    chosen = kind(**settings)
    critic, extras = build(actor, chosen, seed)
    extras.to(next(actor.buffers()).device)
    weights = [*actor.parameters(), *critic.parameters()]
    weights += [weight for weight in extras.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, eps=1e-5, fused=True)
    run = Run(actor, critic, optimizer, chosen, seed, algorithm, extras)
    if saved is not None:
        run._unpack(saved)
    if team.size > 1:
        run._team, run._episodes = team, None
        run._unpack(team.from_first(run._pack()))
    return run, options


def _read(resume: Run | PathLike, algorithm: str) -> dict[str, Any]:
    is_run = isinstance(resume, Run)
    contents = resume._pack() if is_run else checkpoint.FORMAT.read(resume)  # type: ignore
    if "run" not in contents:
        raise ValueError(
            f"{resume} holds only an actor, so there is no run to resume. Load it with "
            "load_actor and train afresh, or save with run.save."
        )
    if (found := contents["run"]["algorithm"]) != algorithm:
        raise ValueError(
            f"{resume} is a run of {found}, which {algorithm} cannot resume."
        )
    return contents
