"""Repeatable randomness that leaves PyTorch's global generators as it found them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def draw_seed(generator: torch.Generator) -> int:
    """Draw a seed for some other generator."""
    return int(torch.randint(2**31, (), generator=generator, device=generator.device))


@contextmanager
def deterministic_cudnn() -> Iterator[None]:
    """Make convolutions on a GPU give the same result each time, inside the block."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and ``device`` inside the block only.

    Layers and distributions take no generator, so this is the way to make them
    repeatable. With no seed, it does nothing.
    """
    if seed is None:
        yield
        return
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield
