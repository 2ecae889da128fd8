"""A recurrent layer that forgets at the start of each episode."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from rlbook.core.checks import as_count, check_choice

SHORTEST = 4  # Steps between two resets, on average, that repay a call for all of them.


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
        if isinstance(self.cell, nn.GRUCell):
            return self.outputs(inputs, state, is_init)
        return self._stepped(inputs, state, is_init)

    def outputs(self, inputs: Tensor, state: Tensor, is_init: Tensor) -> Tensor:
        """Return the first ``size`` numbers of each of those states, which is faster.

        :meta private:
        """
        # To look for resets would stall a GPU, and would break a compiled graph.
        steps = inputs.shape[1]
        starts = list(range(steps))
        if inputs.is_cpu and type(self) is Memory and not torch.compiler.is_compiling():
            starts = [0, *(is_init[:, 1:].any(0).nonzero()[:, 0] + 1).tolist()]
        if steps < SHORTEST * len(starts):
            return self._stepped(inputs, state, is_init)[..., : self.size]
        lengths, outputs = (
            [end - start for start, end in pairwise([*starts, steps])],
            [],
        )
        for start, stretch in zip(starts, inputs.split(lengths, dim=1), strict=True):
            state = state.masked_fill(is_init[:, start, None], 0.0)
            output, state = self._unbroken(stretch, state)
            outputs.append(output)
        return torch.cat(outputs, dim=1)

    def _unbroken(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and the last state, as ``nn.GRU`` or ``nn.LSTM`` do."""
        weights: list[Tensor] = [*self.cell.parameters()]
        options: Any = {"has_biases": True, "num_layers": 1, "dropout": 0.0}
        options |= {"train": True, "bidirectional": False, "batch_first": True}
        if isinstance(self.cell, nn.GRUCell):
            outputs, *last = torch.gru(inputs, state[None], weights, **options)
        else:
            halves = state[None].chunk(2, dim=-1)
            outputs, *last = torch.lstm(inputs, halves, weights, **options)
        return outputs, torch.cat(last, dim=-1)[0]

    def _stepped(self, inputs: Tensor, state: Tensor, is_init: Tensor) -> Tensor:
        states = []
        # Indexing inputs[:, t] instead would make the backward pass quadratic.
        for step_inputs, starts in zip(
            inputs.unbind(1), is_init.unbind(1), strict=True
        ):
            state = self.step(step_inputs, state, starts)
            states.append(state)
        return torch.stack(states, dim=1)
