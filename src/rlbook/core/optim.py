"""What moves weights: Adam, gradient clipping, a schedule and target networks.

On small networks, PyTorch's own Adam and clipping spend most of their time in Python.
"""

import math
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.optim.adam import adam


class Adam(torch.optim.Adam):
    """PyTorch's Adam, with a step that is quick to call and compiles with its loss."""

    def __init__(self, weights: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(weights, learning_rate, eps=1e-5, fused=True)

    def make_moments(self, weights: Iterable[Tensor]) -> None:
        """Start the running averages of any of these weights that have none."""
        for weight in weights:
            if not self.state.get(weight):
                self.state[weight] = {
                    "step": torch.zeros((), device=weight.device),
                    "exp_avg": torch.zeros_like(weight),
                    "exp_avg_sq": torch.zeros_like(weight),
                }

    def step(self, closure: Any = None) -> Any:
        """Take one step, exactly as the base class would."""
        group, *others = self.param_groups
        if closure or others or group["amsgrad"] or hasattr(self, "grad_scale"):
            return super().step(closure)
        weights = [weight for weight in group["params"] if weight.grad is not None]
        self.make_moments(weights)
        states = [self.state[weight] for weight in weights]
        is_compiling = torch.compiler.is_compiling()  # It fuses the operations itself.
        with torch.no_grad():
            adam(
                weights,
                [weight.grad for weight in weights],
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [],
                [state["step"] for state in states],
                fused=not is_compiling,
                amsgrad=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{k: group[k] for k in ("lr", "eps", "weight_decay", "maximize")},
                decoupled_weight_decay=group["decoupled_weight_decay"],
            )
        return None


def clip_gradients(weights: list[Tensor], most: float) -> Tensor:
    """Return the gradients' joint norm, and scale them down if it is above ``most``."""
    grads = [weight.grad for weight in weights if weight.grad is not None]
    if not grads:
        return weights[0].new_zeros(())
    norm = vector_norm(torch.stack([vector_norm(grad) for grad in grads]))
    if most < math.inf:
        torch._foreach_mul_(grads, (most / (norm + 1e-6)).clamp(max=1))
    return norm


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
