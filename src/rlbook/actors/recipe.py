"""How an actor was made, as plain values from which it can be made again."""

from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

from torch import nn
from torch.distributions import Normal

from rlbook.actors.actor import FACTS, Actor
from rlbook.actors.build import make_actor
from rlbook.actors.distributions import TanhNormal
from rlbook.actors.heads import Head, is_bounded
from rlbook.actors.networks import (
    Encoder,
    NormReLU,
    Outputs,
    activation,
    image_plan,
)
from rlbook.actors.normalize import Normalizer, Reading
from rlbook.core.device import CPU, Device
from rlbook.core.layout import from_plain, to_plain
from rlbook.core.random import seeded
from rlbook.core.spaces import describe, leaves
from rlbook.envs import Spaces


def pack_actor(actor: Actor) -> dict[str, Any]:
    """Return what a checkpoint holds of an actor, besides its weights."""
    spaces = describe(actor.observation_space, actor.action_space)
    facts = {name: getattr(actor, name) for name in FACTS}
    card = asdict(actor.card)
    return {"spaces": spaces, "recipe": recipe_of(actor), "facts": facts, "card": card}


def fit_actor(actor: Actor, contents: dict[str, Any]) -> None:
    """Make ``actor`` ready for a checkpoint's weights, or refuse and change nothing."""
    saved = contents.get("spaces", {})
    spaces = describe(actor.observation_space, actor.action_space)
    if list(saved.items()) != list(spaces.items()):  # The weights go by position.
        raise ValueError(
            f"The checkpoint is for another network: one for {saved}, where this actor "
            f"is for {spaces}. Use the same env and transforms, with the entries of "
            "each Dict in the same order."
        )
    # Only the default encoder's weights can change, and the reader's may not copy.
    own = [x for x in (actor.encoder, actor.network) if not isinstance(x, Encoder)]
    trial = deepcopy(actor, {id(x): x for x in own})
    check_weights(conform(trial, contents["recipe"]), contents["actor"])
    conform(actor, contents["recipe"])
    for name in FACTS:
        setattr(actor, name, contents["facts"][name])


def check_weights(module: nn.Module, weights: dict[str, Any]) -> None:
    """Refuse weights of which any does not fit, before some of them are loaded."""
    saved, wanted = (
        {name: list(getattr(tensor, "shape", ())) for name, tensor in side.items()}
        for side in (weights, module.state_dict())
    )
    for name in saved | wanted:
        if saved.get(name) != wanted.get(name):
            raise ValueError(
                f"The checkpoint is for another network: {name} is "
                f"{saved.get(name, 'absent')} there and {wanted.get(name, 'absent')} "
                "here. Make the actor with the same head, width, encoder and memory."
            )


def recipe_of(actor: Actor) -> dict[str, Any]:
    """Describe an actor. ``own`` lists any parts that ``make_actor`` would not make."""
    memory: Any = actor.memory
    spaces = actor.observation_space, actor.action_space
    recipe: dict[str, Any] = {
        "spaces": [to_plain(space, whole=True) for space in spaces],
        "reading": asdict(actor.reading),
        "layer_norm": _has(actor.encoder, NormReLU),
        "clips": any(h.has_constant and h.family is Normal for h in actor.heads),
        "head": actor.head,
        "memory": memory and ("gru" if memory.size == memory.state_size else "lstm"),
        "normalize": actor.normalizer.enabled,
    }
    parts = {"encoder": Encoder, "network": Outputs}
    own = [
        name for name, kind in parts.items() if type(getattr(actor, name)) is not kind
    ]
    recipe["own"] = {name: repr(getattr(actor, name)) for name in own}
    if not own:
        encoder = actor.get_submodule("encoder")
        recipe |= {"width": encoder.width, "depth": encoder.depth}
        recipe["state_scale"] = any(".spread" in x for x in actor.network.state_dict())
        # Layers may have been swapped since, which only a comparison can show.
        if (layers := _layers(actor)) != _layers(from_recipe(recipe, CPU)):
            recipe["own"] = {"actor": layers}
    return recipe


def from_recipe(recipe: dict[str, Any], device: Device) -> Actor:
    """Make an untrained actor like the one that was described."""
    names = "head", "memory", "width", "depth", "layer_norm", "state_scale", "normalize"
    options = {name: recipe[name] for name in names}
    reading = recipe["reading"]  # Where it names no axis, conform puts this one right.
    options |= {
        "channels": reading["channels"] or "last",
        "one_hot": reading["one_hot"],
    }
    spaces = Spaces(*map(from_plain, recipe["spaces"]), device=device)
    return conform(make_actor(spaces, seed=0, **options), recipe)


def conform(actor: Actor, recipe: dict[str, Any]) -> Actor:
    """Undo, in place, the choices that were made for ``actor`` and not for a saved one.

    Those are how images and sets are read, whether layers are normalised, and whether a
    Box with a constant entry is clipped rather than squashed. Where they make no
    difference, nothing is touched, so an optimiser keeps hold of the weights.
    """
    space, device, encoder = actor.observation_space, actor.device, actor.encoder
    reading = replace(Reading(**recipe["reading"]), one_hot=actor.reading.one_hot)
    with seeded(0, CPU), CPU:
        if _plan(actor, reading) != _plan(actor, actor.reading):
            actor.normalizer = Normalizer(space, actor.normalizer.enabled, reading)
            if isinstance(encoder, Encoder):
                _take_layers(
                    encoder, Encoder(space, encoder.width, encoder.depth, reading)
                )
        actor.reading = reading
        if isinstance(encoder, Encoder):
            for index, layer in enumerate(encoder.dense):
                if type(layer) is (nn.ReLU if recipe["layer_norm"] else NormReLU):
                    encoder.dense[index] = activation(
                        encoder.width, recipe["layer_norm"]
                    )
        is_default = (
            isinstance(actor.network, Outputs) and actor.head == "probabilistic"
        )
        for index, head in enumerate(actor.heads):
            if is_default and head.has_constant and is_bounded(head.leaf):
                family = Normal if recipe["clips"] else TanhNormal
                actor.heads[index] = Head(head.key, head.leaf, family)
    return actor.to(device).eval()


def _plan(actor: Actor, reading: Reading) -> list[Any]:
    found = leaves(actor.observation_space).values()
    return [reading.by_item, *(image_plan(leaf, reading) for leaf in found)]


def _take_layers(encoder: Encoder, new: Encoder) -> None:
    """Take the layers of ``new``, but keep each weight that has a place among them."""
    old = dict(encoder.named_parameters())
    for name, weight in list(new.named_parameters()):
        if name in old:
            old[name].data, old[name].grad = weight.data, None
            path, _, last = name.rpartition(".")
            setattr(new.get_submodule(path), last, old[name])
    encoder.parts, encoder.dense = new.parts, new.dense


def _has(module: nn.Module | None, kind: type) -> bool:
    return module is not None and any(type(x) is kind for x in module.modules())


def _layers(actor: Actor) -> str:
    return nn.Module.__repr__(actor)
