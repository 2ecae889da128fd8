"""A network that fits any game."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbook.core.arrays import to_array
from rlbook.core.checks import as_count
from rlbook.core.device import CPU, Device, get_device
from rlbook.core.random import seeded
from rlbook.games import Game, State
from rlbook.search.matches import random_moves

TEXT = 256  # Bytes of a position's description, for a game with no observe method.
TOKENS = 4093  # A prime number of rows, among which integer inputs are hashed.
MAX_MOVES = 100_000


def make_network(
    game: Game,
    *,
    width: int = 128,
    moves: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> nn.Module:
    """Build an untrained network from ``game.observe`` to logits and a value.

    Planes of shape ``[channels, height, width]`` get a convolution, other floats dense
    layers, and integers an embedding. A game with no ``observe`` is read from the text
    that ``describe`` gives, of 256 bytes at most. A board that is too large for that is
    read cell by cell, if the position is whole numbers in arrays, lists or tuples, and
    the game has no ``describe`` of its own.

    Args:
        game: The rules.
        width: The size of the dense layers.
        moves: One more than the highest move: 100,000 at most. By default it is found
            by playing 64 games at random.
        seed: Makes the starting weights repeatable.
        device: Passed to :func:`rlbook.core.get_device`.

    Example:
        >>> from rlbook.games import TicTacToe
        >>> logits, value = make_network(TicTacToe())(torch.zeros(5, 2, 3, 3))
        >>> logits.shape, value.shape
        (torch.Size([5, 9]), torch.Size([5]))
    """
    moves = as_count("moves", _count_moves(game) if moves is None else moves, MAX_MOVES)
    with seeded(seed, CPU), CPU:
        network = GameNetwork(game, as_count("width", width), moves)
    return network.to(get_device(device))


class GameNetwork(nn.Module):
    """What :func:`make_network` makes. Its value lies within ``game.win``, if any."""

    def __init__(self, game: Game, width: int, moves: int) -> None:
        super().__init__()
        start, self.win = game.start(), game.win
        self.reads_text = game.observe(start) is None
        is_plain = self.reads_text and type(game).describe is Game.describe
        self.reads_cells = is_plain and _text(start) is None
        inputs = observe(self, start)
        if inputs.dtype.kind in "iu" and inputs.ndim < 4:
            first: list[nn.Module] = [_Tokens(width)]
        elif inputs.ndim == 4:
            first = [_Patches(inputs.shape[1:], width)]
        else:
            first = [_Dense(inputs[0].size, width)]
        self.body = nn.Sequential(*first, nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.policy, self.value = nn.Linear(width, moves), nn.Linear(width, 1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.body(inputs)
        value = self.value(hidden).squeeze(-1)
        return self.policy(hidden), self.win * value.tanh() if self.win else value


class _Dense(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.reshape(input.shape[0], -1).float())


class _Tokens(nn.Module):
    """Adds up a learned vector for each entry's place and value."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.EmbeddingBag(TOKENS, width, mode="sum", padding_idx=0)
        nn.init.normal_(self.table.weight, std=0.05)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.reshape(inputs.shape[0], -1).long()
        places = torch.arange(inputs.shape[1], device=inputs.device)
        return self.table(((257 * places + inputs) % (TOKENS - 1) + 1) * (inputs != 0))


class _Patches(nn.Module):
    """Finds the same patterns in every patch of 4 by 4, and then weighs them all."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        channels, height, length = shape
        size = min(4, height), min(4, length)
        self.patterns = nn.Conv2d(channels, count := max(1, width // 2), size)
        patches = (height - size[0] + 1) * (length - size[1] + 1)
        self.weigh = nn.Linear(count * patches, width)

    def forward(self, planes: Tensor) -> Tensor:
        # As one matrix product, this is faster on a CPU than the convolution itself.
        rows, columns = self.patterns.kernel_size
        patches = planes.float().unfold(2, rows, 1).unfold(3, columns, 1)
        patches = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
        weight, bias = self.patterns.weight.flatten(1), self.patterns.bias
        return self.weigh(
            nn.functional.linear(patches, weight, bias).relu_().flatten(1)
        )


def observe(network: nn.Module, state: State) -> np.ndarray:
    """Return what a network is given of these positions."""
    if not getattr(network, "reads_text", False):
        observation = state.game.observe(state)
    else:
        observation = _cells(state) if network.reads_cells else _text(state)
    if observation is None:
        raise TypeError(
            f"To feed a network, {state.game} needs an observe method. Without one, "
            f"make_network's reads a description that tells positions apart in {TEXT} "
            "bytes at most, or else a board of small integers whose size is fixed."
        )
    return np.asarray(observation)


def _text(state: State) -> np.ndarray | None:
    """Return each description's bytes, unless one is too long or leaves cells out."""
    with np.printoptions(threshold=sys.maxsize):
        texts = [state.game.describe(row).encode() for row in state.rows]
    # The first is an object's address, and the second is how PyTorch shortens a tensor.
    if b" at 0x" in texts[0] or b",  ...," in texts[0] or max(map(len, texts)) > TEXT:
        return None
    return np.array(texts, f"S{TEXT}").view(np.uint8).reshape(-1, TEXT)


def _cells(state: State) -> np.ndarray | None:
    """Return all the numbers in each position, if they are small integers."""
    rows = [_flat(position) for position in state.rows]
    if len({len(row) for row in rows}) > 1 or rows[0].dtype.kind not in "biuf":
        return None
    cells = np.stack(rows).astype(np.int16)
    return cells if np.array_equal(cells, rows) else None


def _flat(position: Any) -> np.ndarray:
    if isinstance(position, tuple | list):
        return np.concatenate([[], *map(_flat, position)])
    return to_array(position).ravel()


def _count_moves(game: Game) -> int:
    state, rng, highest = game.start(64), np.random.default_rng(0), 0
    for _ in range(300):
        if not len(state := state[~game.finished(state)]):
            break
        highest = max(highest, int(game.legal_moves(state).max()))
        state, _ = game.transition(state, random_moves(game, state, rng))
    return highest + 1
