"""The probabilistic actor."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import torch
from gymnasium.spaces import Box
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import TensorDictModuleBase
from torch import Tensor, nn

from rlbook.actors.heads import Family, Head, JointDistribution, raw_key
from rlbook.actors.memory import Memory
from rlbook.actors.networks import Encoder, Outputs
from rlbook.actors.normalize import Normalizer, Reading
from rlbook.core.arrays import batch_of_one, first_row
from rlbook.core.card import Card
from rlbook.core.checks import check_choice
from rlbook.core.device import CPU
from rlbook.core.digest import digest
from rlbook.core.masks import as_mask, check_some_legal, has_observed_mask
from rlbook.core.random import seeded
from rlbook.core.spaces import (
    Key,
    Leaf,
    Nested,
    describe,
    entries,
    flatten,
    from_gym,
    leaves,
    map_leaves,
    to_gym,
    zeros,
)
from rlbook.envs import Env
from rlbook.envs.gym_masks import masks_from_gym

FACTS = "is_trained", "needs_mask", "transforms"  # Of its training.
NUMBERS_AT_ONCE = 2**21  # More inputs than these would not stay in a CPU's cache.


class Actor(TensorDictModuleBase):
    """A policy: normalise, encode, remember, then one distribution for each action.

    :func:`make_actor` builds one from an env's spaces. Build one yourself to choose
    the network and the distributions. It stays in ``eval()`` mode even if you call
    ``train()``, since dropout or batch statistics would change a stored action's
    probability.

    Args:
        env: Gives the spaces and the device.
        network: Maps a batch of features to ``{name: {parameter: tensor}}``. Without
            an encoder, the features are the normalised observation.
        distributions: Maps each name to the class that takes those parameters. Names
            are the keys of a Dict action, tuples of keys where it is nested, or just
            ``"action"``. The actor applies a Box's bounds, and masks the ``logits``.
        encoder: Maps a batch of normalised observations to ``[batch, features]``.
        memory: A recurrent layer between the encoder and the network.
        normalize: Whether to standardise Box observations, as in :func:`make_actor`.
        channels: Which axis of an image holds its channels, as in :func:`make_actor`.
        one_hot: If false, discrete observations arrive as indices.

    Attributes:
        normalizer: Holds those statistics. If you write your own training loop, call
            ``actor.normalizer.update(data["observation"])`` after each update.
        out_keys: The keys that a call writes.
        head: Which of :func:`make_actor`'s kinds it is.
        is_trained: Whether a trainer has updated it. A learner from replay fine-tunes
            such an actor. If a loop of your own has trained it, set this yourself.
        needs_mask: Whether it has learned with action masks, and so knows nothing of
            which actions are legal.
        transforms: The essential transforms of the env that a trainer had it in. An env
            without them is refused, unless you set this to ``None``. A file and a
            ``state_dict`` carry these three facts.

    Example:
        >>> from rlbook.actors import Categorical
        >>> from rlbook.envs import CartPole
        >>> class Network(nn.Linear):
        ...     def forward(self, observation):
        ...         return {"action": {"logits": super().forward(observation)}}
        >>> Actor(CartPole(), Network(4, 2), {"action": Categorical}).out_keys
        ['action', 'log_prob']
    """

    head = "probabilistic"
    is_trained = needs_mask = False
    transforms: list[str] | None = None
    _card = Card()
    _scored_weights = ""  # A digest of those that earned the card's score.

    def __init__(
        self,
        env: Env,
        network: nn.Module,
        distributions: Mapping[Any, Family],
        *,
        encoder: nn.Module | None = None,
        memory: Memory | None = None,
        normalize: bool = True,
        channels: str | None = None,
        one_hot: bool = True,
    ) -> None:
        super().__init__()
        check_choice("channels", channels, [None, "first", "last"])
        is_own = not isinstance(encoder, Encoder)
        self.reading = Reading(channels, bool(one_hot), by_item=is_own)
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        with env.device:
            self.normalizer = Normalizer(env.observation_space, normalize, self.reading)
        self.encoder, self.memory, self.network = encoder, memory, network

        self._rows_at_once = 1 + NUMBERS_AT_ONCE // max(
            1, entries(self.observation_space)
        )
        self._names = [key or ("action",) for key in leaves(self.action_space)]
        families = _by_name(distributions, "the map of distributions", self._names)
        actions = leaves(env.action_space, ("action",))
        self.heads: Any = nn.ModuleList(
            Head(key, leaf, families[key[1:] or key][()])
            for key, leaf in actions.items()
        )
        keys = {k if k[1:] else "action": leaf for k, leaf in actions.items()}
        boxes = [key for key, leaf in keys.items() if isinstance(leaf, Box)]
        self.in_keys = ["observation"]
        self.out_keys = [*keys, *map(raw_key, boxes), "log_prob"]
        if memory is not None:
            self.out_keys += ["memory", ("next", "memory")]
        self.to(env.device).eval()
        self._check_outputs(env.device)
        self.register_state_dict_post_hook(_write_facts)
        self.register_load_state_dict_pre_hook(_read_facts)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(
            name, value.eval() if isinstance(value, nn.Module) else value
        )

    def train(self, mode: bool = True) -> Self:
        """Stay in ``eval()`` mode, whatever ``mode`` is."""
        return super().train(False)

    def forward(self, data: TensorDict, *, greedy: bool = False) -> TensorDict:
        """Write a sampled or greedy action and its ``log_prob`` into ``data``."""
        if not isinstance(data, TensorDictBase):
            raise TypeError(
                f"An actor takes a TensorDict, as from env.reset(); got "
                f"{type(data).__name__}. For one observation of a Gymnasium env, call "
                "actor.act(observation)."
            )
        features, state = self._trunk(data)
        if state is not None:
            before = data.get("memory", torch.zeros_like(state))
            if "is_init" in data:
                before = before.masked_fill(data["is_init"].unsqueeze(-1), 0.0)
            data.set("memory", before)
            data.set(("next", "memory"), state)
        joint = self.distribution(data, features)
        if "action_mask" in data and not torch.compiler.is_compiling():
            mask = as_mask(self.action_space, data["action_mask"], data.ndim)
            for key, legal in flatten(mask, ("action",)).items():
                check_some_legal(legal, key)
        return joint.choose(lambda head: head.mode if greedy else head.sample(), data)

    @torch.no_grad()
    def act(
        self,
        observation: Any,
        is_init: bool | None = None,
        action_mask: Any = None,
        *,
        greedy: bool = True,
    ) -> Any:
        """Return one action for one observation, as in a plain Gymnasium loop.

        It applies no transforms. An exported policy has the same method, and does.

        Args:
            observation: What a ``gymnasium.Env`` gave.
            is_init: Whether it starts an episode. An actor with memory needs to know.
            action_mask: The legal actions, if they are not in the observation.
            greedy: Whether to take the best action, or sample.
        """
        if self.memory is not None and is_init is None:
            raise ValueError("This actor has memory. Pass is_init=True or False.")
        space, device = self.observation_space, self.device
        shown = from_gym(space, batch_of_one(space, observation), device)
        starts = torch.tensor([bool(is_init)], device=device)
        data = TensorDict({"observation": shown, "is_init": starts}, [1])
        if action_mask is not None:
            mask = masks_from_gym([action_mask], device)
            data["action_mask"] = as_mask(self.action_space, mask)
        elif has_observed_mask(space):
            data["action_mask"] = as_mask(self.action_space, shown["action_mask"])
        elif self.needs_mask:
            raise ValueError(
                "This actor learned with action masks, so without one it would take "
                'illegal actions. Pass action_mask=, such as info["action_mask"].'
            )
        if (memory := getattr(self, "_remembered", None)) is not None:
            data["memory"] = memory.to(device)
        self._remembered = self(data, greedy=greedy).get(("next", "memory"), None)
        return first_row(to_gym(self.action_space, data["action"]))

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.buffers()).device

    def log_prob(self, data: TensorDict) -> Tensor:
        """Return log π of ``data["action"]`` under the current weights."""
        return self.distribution(data).log_prob(data)

    def action_values(self, data: TensorDict, inputs: Nested | None = None) -> Tensor:
        """Return a ``"q"`` head's value of every action, legal or not."""
        (parameters,) = self.network(self.features(data, inputs)).values()
        return with_batch(parameters["logits"], data)

    def distribution(
        self, data: TensorDict, features: Nested | None = None
    ) -> JointDistribution:
        """Return the distribution over actions. Pass ``features`` if you have them."""
        outputs = self.network(self.features(data) if features is None else features)
        if not isinstance(self.network, Outputs):  # Ours need no sorting.
            found = _by_name(outputs, "the network's output", self._names).items()
            outputs = {name: {k[0]: x for k, x in own.items()} for name, own in found}
        masks = {}
        if "action_mask" in data:
            mask = data["action_mask"]
            if not torch.compiler.is_dynamo_compiling():  # An env's need no tidying.
                mask = as_mask(self.action_space, mask, data.ndim)
            masks = flatten(mask, ("action",))
        heads = {}
        for head in self.heads:
            given = outputs[head.key[1:] or head.key].items()
            own = {name: with_batch(value, data) for name, value in given}
            try:
                heads[head.key] = head(own, masks.get(head.key))
            except TypeError as error:
                raise ValueError(
                    f"The parameters of {head.name}, {list(own)}, do not fit its "
                    f"distribution: {error}"
                ) from error
        return JointDistribution.from_distributions(data, heads)

    def features(self, data: TensorDict, inputs: Nested | None = None) -> Nested:
        """Return what the network is given, with the batch flattened to one axis.

        With memory, data of shape ``[envs, steps]`` is read as sequences that start
        from their first stored ``memory``. In other shapes, each step uses its own.
        Pass :meth:`inputs` if you have them.
        """
        return self._trunk(data, inputs, with_state=False)[0]

    def inputs(self, data: TensorDict) -> Nested:
        """Return the normalised observation, with the batch flattened to one axis."""
        dims = data.ndim

        def rows(leaf: Leaf, value: Tensor) -> Tensor:
            if value.shape[dims:] != leaf.shape:
                raise ValueError(
                    f"The actor was made for observations from {leaf}, but got shape "
                    f"{list(value.shape[dims:])}. Use the same transforms."
                )
            return value if dims == 1 else value.reshape(-1, *leaf.shape)

        return self.normalizer(
            map_leaves(rows, self.observation_space, data["observation"])
        )

    def critic_inputs(self, data: TensorDict) -> Nested:
        """Return what a critic reads: :meth:`inputs`, or with memory, the features."""
        return self.inputs(data) if self.memory is None else self.features(data)

    def read(self, data: TensorDict) -> tuple[JointDistribution, Nested]:
        """Return :meth:`distribution` and :meth:`critic_inputs`, from one pass."""
        features = self.features(data, inputs := self.inputs(data))
        shared = inputs if self.memory is None else features
        return self.distribution(data, features), shared

    def unroll(self, data: TensorDict) -> TensorDict:
        """Return sequences, ``[rows, steps]``, with the memory of the current weights.

        Gradients flow through their ``memory`` and ``next.memory``, so any of the steps
        can then be used by itself. An actor with no memory returns them as they are.
        """
        if self.memory is None:
            return data
        after: Any = self._trunk(data)[1]
        first = data["memory"][:, :1] if "memory" in data else 0 * after[:, :1].detach()
        data = data.copy().set("memory", torch.cat([first, after[:, :-1]], dim=1))
        return data.set(("next", "memory"), after)

    @property
    def card(self) -> Card:
        """Where it came from, as a :class:`~rlbook.collect.Card`."""
        card = self._card
        if card.score is None or self._scored_weights == digest(self.state_dict()):
            return card
        return replace(card, score=None, episodes=0, seed=0, can_remake=False)

    @card.setter
    def card(self, card: Card) -> None:
        self._card = card
        if card.score is not None:
            self._scored_weights = digest(self.state_dict())

    def check_fits(self, env: Env) -> None:
        """Refuse an env whose spaces, transforms or device are not this actor's."""
        mine = describe(self.observation_space, self.action_space)
        theirs = describe(env.observation_space, env.action_space)
        if mine != theirs:
            raise ValueError(
                f"The actor was made for {mine}, but {env} has {theirs}. Give the env "
                "the transforms that the actor was made with."
            )
        present = env.essential_transforms if self.transforms else []
        if lacking := [x for x in self.transforms or () if x not in present]:
            raise ValueError(
                f"The actor was trained under {', '.join(lacking)}, which {env} lacks. "
                "Give it the same transforms. If you mean the actor to do without, set "
                "actor.transforms = None."
            )
        if self.device != env.device:
            raise ValueError(
                f"The actor is on {self.device} and the env on {env.device}. Call "
                "actor.to(env.device)."
            )

    def _trunk(
        self, data: TensorDict, inputs: Nested = None, with_state: bool = True
    ) -> tuple[Nested, Tensor | None]:
        """Return the features, and the memory after each step."""
        features = self._encoded(data, inputs)
        if self.memory is None:
            return features, None
        size = self.memory.state_size
        state = data.get("memory", None)
        if state is None:
            state = features.new_zeros(*data.shape, size)
        is_init = data.get("is_init", None)
        if is_init is None:
            is_init = features.new_zeros(data.shape, dtype=torch.bool)
        if data.ndim == 2:
            sequences = with_batch(features, data), state[:, 0], is_init
            if not with_state:
                return self.memory.outputs(*sequences).flatten(0, 1), None
            state = self.memory(*sequences)
        else:
            state = self.memory.step(
                features, state.reshape(-1, size), is_init.flatten()
            )
        state = state.reshape(-1, size)
        return state[:, : self.memory.size], with_batch(state, data)

    def _encoded(self, data: TensorDict, inputs: Nested) -> Nested:
        """Return the encoder's output. On a CPU, a huge batch goes in pieces."""
        if inputs is None and not torch.compiler.is_compiling():
            rows = self._rows_at_once
            is_ours = data.numel() > rows and isinstance(self.encoder, Encoder)
            if is_ours and self.device == CPU:
                pieces = data.select("observation").reshape(-1).split(rows)
                return torch.cat([self._encoded(piece, None) for piece in pieces])
        inputs = self.inputs(data) if inputs is None else inputs
        return inputs if self.encoder is None else self.encoder(inputs)

    @property
    def has_large_image(self) -> bool:
        """Whether its default encoder convolves an image of 64 by 64 pixels or more.

        :meta private:
        """
        parts = self.encoder.parts if isinstance(self.encoder, Encoder) else ()
        return any(getattr(part, "kind", "") == "large" for part in parts)

    @property
    def last_layer(self) -> Any:
        """Where a ``"q"`` head keeps ``epsilon``, and a deterministic one ``noise``."""
        return self.network.get_submodule("parts.0")

    @torch.no_grad()
    def _check_outputs(self, device: torch.device) -> None:
        """Act once, so that a network that does not fit the space fails at once."""
        observation = zeros(self.observation_space, 3, device)
        with seeded(0, device):
            joint = self.distribution(TensorDict({"observation": observation}, [3]))
            for head, chosen in zip(self.heads, joint.dists.values(), strict=True):
                shape = getattr(chosen, "base", chosen).sample().shape
                logits: Any = getattr(chosen, "logits", None)
                has_options = logits is not None and logits.ndim > len(shape)
                if has_options and logits.shape[1:] != head.exists.shape:
                    shape = logits.shape
                if shape != (3, *head.leaf.shape):
                    raise ValueError(
                        f"The parameters of {head.name} have shape {list(shape[1:])} "
                        f"for each env, which does not fit {head.leaf}."
                    )


