"""How we call ``torch.compile``, so that one graph holds a whole gradient step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from rlbook.core.optim import Adam, weights_of

MODES = [False, True, "reduce-overhead", "max-autotune"]
# One for each turn of a delayed actor, each size of batch and each kind of trainer.
MOST_GRAPHS = 64


def compiled(
    function: Callable[..., Any],
    device: torch.device,
    mode: bool | str = True,
    *,
    replay: bool = True,
) -> Callable[..., Any]:
    """Return ``function`` as C++ or as a CUDA graph, which draws the same numbers.

    Each ``replay`` of a CUDA graph overwrites what the last one returned.
    """
    options = {
        "fallback_random": True,
        "cpp_wrapper": device.type == "cpu",  # Python would call each kernel in turn.
        "triton.cudagraphs": replay and device.type == "cuda",
        "max_autotune": mode == "max-autotune",
    }
    return torch.compile(function, options=options)  # type: ignore[arg-type]


@contextmanager
def whole_steps(optimizers: Sequence[Optimizer], total: Tensor) -> Iterator[None]:
    """Let a compiled function take gradients, step optimisers, and add to ``total``.

    Each learning rate is a tensor meanwhile. As a number, it would be a part of the
    graph, and each change of it would compile another.
    """
    ours = [each for each in optimizers if isinstance(each, Adam)]
    for each in ours:
        each.make_moments(weights_of([each]))
    groups = [group for each in ours for group in each.param_groups]
    rates = [group["lr"] for group in groups]
    for group in groups:
        group["lr"] = torch.as_tensor(group["lr"], device=group["params"][0].device)
    dynamo = torch._dynamo  # noqa: SLF001
    dynamo.mark_static_address(total)  # A CUDA graph writes only to what stays put.
    try:
        with dynamo.config.patch(trace_autograd_ops=True, recompile_limit=MOST_GRAPHS):
            yield
    finally:
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
