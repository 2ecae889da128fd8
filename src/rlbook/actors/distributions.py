"""Distributions over one part of an action.

Like PyTorch's, they treat each entry of a vector separately. Summing over the entries
and the parts is left to :class:`JointDistribution`.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, Normal
from torch.nn import functional as F

ILLEGAL = -1e9  # A logit whose probability is exactly 0, but whose log stays finite.
EDGE = 0.99  # Of the radius: where an action on a bound is taken to lie.
_LOG_PEAK = -math.log(4 * math.sqrt(2 * math.pi))
_NODES, _MASS = np.polynomial.hermite_e.hermegauss(16)
_POINTS, _WEIGHTS = _NODES.tolist(), (_MASS / _MASS.sum()).tolist()  # Lists compile.


class Categorical(Distribution):
    """A choice among the last axis of ``logits``, with probabilities by softmax.

    It does less than PyTorch's, in about half the operations, all of which export.
    """

    def __init__(self, logits: Tensor) -> None:
        super().__init__(logits.shape[:-1], validate_args=False)
        self.logits = logits.log_softmax(-1)

    @property
    def probs(self) -> Tensor:
        """The probability of each option."""
        return self.logits.exp()

    @property
    def mode(self) -> Tensor:
        """The likeliest option."""
        return self.logits.argmax(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draw an option: the largest of the logits plus Gumbel noise."""
        logits = self.logits
        logits = logits.expand(*sample_shape, *logits.shape) if sample_shape else logits
        # Finite noise, so that it can never lift an option that a mask has ruled out.
        uniform = torch.rand_like(logits).clamp_(1e-20, 1 - 1e-7)
        return (logits - uniform.log_().neg_().log_()).argmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log-probability of the options in ``value``."""
        logits = self.logits
        if value.shape != self.batch_shape:
            logits = logits.expand(*value.shape, -1)
        return logits.gather(-1, value.long().unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        return -(self.probs * self.logits.clamp(min=ILLEGAL)).sum(-1)

    def __repr__(self) -> str:
        return f"Categorical(logits: {list(self.logits.shape)})"


class EpsilonGreedy(Categorical):
    """The option of highest value, or with probability ``epsilon`` any legal one.

    Attributes:
        values: The ``logits`` that were given, which are hugely negative if illegal.
    """

    def __init__(self, logits: Tensor, epsilon: Tensor) -> None:
        self.values, is_legal = logits, logits > ILLEGAL
        options = torch.arange(logits.shape[-1], device=logits.device)
        is_best = options == logits.argmax(-1, keepdim=True)
        probs = (1 - epsilon) * is_best + epsilon / is_legal.sum(-1, keepdim=True)
        super().__init__(torch.where(is_legal, probs.log(), ILLEGAL))

    @property
    def mode(self) -> Tensor:
        """The option of highest value."""
        return self.values.argmax(-1)


class Bounded(Distribution):
    """Draws of ``base``, clipped to the bounds.

    Clipping counts as something that the env does to a draw, so the draw's own
    log-probability is the one that the policy gradient needs.
    """

    def __init__(self, base: Distribution, low: Tensor, high: Tensor) -> None:
        super().__init__(base.batch_shape, base.event_shape, validate_args=False)
        self.base, self.low, self.high = base, low, high
        self.has_rsample = base.has_rsample

    def squash(self, raw: Tensor) -> Tensor:
        """Turn a draw of ``base`` into an action."""
        return raw.clamp(self.low, self.high)

    def unsquash(self, action: Tensor) -> Tensor:
        """Return a draw that gives ``action``. At a bound, many do."""
        return action

    def raw_log_prob(self, raw: Tensor) -> Tensor:
        """Return the log-density of the action that the draw ``raw`` gives."""
        return self.base.log_prob(raw)

    @property
    def mode(self) -> Tensor:
        """The greedy action: the squashed mode of ``base``."""
        return self.squash(self.base.mode)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draw an action."""
        return self.squash(self.base.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """Draw an action through which gradients flow."""
        return self.squash(self.base.rsample(sample_shape))

    def rsample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """Draw an action, and give its log-density, with gradients through both."""
        raw = self.base.rsample()
        return self.squash(raw), self.raw_log_prob(raw)

    def log_prob(self, value: Tensor, raw: Tensor | None = None) -> Tensor:
        """Return the log-density of the action ``value``.

        An action at a bound no longer tells which draw made it, so pass that as
        ``raw`` if you have it. It is ignored wherever it does not give ``value``.
        """
        recovered = self.unsquash(value)
        if raw is not None:
            fits = (self.squash(raw) - value).abs() <= 1e-6 * value.abs()
            recovered = torch.where(fits, raw, recovered)
        return self.raw_log_prob(recovered)

    def entropy(self) -> Tensor:
        """Return the entropy of ``base``."""
        return self.base.entropy()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base})"