def check_is_actor(actor: object) -> None:
    """Refuse anything else."""
    if not isinstance(actor, Actor):
        raise TypeError(
            f"Expected an Actor, from make_actor; got {type(actor).__name__}. Check "
            "the order of the arguments. From a run, pass run.actor."
        )


def check_head(algorithm: str, actor: Actor, *heads: str) -> None:
    """Refuse an actor of a kind that the algorithm cannot train."""
    check_is_actor(actor)
    if actor.head not in heads:
        raise ValueError(
            f"{algorithm} cannot train a {actor.head!r} head. Make the actor with "
            f"make_actor(env, head={heads[0]!r})."
        )


def _write_facts(
    actor: Actor, weights: Any, prefix: str, notes: dict[str, Any]
) -> None:
    notes.update({name: getattr(actor, name) for name in FACTS})


def _read_facts(actor: Actor, weights: Any, prefix: str, notes: Any, *_: Any) -> None:
    for name in notes.keys() & FACTS:
        setattr(actor, name, notes[name])


def with_batch(rows: Tensor, data: TensorDict) -> Tensor:
    """Give a tensor whose batch is flattened the batch shape of ``data``."""
    return rows if data.ndim == 1 else rows.reshape((*data.shape, *rows.shape[1:]))


def _by_name(given: Any, what: str, names: list[Key]) -> dict[Key, dict[Key, Any]]:
    """Sort the leaves of a nested mapping by action name, refusing any mismatch."""
    if not isinstance(given, Mapping):
        raise TypeError(f"Expected {what} to be a dict with the keys {_dotted(names)}.")
    found: dict[Key, dict[Key, Any]] = {}
    for path, value in flatten(given).items():
        key = tuple(
            str(p)
            for step in path
            for p in (step if isinstance(step, tuple) else [step])
        )
        name = next((name for name in names if key[: len(name)] == name), None)
        if name is None:
            depth = max(map(len, names))
            check_choice(f"action in {what},", ".".join(key[:depth]), _dotted(names))
            raise ValueError(f"In {what}, write a nested name as a tuple of keys.")
        found.setdefault(name, {})[key[len(name) :]] = value
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"The actions {_dotted(missing)} are missing from {what}.")
    return found


def _dotted(names: list[Key]) -> list[str]:
    return [".".join(name) for name in names]
