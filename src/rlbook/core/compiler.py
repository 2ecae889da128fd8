"""How we call ``torch.compile``, so that one graph holds a whole gradient step."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.optim import Optimizer

from rlbook.core.optim import Adam, weights_of

MODES = [False, True, "reduce-overhead", "max-autotune"]
# One for each turn of a delayed actor, each size of batch and each branch taken.
MOST_GRAPHS = 64

Function = Callable[..., Any]


def compiled(
    function: Function,
    device: torch.device,
    mode: bool | str = True,
    *,
    replay: bool = True,
    whole: bool = False,
) -> Function:
    """Return ``function`` as C++ or as a CUDA graph, which draws the same numbers.

    Each ``replay`` of a CUDA graph overwrites what the last one returned.
    """
    options: Any = {
        "fallback_random": True,
        "cpp_wrapper": device.type == "cpu",  # Python would call each kernel in turn.
        "triton.cudagraphs": replay and device.type == "cuda",
        "max_autotune": mode == "max-autotune",
    }
    return torch.compile(function, fullgraph=whole, options=options)


class CompiledStep:
    """Compiles a gradient step as one graph if it can be, and else in pieces.

    A backward pass inside a graph stops, in silence, at that graph's inputs. So it is
    traced only where the graph has all of the loss. Otherwise the pieces are compiled
    as ``torch.compile`` usually does, and autograd runs between them.
    """

    def __init__(self, update: Function, device: torch.device, mode: Any) -> None:
        def step(batch: TensorDict) -> Any:
            return update(batch)

        # Graphs are kept, and counted, for each code object. A copy starts with none.
        step.__code__ = step.__code__.replace()
        self.whole = compiled(step, device, mode, whole=True)
        self.in_pieces = compiled(update, device, mode, replay=False)
        self.can_be_whole = True

    def __call__(self, batch: TensorDict) -> Any:
        dynamo = torch._dynamo  # noqa: SLF001
        if self.can_be_whole and not batch.requires_grad:
            try:
                with dynamo.config.patch(trace_autograd_ops=True):
                    return self.whole(batch)
            except (
                dynamo.exc.TorchDynamoException,
                dynamo.exc.FailOnRecompileLimitHit,
            ):
                self.can_be_whole = False  # It was raised before anything ran.
        return self.in_pieces(batch)


@contextmanager
def ready_to_compile(optimizers: Sequence[Optimizer], total: Tensor) -> Iterator[None]:
    """Let one graph step these optimisers and add to ``total``, round after round.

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
    log = logging.getLogger("torch._dynamo.variables.ctx_manager")
    log.addFilter(_is_news)
    try:
        with dynamo.config.patch(recompile_limit=MOST_GRAPHS):
            yield
    finally:
        log.removeFilter(_is_news)
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate


def _is_news(record: logging.LogRecord) -> bool:
    """Drop a warning about the profiler's label that every optimiser's step has."""
    return "Profiler record function" not in str(record.msg)
