"""Scoring an agent so that someone who has only its file can do so again."""

import ast
import inspect
from dataclasses import replace
from typing import Any

import torch

from rlbook import envs, transforms
from rlbook.actors import Actor
from rlbook.actors.actor import check_is_actor
from rlbook.collect.collector import MOST, Policy
from rlbook.collect.scoring import evaluate
from rlbook.core.card import Card
from rlbook.core.checks import as_count
from rlbook.core.device import Device
from rlbook.envs import Env
from rlbook.transforms import Transform, TransformedEnv

# A card is text from a file, so it can call nothing but these, and only with literals.
KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        envs.CartPole,
        envs.GridWorld,
        envs.GymEnv,
        envs.Pendulum,
        transforms.FrameStack,
        transforms.HideObservation,
        transforms.ScaleObservation,
        transforms.ScaleReward,
        transforms.SelectObservation,
        transforms.StepCounter,
    )
}


def record_score(env: Env, actor: Actor, episodes: int = 100, *, seed: int = 0) -> Card:
    """Score ``actor`` as :func:`evaluate` does, write that on its card, and return it.

    The card also gets the options that ``env`` was made with, and so does any file that
    you then save or export. The episodes are played twice: the second time in an env
    that is made from the card alone, to see whether that gives the same returns.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.envs import GymEnv
        >>> from rlbook.training import load_actor, save_actor
        >>> env = GymEnv("CartPole-v1", 8, max_episode_steps=50)
        >>> actor = make_actor(env)
        >>> record_score(env, actor).env
        "GymEnv('CartPole-v1', num_envs=8, max_episode_steps=50)"
        >>> save_actor(actor, "actor.pt")
        >>> theirs = load_actor("actor.pt")
        >>> score = evaluate(remake_env(theirs.card), theirs).mean().item()
        >>> score == theirs.card.score
        True
    """
    check_is_actor(actor)
    episodes = as_count("episodes", episodes, MOST)
    actor.card = scored(replace(actor.card, episodes=episodes, seed=seed), env, actor)
    return actor.card


def remake_env(card: Card, *, trusted: bool = False, device: Device = None) -> Env:
    """Make the env of a card's score, seeded so that it plays those episodes next.

    ``evaluate(remake_env(card), agent, card.episodes)`` then gives that score, on the
    same kind of device and with the same version of the simulator. It can make the
    library's envs and transforms, and Gymnasium's from an id. Import any package that
    registers that id first.

    Args:
        card: The ``card`` of an actor or of an exported policy.
        trusted: Whether you trust whoever made it. An id such as ``"package:Task-v0"``
            imports that package, so it needs this.
        device: Passed to :func:`rlbook.core.get_device`.
    """
    if not isinstance(card, Card):
        raise TypeError(f"Expected a card, such as actor.card; got {type(card)}.")
    if card.score is None:
        raise ValueError(
            "This card has no score, so it does not say how to make its env. Call "
            "record_score(env, actor) after training, and before saving or exporting."
        )
    if not card.can_remake:
        raise ValueError(
            f"The card alone cannot make {', '.join([card.env, *card.transforms])}. It "
            "needs code of its author's, was changed after it was made, or ignores its "
            "seed. Make it as they did, and call "
            f"evaluate(env, agent, {card.episodes}, seed={card.seed})."
        )
    return _make(card, trusted, device)


def scored(card: Card, env: Env, policy: Policy) -> Card:
    """Return a card with the score of its episodes in ``env``.

    :meta private:
    """
    returns = evaluate(env, policy, card.episodes, seed=card.seed)
    card = replace(
        card,
        env=_as_call(env.unwrapped),
        transforms=[_as_call(x) for x in getattr(env, "transforms", [])],
        score=returns.mean().item(),
        seed=int(card.seed),
    )
    try:
        again = _make(card, trusted=True, device=env.device)
    except ValueError:
        return replace(card, can_remake=False)
    is_same = torch.equal(evaluate(again, policy, card.episodes), returns)
    again.close()
    return replace(card, can_remake=is_same)


def _as_call(part: Env | Transform) -> str:
    """Return the call that makes one of ``KINDS``. Anything else gets its module."""
    kind = type(part)
    if kind not in KINDS.values():
        return f"{kind.__module__}.{part!r}"
    if isinstance(part, transforms.SelectObservation):
        return repr(part)
    if isinstance(part, Transform):
        options = {x: getattr(part, x) for x in inspect.signature(kind).parameters}
    elif isinstance(part, envs.TensorEnv):
        options = {"max_steps": part.max_steps} | part.made_with
    else:
        options = part.made_with
    plain = {k: x.tolist() if hasattr(x, "tolist") else x for k, x in options.items()}
    arguments = [f"{name}={value!r}" for name, value in plain.items()]
    if isinstance(part, Env):
        return f"{', '.join([repr(part)[:-1], *arguments])})"
    return f"{kind.__name__}({', '.join(arguments)})"


def _make(card: Card, trusted: bool, device: Device) -> Env:
    steps = [_call(text, trusted) for text in card.transforms]
    env: Env = _call(card.env, trusted, device=device)
    env.reseed(card.seed)
    return TransformedEnv(env, *steps) if steps else env


def _call(text: str, trusted: bool, **more: Any) -> Any:
    try:
        call: Any = ast.parse(text, mode="eval").body
        kind = KINDS[call.func.id]
        values = [ast.literal_eval(x) for x in call.args]
        options = {x.arg: ast.literal_eval(x.value) for x in call.keywords}
        if kind is envs.GymEnv:
            name = str.strip(values[0])  # Without an id, it was made by a function.
    except (SyntaxError, ValueError, TypeError, AttributeError, LookupError) as error:
        raise ValueError(f"A card cannot make {text}.") from error
    if kind is envs.GymEnv and ":" in name and not trusted:
        raise ValueError(
            f"Making {text} imports a package, which runs its code. If you trust "
            "whoever made the card, pass trusted=True."
        )
    return kind(*values, **options | more)