class TanhNormal(Bounded):
    """A Normal draw ``u``, squashed smoothly between two finite bounds.

    ::

        a = middle + radius · tanh(u)
        log p(a) = log Normal(u) - log(radius · (1 - tanh²(u)))

    Example:
        >>> torque = TanhNormal(torch.zeros(1), torch.ones(1), low=2.0, high=8.0)
        >>> torque.log_prob(torch.tensor([5.0]))
        tensor([-2.0176])
    """

    base: Normal

    def __init__(
        self,
        loc: Tensor,
        scale: Tensor,
        low: Tensor | float = -1.0,
        high: Tensor | float = 1.0,
    ) -> None:
        dtype = torch.promote_types(loc.dtype, torch.float32)
        low, high = (
            torch.as_tensor(x, dtype=dtype, device=loc.device) for x in (low, high)
        )
        super().__init__(Normal(loc, scale, validate_args=False), low, high)
        self.middle = low.lerp(high, 0.5)
        self.radius = high - self.middle

    def squash(self, raw: Tensor) -> Tensor:
        # The clamp only undoes rounding.
        return self.middle.addcmul(self.radius, raw.tanh()).clamp(self.low, self.high)

    def unsquash(self, action: Tensor) -> Tensor:
        # No draw reaches a bound, and a huge one would outweigh all other data.
        scaled = (action - self.middle) / self.radius
        return scaled.where(scaled.abs() < 1 - 1e-7, EDGE * scaled.sign()).atanh()

    def inside(self, action: Tensor) -> Tensor:
        """Return ``action``, moved off the bounds by a hundredth of the radius.

        :meta private:
        """
        margin = (1 - EDGE) * (self.high - self.low) / 2
        return action.clamp(self.low + margin, self.high - margin)

    def raw_log_prob(self, raw: Tensor) -> Tensor:
        return self._log_density(raw, (raw - self.base.loc) / self.base.scale)

    def rsample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        noise = torch.randn_like(self.base.loc)
        raw = self.base.loc.addcmul(self.base.scale, noise)
        return self.squash(raw), self._log_density(raw, noise)

    def _log_density(self, raw: Tensor, noise: Tensor) -> Tensor:
        """Return log p(a), where ``raw`` is ``loc + scale * noise``."""
        spread = (self.base.scale * self.radius).log().addcmul(noise, noise, value=0.5)
        return _LOG_PEAK - spread.add(_log_sech(raw), alpha=2)

    def entropy(self) -> Tensor:
        """Return the entropy by Gauss-Hermite quadrature: it has no closed form."""
        loc, scale = self.base.loc, self.base.scale
        raw = loc[..., None] + scale[..., None] * loc.new_tensor(_POINTS)
        mean_slope = 2 * (_log_sech(raw) @ loc.new_tensor(_WEIGHTS) + math.log(2))
        return self.base.entropy() + mean_slope + self.radius.log()


class PartlyConstant(TanhNormal):
    """For a Box in which some entries have equal bounds. Those are no choice at all."""

    def __init__(self, loc: Tensor, scale: Tensor, low: Tensor, high: Tensor) -> None:
        super().__init__(loc, scale, low, high)
        self.varies = high > low
        self.radius = self.radius.where(self.varies, 1.0)  # The clamp undoes this.

    def _log_density(self, raw: Tensor, noise: Tensor) -> Tensor:
        return super()._log_density(raw, noise) * self.varies

    def entropy(self) -> Tensor:
        return super().entropy() * self.varies


def _log_sech(u: Tensor) -> Tensor:
    """Return log(sech(u) / 2), finite even if 1 - tanh²(u) = sech²(u) rounds to 0."""
    return u.sub(F.softplus(u, beta=2), alpha=2)
