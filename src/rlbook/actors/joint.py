"""One distribution over a whole action, however many parts it has."""

from functools import reduce
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import CompositeDistribution
from torch import Tensor

from rlbook.actors.distributions import Bounded


class JointDistribution(CompositeDistribution):
    """Independent heads, one for each part of an action. An actor makes it.

    ``joint["action"]``, or ``joint["action", "amount"]`` for a part of a Dict, is that
    head's own distribution. Samples are TensorDicts with the same keys. The draws
    behind bounded actions are kept under ``raw_action``.
    """

    def sample(self, shape: Any = ()) -> TensorDict:
        """Draw an action."""
        return self._choose(lambda head: head.sample(shape), shape)

    def rsample(self, shape: Any = ()) -> TensorDict:
        """Draw an action through which gradients flow. Every head must allow it."""
        return self._choose(lambda head: head.rsample(shape), shape)

    @property
    def mode(self) -> TensorDict:
        """The greedy action."""
        return self._choose(lambda head: head.mode, ())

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

    def _choose(self, pick: Any, shape: Any) -> TensorDict:
        chosen = {}
        for key, head in self.dists.items():
            if isinstance(head, Bounded):
                raw = chosen[raw_key(key)] = pick(head.base)
                chosen[key] = head.squash(raw)
            else:
                chosen[key] = pick(head)
        return TensorDict(chosen, batch_size=[*shape, *self.batch_shape])


def raw_key(key: Any) -> Any:
    """Return where the draw behind the action under ``key`` is kept."""
    return "raw_action" if key == "action" else ("raw_action", *key[1:])


def _sum_entries(entries: Tensor, batch_dims: int) -> Tensor:
    return entries.flatten(batch_dims).sum(-1) if entries.ndim > batch_dims else entries
