"""A recurrent layer that forgets at the start of each episode."""

import torch
from torch import Tensor, nn

from rlbook.core.checks import as_count, check_choice


class Memory(nn.Module):
    """An LSTM or GRU whose state goes in and out as one tensor.

    Args:
        kind: ``"lstm"`` or ``"gru"``.
        inputs: The length of each input vector.
        size: The length of each output vector.

    Attributes:
        state_size: The length of the state: ``size`` for a GRU, and twice that for an
            LSTM, whose state is its output followed by its cell.
    """

    def __init__(self, kind: str, inputs: int, size: int) -> None:
        super().__init__()
        check_choice("kind of memory", kind := str(kind).lower(), ["lstm", "gru"])
        self.size = as_count("size", size)
        self.cell = (nn.LSTMCell if kind == "lstm" else nn.GRUCell)(inputs, self.size)
        self.state_size = self.size * (2 if kind == "lstm" else 1)
        # Start with the gate that keeps the old state mostly open, or a cue fades
        # before a reward can teach it to stay. In both cells that is the second gate.
        nn.init.constant_(self.cell.bias_hh[self.size : 2 * self.size], 2.0)

    def step(self, inputs: Tensor, state: Tensor, is_init: Tensor) -> Tensor:
        """Return the state after one step. The arguments have one row for each env."""
        state = state.masked_fill(is_init.unsqueeze(-1), 0.0)
        if isinstance(self.cell, nn.GRUCell):
            return self.cell(inputs, state)
        output, cell = state.split(self.size, dim=-1)
        return torch.cat(self.cell(inputs, (output, cell)), dim=-1)

    def forward(self, inputs: Tensor, state: Tensor, is_init: Tensor) -> Tensor:
        """Return the state after every step of a sequence, given the one before it.

        ``inputs`` and ``is_init`` are ``[envs, steps, ...]``, and so is the result.
        """
        states = []
        # Indexing inputs[:, t] instead would make the backward pass quadratic.
        for step_inputs, starts in zip(
            inputs.unbind(1), is_init.unbind(1), strict=True
        ):
            state = self.step(step_inputs, state, starts)
            states.append(state)
        return torch.stack(states, dim=1)
