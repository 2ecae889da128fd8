"""What moves weights: Adam, gradient clipping, a schedule and target networks.

On small networks, PyTorch's own Adam and clipping spend most of their time in Python.
"""

import math
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn


class Adam(torch.optim.Adam):
    """PyTorch's fused Adam, whose usual step goes straight to the kernel."""

    def __init__(self, weights: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(weights, learning_rate, eps=1e-5, fused=True)

    def step(self, closure: Any = None) -> Any:
        """Take one step, exactly as the base class would."""
        group, *others = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        states = [self.state[weight] for weight in weights]
        is_unusual = closure or others or group["amsgrad"] or group["weight_decay"]
        is_unusual = is_unusual or len({weight.dtype for weight in weights}) > 1
        if is_unusual or not all(states) or hasattr(self, "grad_scale"):
            return super().step(closure)
        if weights:
            steps = [state["step"] for state in states]
            torch._foreach_add_(steps, [torch.ones_like(steps[0])] * len(steps))
            first, second = ([x[k] for x in states] for k in ("exp_avg", "exp_avg_sq"))
            options = {k: group[k] for k in ("lr", "eps", "weight_decay", "maximize")}
            options["beta1"], options["beta2"] = group["betas"]
            tensors: Any = weights, [x.grad for x in weights], first, second, [], steps
            with torch.no_grad():
                torch._fused_adam_(*tensors, amsgrad=False, **options)
        return None


def clip_gradients(weights: list[Tensor], most: float) -> None:
    """Scale the gradients down, if their joint norm is above ``most``."""
    grads = [weight.grad for weight in weights if weight.grad is not None]
    norms = torch.stack(torch._foreach_norm(grads)).tolist() if grads else []  # noqa: SLF001
    norm = math.hypot(*norms)
    if not math.isfinite(norm):
        raise FloatingPointError(
            f"The gradient's norm is {norm}, so no step was taken. Look for huge "
            "values in the data, or for a square root or logarithm of 0 in the loss."
        )
    if norm > most:
        torch._foreach_mul_(grads, most / (norm + 1e-6))


def learnable(network: nn.Module) -> list[Tensor]:
    """Return the weights that are not frozen."""
    return [weight for weight in network.parameters() if weight.requires_grad]


def weights_of(optimizers: Iterable[torch.optim.Optimizer]) -> list[Tensor]:
    """Return all the weights that these optimisers move."""
    groups = [group for each in optimizers for group in each.param_groups]
    return [weight for group in groups for weight in group["params"]]


def target_network(network: nn.Module) -> Any:
    """Return a frozen copy of the weights, which shares the original's statistics."""
    shared = {id(buffer): buffer for buffer in network.buffers()}
    return deepcopy(network, shared).requires_grad_(False)


@torch.no_grad()
def polyak(target: nn.Module, network: nn.Module, tau: float) -> None:
    """Move a target network the fraction ``tau`` of the way towards ``network``."""
    torch._foreach_lerp_([*target.parameters()], [*network.parameters()], tau)


def late_decay(share_done: float) -> float:
    """Stay at 1 for the first half of training, then fall in a line to 0."""
    return min(1, 2 * (1 - share_done))
