"""From a network's outputs to one distribution that respects bounds and masks."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from tensordict.nn import CompositeDistribution
from torch import Tensor, nn
from torch.distributions import Distribution

from rlbook.actors.distributions import ILLEGAL, Bounded, PartlyConstant, TanhNormal
from rlbook.core.device import CPU
from rlbook.core.masks import options
from rlbook.core.spaces import Key, Leaf, Nested, bounds, counts

Family = Callable[..., Distribution]  # A distribution's class, or a function like one.
MOST_OPTIONS = 32  # Of one entry, that a critic judges for each row.
NEARLY = 0.98  # Of the most entropy. A squashed Normal falls just short of uniform.


def is_bounded(box: Box) -> bool:
    """Say whether every entry has two finite bounds."""
    low, high = bounds(box, CPU)
    return bool((high - low).isfinite().all())


class Head(nn.Module):
    """Makes the distribution of one leaf of the action space."""

    low: Tensor
    high: Tensor
    exists: Tensor
    has_constant = False  # Whether some entry of a Box has equal bounds.

    def __init__(self, key: Key, leaf: Leaf, family: Family) -> None:
        super().__init__()
        self.key, self.leaf, self.family = key, leaf, family
        self.name = ".".join(key)
        if family is TanhNormal and not (isinstance(leaf, Box) and is_bounded(leaf)):
            raise ValueError(
                f"TanhNormal needs a Box with finite bounds, but {self.name} is {leaf}."
            )
        if isinstance(leaf, Box):
            for name, bound in zip(("low", "high"), bounds(leaf, CPU), strict=True):
                self.register_buffer(name, bound, persistent=False)
            self.has_constant = bool((self.low >= self.high).any())
        else:
            self.register_buffer("exists", options(leaf, CPU), persistent=False)
            self.is_padded = not self.exists.all()
        # PyTorch's own checks are slow, and they cannot be exported.
        can_skip = "validate_args" in inspect.signature(family).parameters
        self.extra = {"validate_args": False} if can_skip else {}

    def forward(
        self, parameters: Mapping[str, Tensor], mask: Tensor | None
    ) -> Distribution:
        if self.family is TanhNormal:
            kind = PartlyConstant if self.has_constant else TanhNormal
            return kind(**parameters, low=self.low, high=self.high)
        if isinstance(self.leaf, Box):
            base = self.family(**parameters, **self.extra)
            if isinstance(base, Bounded):
                return base
            return Bounded(base, self.low, self.high)
        if self.is_padded:
            mask = self.exists if mask is None else mask & self.exists
        if mask is not None:
            parameters = {**parameters, "logits": self._masked(parameters, mask)}
        return self.family(**parameters, **self.extra)

    def _masked(self, parameters: Mapping[str, Tensor], mask: Tensor) -> Tensor:
        logits = parameters.get("logits")
        if logits is None or logits.shape[-self.exists.ndim :] != self.exists.shape:
            raise ValueError(
                f"To rule out options of {self.name}, the network must give it logits "
                f"of shape {list(self.exists.shape)} for each env, for a Categorical."
            )
        return torch.where(mask, logits, ILLEGAL)

    @property
    def most_entropy(self) -> float:
        """That of uniform play, with a Box scaled to lie from -1 to 1."""
        if isinstance(self.leaf, Box):
            return math.log(2) * np.sum(self.leaf.high > self.leaf.low)
        return np.log(counts(self.leaf)).sum()

    def extra_repr(self) -> str:
        return f"{self.name}: {getattr(self.family, '__name__', self.family)}"


class JointDistribution(CompositeDistribution):
    """Independent heads, one for each part of an action. An actor makes it.

    ``joint["action"]``, or ``joint["action", "amount"]`` for a part of a Dict, is that
    head's own distribution. Samples are TensorDicts with the same keys. The draws
    behind bounded actions are kept under ``raw_action``.
    """

    def sample(self, shape: Any = ()) -> TensorDict:
        """Draw an action."""
        return self._drawn(lambda head: head.sample(shape), shape)

    def rsample(self, shape: Any = ()) -> TensorDict:
        """Draw an action through which gradients flow. Every head must allow it."""
        return self._drawn(lambda head: head.rsample(shape), shape)

    @property
    def mode(self) -> TensorDict:
        """The greedy action."""
        return self._drawn(lambda head: head.mode, ())

    def choose(self, pick: Callable[[Any], Tensor], data: TensorDict) -> TensorDict:
        """Write what ``pick`` takes from each head, and its log π, into ``data``.

        :meta private:
        """
        shares = []
        for key, head in self.dists.items():
            if isinstance(head, Bounded):
                data.set(raw_key(key), raw := pick(head.base)).set(
                    key, head.squash(raw)
                )
                shares.append(_sum_entries(head.raw_log_prob(raw), data.ndim))
            else:
                data.set(key, action := pick(head))
                shares.append(_sum_entries(head.log_prob(action), data.ndim))
        return data.set("log_prob", reduce(torch.add, shares))

    def log_prob(self, sample: TensorDict) -> Tensor:
        """Return the log-probability of ``sample["action"]``, in the batch's shape."""
        return reduce(torch.add, self.log_probs(sample).values())

    def entropy(self) -> Tensor:
        """Return the entropy of the whole action, in the batch's shape."""
        return reduce(torch.add, self.entropies().values())

    def log_probs(self, sample: TensorDict) -> dict[Any, Tensor]:
        """Return each head's share of :meth:`log_prob`, under the head's key."""
        shares = {}
        for key, head in self.dists.items():
            if isinstance(head, Bounded):
                entries = head.log_prob(sample[key], sample.get(raw_key(key), None))
            else:
                entries = head.log_prob(sample[key])
            shares[key] = _sum_entries(entries, sample.ndim)
        return shares

    def entropies(self) -> dict[Any, Tensor]:
        """Return each head's share of :meth:`entropy`, under the head's key."""
        dims = len(self.batch_shape)
        return {key: _sum_entries(d.entropy(), dims) for key, d in self.dists.items()}

    def cloning_log_prob(self, data: TensorDict) -> Tensor:
        """Return :meth:`log_prob`, with bounded actions moved just off their bounds.

        Near a bound, tanh's inverse is so large that it would outweigh all other data.
        """
        data = data.select("action").copy()
        for key, head in self.dists.items():
            if isinstance(head, TanhNormal):
                data[key] = head.inside(data[key])
        return self.log_prob(data)

    def rsample_with_entropy(self) -> tuple[Nested, Tensor]:
        """Draw an action, and estimate the entropy, with gradients through both.

        A continuous part is reparameterised, and its entropy is -log π of the draw. A
        discrete part's entropy is exact, and :meth:`alternatives` gives its gradient.
        """
        chosen: dict[Any, Tensor] = {}
        entropies, dims = [], len(self.batch_shape)
        for key, head in self.dists.items():
            if isinstance(head, Bounded):
                chosen[key], log_prob = head.rsample_with_log_prob()
                entropies.append(-_sum_entries(log_prob, dims))
            else:
                chosen[key] = head.sample()
                entropies.append(_sum_entries(head.entropy(), dims))
        if "action" not in chosen:
            chosen = TensorDict(chosen, self.batch_shape)
        return chosen["action"], reduce(torch.add, entropies)

    def target_entropy(self, nats: float | None = None) -> Tensor | float:
        """Return an entropy for SAC to keep: ``nats``, if each Box lay from -1 to 1.

        The default is -0.5 for each entry of a Box. For a discrete choice, a quarter
        of the most that its legal options allow is about ε-greedy's at ε = 0.1.
        Where masks leave less than ``nats`` to be had, it is nearly all that they do.
        """
        stretch, usual, most = [], [], []
        for head in self.dists.values():
            if isinstance(head, TanhNormal):  # Stretching adds log(radius) of entropy.
                varies = (head.high > head.low).expand(head.batch_shape)[0]
                stretch.append((head.radius.log() * varies).sum())
                usual.append(-varies.sum() / 2)
                most.append(math.log(2) * varies.sum())
            else:
                uniform = (head.logits > ILLEGAL / 2).sum(-1).log()
                most.append(_sum_entries(uniform, len(self.batch_shape)).mean())
                usual.append(most[-1] / 4)
        reachable = NEARLY * reduce(torch.add, most)
        return sum(stretch) + (
            sum(usual) if nats is None else reachable.clamp(max=nats)
        )

    def alternatives(
        self, action: Nested, heads: Iterable[Head]
    ) -> tuple[Nested, Tensor]:
        """Return ``action`` with each discrete entry in turn set to each option.

        Both the actions and the probabilities of those options are ``[options, rows]``.
        Of over 32 options, 32 are drawn, and weighted to give that gradient on average.

        :meta private:
        """
        data = TensorDict({"action": action}, self.batch_shape).detach()
        actions, probs = [], []
        for head in (head for head in heads if not isinstance(head.leaf, Box)):
            key, drawn = head.key, data[head.key]
            own = self.dists[key if key[1:] else key[0]]
            every, each = _weighted_options(own, drawn, head.exists.shape[-1])
            for entry in product(*map(range, drawn.shape[1:])):
                at: Any = (slice(None), slice(None), *entry)
                actions.append(data.expand(len(every), *data.shape).clone())
                actions[-1][key][at] = every[at]
                probs.append(each[at])
        return TensorDict.cat(actions)["action"], torch.cat(probs)

    def _drawn(self, pick: Any, shape: Any) -> TensorDict:
        blank = TensorDict({}, [*shape, *self.batch_shape])
        return self.choose(pick, blank).exclude("log_prob")


def _weighted_options(head: Any, like: Tensor, options: int) -> tuple[Tensor, Tensor]:
    """Return options along a new first axis, and their weights in an expectation."""
    if options > MOST_OPTIONS:
        log_prob = head.log_prob(drawn := head.sample([MOST_OPTIONS]))
        return drawn, (log_prob - log_prob.detach()).exp() / MOST_OPTIONS
    every = torch.arange(options, device=like.device).to(like.dtype)
    every = every.expand(*like.shape, -1).movedim(-1, 0)
    return every, head.log_prob(every).exp()


def raw_key(key: Any) -> Any:
    """Return where the draw behind the action under ``key`` is kept."""
    return "raw_action" if key == "action" else ("raw_action", *key[1:])


def _sum_entries(entries: Tensor, batch_dims: int) -> Tensor:
    axes = tuple(range(batch_dims, entries.ndim))
    return entries.sum(axes) if axes else entries
