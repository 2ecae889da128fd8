"""Gradient steps that read nothing back from the device, and so can be compiled."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.optim import Optimizer

from rlbook.actors import Actor
from rlbook.core.compiler import CompiledStep, Function, ready_to_compile
from rlbook.core.optim import clip_gradients, weights_of
from rlbook.training.trainer import Trainer


class Learner(Trainer):
    """Trains an actor by calling :meth:`update`, which ``compile=True`` compiles."""

    compiled_methods = ("update",)

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step, and return some measures of each row."""
        raise NotImplementedError

    def improve(
        self,
        loss: Tensor,
        optimizers: Sequence[Optimizer] = (),
        max_grad_norm: float | None = None,
    ) -> None:
        """Step these optimisers, or all, down the gradient of ``loss``."""
        optimizers = optimizers or self._optimizers
        loss.backward()
        self.team.average_gradients(weights := weights_of(optimizers))
        if max_grad_norm is not None:
            clip_gradients(weights, max_grad_norm)
        for optimizer in optimizers:
            optimizer.step()
        for weight in weights:  # Afterwards, so that a compiled step returns none.
            weight.grad = None
        self._loss_total.add_(loss.detach().sum())

    def take_steps(self, batches: Iterable[TensorDict]) -> dict[str, Tensor]:
        """Call :meth:`update` on each batch, and return the last one's measures.

        Raises:
            FloatingPointError: If a weight has become NaN or infinite. The actor then
                has the weights that it had before these steps.
        """
        self.actor: Actor
        before = [weight.detach().clone() for weight in self.actor.parameters()]
        for weight in (weights := weights_of(self._optimizers)):
            weight.grad = None
        measures: dict[str, Tensor] = {}
        compiling = ready_to_compile(self._optimizers, self._loss_total)
        with compiling if self.compile else nullcontext():
            for batch in batches:
                measures = self.update(batch)
                self.run.updates += 1
                self._judge(batch, measures)
        sums = [weight.detach().sum() for weight in weights]
        if not torch.stack([self._loss_total, *sums]).isfinite().all():
            for weight, old in zip(self.actor.parameters(), before, strict=True):
                weight.detach().copy_(old)
            raise FloatingPointError(
                f"A loss or its gradient was NaN or infinite after step "
                f"{self.run.steps:,}. Look for huge values in the data, or for a "
                "square root or logarithm of 0 in the loss, or lower learning_rate."
            )
        return {name: rows.mean() for name, rows in measures.items()}

    def _compiled(self, name: str) -> Function:
        if name == "update":
            return CompiledStep(self.update, self.device, self.compile)
        return super()._compiled(name)

    def _judge(self, batch: TensorDict, measures: dict[str, Tensor]) -> None:
        """Take note of how a batch fared."""
