"""A task small enough that every value can be computed exactly."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from PIL import ImageColor
from torch import Tensor

from rlbook.core.checks import check_choice, check_fraction
from rlbook.core.device import CPU
from rlbook.core.picture import BLUE, GREEN, GREY, RED
from rlbook.envs.canvas import Canvas, Point
from rlbook.envs.tensor import TensorEnv

LAYOUT = """
    ...#.G
    .#.#..
    .#...X
    S..#..
"""
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]  # up, right, down, left, as (row, column)
COLOURS = {".": "#F2F2F2", "S": "#F2F2F2", "#": GREY, "G": GREEN, "X": RED}
ENDINGS = {"G": 1.0, "X": -1.0}
MAX_CELLS = 2500  # Exact values solve a dense system of this many equations.
CELL_PIXELS = 4


class GridWorld(TensorEnv):
    """Walk up (0), right (1), down (2) or left (3) to the goal, and avoid the pit.

    Entering the goal pays 1 and entering the pit pays -1, and both terminate. Every
    other step pays ``step_reward``, and walking into a wall goes nowhere. Episodes are
    truncated at step 50. The observation is the agent's cell, counted in reading order.

    Args:
        num_envs: How many parallel envs to step together.
        layout: Rows of ``.`` floor, ``#`` wall, ``S`` start, ``G`` goal and ``X`` pit,
            2,500 cells at most. Spaces are ignored. The default is a maze of 4 by 6.
        step_reward: What an ordinary step pays.
        start_anywhere: Start on any floor cell, not only on ``S``.
        pixels: Show the agent a small RGB image instead of its cell.
        **options: ``seed``, ``device`` and ``max_steps``, as in :class:`TensorEnv`.

    Attributes:
        layout: The rows of the map, as strings.
        floor: ``[cells]``, true where the agent can stand and act.

    Example:
        >>> grid = GridWorld(layout="S..G", step_reward=0.0)
        >>> grid.values(gamma=0.5).tolist()
        [0.25, 0.5, 1.0, 0.0]
    """

    action_space = Discrete(len(MOVES))
    max_steps = 50
    action_names = ("up", "right", "down", "left")

    def __init__(
        self,
        num_envs: int = 1,
        *,
        layout: str = LAYOUT,
        step_reward: float = -0.05,
        start_anywhere: bool = False,
        pixels: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(num_envs, **options)
        self.layout = _read(layout)
        self.made_with = {
            "layout": "\n".join(self.layout),
            "step_reward": step_reward,
            "start_anywhere": start_anywhere,
            "pixels": pixels,
        }
        self.pixels = pixels
        self.canvas_size = (48 * len(self.layout[0]), 48 * len(self.layout), 48)
        cells = "".join(self.layout)

        def table(entries: list[Any]) -> Tensor:
            return torch.tensor(entries, device=self.device)

        self.floor = table([kind in ".S" for kind in cells])
        self._target = table(_targets(self.layout))  # [cells, actions]
        self._pay = table([ENDINGS.get(kind, float(step_reward)) for kind in cells])
        self._colours = table([ImageColor.getrgb(COLOURS[k]) for k in cells]).byte()
        self._agent_colour = table(list(ImageColor.getrgb(BLUE))).byte()
        starts = ".S" if start_anywhere else "S"
        self._starts = table([i for i, kind in enumerate(cells) if kind in starts])
        if not len(self._starts):
            raise ValueError("The layout has no start. Mark a cell with S.")

        size = (len(self.layout) * CELL_PIXELS, len(self.layout[0]) * CELL_PIXELS, 3)
        image = Box(0, 255, size, np.uint8)
        self.observation_space = image if pixels else Discrete(len(cells))

    @property
    def ordinary_pay(self) -> float:
        """What an ordinary step pays.

        :meta private:
        """
        return self._pay[self._starts[0]].item()

    def initial_state(self, count: int) -> Tensor:
        choice = torch.randint(
            len(self._starts), (count,), generator=self.generator, device=self.device
        )
        return self._starts[choice]

    def transition(
        self, state: Tensor, action: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        state = self._target[state, action]
        return state, self._pay[state], ~self.floor[state]

    def observe(self, state: Tensor) -> Tensor:
        return self._paint(state) if self.pixels else state

    def disturb(self, state: Tensor, push: Tensor) -> Tensor:
        x, y = push.unbind(-1)
        after = self._target[state, torch.stack([y, x, -y, -x], dim=-1).argmax(-1)]
        return torch.where(self.floor[after], after, state)

    def drag(self, state: Tensor, point: Tensor) -> Tensor:
        height, width = len(self.layout), len(self.layout[0])
        column = (point[:, 0] + width / 2).clamp(0, width - 1).long()
        cell = (height / 2 - point[:, 1]).clamp(0, height - 1).long() * width + column
        return torch.where(self.floor[cell], cell, state)

    def sketch(self, state: Tensor, canvas: Canvas) -> None:
        height, width = len(self.layout), len(self.layout[0])

        def centre(cell: Any) -> Point:
            return cell % width - (width - 1) / 2, (height - 1) / 2 - cell // width

        for cell, kind in enumerate("".join(self.layout)):
            x, y = centre(cell)
            canvas.line((x - 0.48, y), (x + 0.48, y), 0.96, COLOURS[kind])
        canvas.disc(centre(state), 0.4, BLUE)
        canvas.force(centre(state))

    def values(self, policy: Tensor | None = None, *, gamma: float) -> Tensor:
        """Return each cell's exact value, ``[cells]``, as if there were no time limit.

        Args:
            policy: Action probabilities, ``[cells, 4]`` or ``[4]``. Without one, the
                values are those of the best policy.
            gamma: The discount, below 1.
        """
        check_fraction(gamma=gamma)
        if gamma == 1:
            raise ValueError("gamma must be below 1, or an endless walk has no value.")
        if policy is None:
            # Policy iteration: act greedily on the values until they stop rising.
            values = self._solve(torch.full_like(self._target, 1) / len(MOVES), gamma)
            while True:
                best = self._look_ahead(values, gamma).argmax(-1)
                greedy = torch.nn.functional.one_hot(best, len(MOVES))
                values, before = self._solve(greedy, gamma), values
                if (values <= before + 1e-12 * (1 + before.abs())).all():
                    return values.float().to(self.device)
        policy = torch.as_tensor(policy, device=CPU).detach()
        if policy.shape not in (self._target.shape, (len(MOVES),)) or not (
            (policy >= 0).all() and ((policy.sum(-1) - 1).abs() < 1e-4).all()
        ):
            raise ValueError(
                f"policy must hold probabilities that sum to 1, with shape [4] or "
                f"{list(self._target.shape)}; got shape {list(policy.shape)}."
            )
        values = self._solve(policy.expand_as(self._target), gamma)
        return values.float().to(self.device)

    def action_values(self, policy: Tensor | None = None, *, gamma: float) -> Tensor:
        """Return the exact value of each action in each cell, ``[cells, 4]``."""
        return self._look_ahead(self.values(policy, gamma=gamma), gamma)

    def _look_ahead(self, values: Tensor, gamma: float) -> Tensor:
        pay, target, floor = self._model(values.device)
        return (pay + gamma * values)[target] * floor[:, None]

    def _solve(self, policy: Tensor, gamma: float) -> Tensor:
        """Solve Bellman's equation V = r + γ P V, which is linear for one policy."""
        pay, target, floor = self._model(CPU)  # Apple's GPUs have no float64.
        probability = policy.cpu().double() * floor[:, None]
        identity = torch.eye(len(probability), dtype=probability.dtype, device=CPU)
        transitions = torch.zeros_like(identity).scatter_add(1, target, probability)
        return torch.linalg.solve(
            identity - gamma * transitions, transitions @ pay.double()
        )

    def _model(self, device: torch.device) -> list[Tensor]:
        return [table.to(device) for table in (self._pay, self._target, self.floor)]

    def _paint(self, state: Tensor) -> Tensor:
        is_here = torch.arange(len(self.floor), device=self.device) == state[:, None]
        colours = torch.where(is_here[..., None], self._agent_colour, self._colours)
        image = colours.unflatten(1, (len(self.layout), -1))
        return image.repeat_interleave(CELL_PIXELS, 1).repeat_interleave(CELL_PIXELS, 2)


def _read(layout: str) -> list[str]:
    rows = ["".join(line.split()) for line in layout.upper().strip().splitlines()]
    rows = [row for row in rows if row]
    if not 0 < (size := sum(map(len, rows))) <= MAX_CELLS:
        raise ValueError(f"A layout has from 1 to {MAX_CELLS} cells; got {size}.")
    for number, row in enumerate(rows, start=1):
        for kind in row:
            check_choice(f"cell in row {number},", kind, COLOURS)
        if len(row) != len(rows[0]):
            raise ValueError(
                f"Row {number} of the layout has {len(row)} cells, and row 1 has "
                f"{len(rows[0])}. Pad the shorter with #."
            )
    return rows


def _targets(rows: list[str]) -> list[list[int]]:
    """Return the cell that each action leads to from each cell."""
    height, width = len(rows), len(rows[0])

    def move(row: int, column: int, down: int, right: int) -> int:
        r, c = row + down, column + right
        is_open = 0 <= r < height and 0 <= c < width and rows[r][c] != "#"
        return r * width + c if is_open else row * width + column

    cells = [divmod(cell, width) for cell in range(height * width)]
    return [[move(*cell, *step) for step in MOVES] for cell in cells]
