"""How many of the CPU's threads some networks should have.

A small product is over before a second thread could help with it. Yet PyTorch shares it
out, and then waits for every share, which beside other work is many times slower.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

ROWS = 256  # In a usual batch.
LARGE = ROWS * 256 * 256  # Multiplications in one layer, for all rows.
PLACES = 64  # About how often a convolution uses each of its weights in a row.
MANY_ROWS = 2**15  # With more envs than this, even their own steps are shared out.


def are_small(networks: Iterable[nn.Module], rows: int = ROWS) -> bool:
    """Say whether there are networks, and one thread is best for all of them."""
    weights = [weight for network in networks for weight in network.parameters()]
    work = [rows * x.numel() * (PLACES if x.ndim > 3 else 1) for x in weights]
    return 0 < max(work, default=0) < LARGE and rows <= MANY_ROWS


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Keep PyTorch to one thread inside the block, and then put its setting back."""
    if not wanted or (before := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
