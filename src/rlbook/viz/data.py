"""Rollouts and value maps."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.arrays import to_array
from rlbook.envs import GridWorld
from rlbook.envs.gridworld import COLOURS
from rlbook.viz.style import ORANGE, SKY, escape, panels

MAX_ENVS = 4
DIVERGING = LinearSegmentedColormap.from_list("value", [ORANGE, "white", SKY])
TAG: dict[str, Any] = {"size": 9, "va": "top"}
START: dict[str, Any] = {"fill": False, "linewidth": 1.2, "zorder": 2}


def plot_rollout(
    data: TensorDict,
    values: Tensor | None = None,
    *,
    label: str = "reward",
    ax: Axes | None = None,
) -> Axes:
    """Plot one number for each step of the first four envs, and mark episode ends.

    Lines break between episodes. A cross is a termination and a ring is a truncation.

    Args:
        data: A rollout.
        values: What to plot, in the batch shape of ``data``. By default, the reward.
        label: What to call it.
        ax: Where to draw.
    """
    values = data["next", "reward"] if values is None else values
    if data.ndim != 2 or values.shape != data.shape:
        raise ValueError(
            f"Expected a rollout and values, both [num_envs, steps]; got "
            f"{list(data.shape)} and {list(values.shape)}."
        )
    ax = ax or panels()[0]
    outcome, y = data["next"][:MAX_ENVS], to_array(values[:MAX_ENVS]).astype(float)
    steps = np.arange(y.shape[1], dtype=float)
    for env, done in enumerate(to_array(outcome["done"])):
        gaps = done.nonzero()[0] + 1
        x, row = np.insert(steps, gaps, np.nan), np.insert(y[env], gaps, np.nan)
        ax.plot(x, row, ".-", markersize=3, label=f"env {env}")
    for flag, marker in {"terminated": "x", "truncated": "o"}.items():
        rows, ends = to_array(outcome[flag]).nonzero()
        if len(ends):
            look: dict[str, Any] = {"color": "black", "fillstyle": "none", "ms": 8}
            ax.plot(ends, y[rows, ends], marker, label=flag, **look)
    ax.set(xlabel="step of the rollout", ylabel=escape(label))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        fontsize=9,
        frameon=False,
        columnspacing=1.2,
    )
    return ax


def plot_paths(
    data: TensorDict, points: Tensor, *, title: str = "", ax: Axes | None = None
) -> Axes:
    """Plot each env's first episode as a path in the plane, with a dot at its end.

    Args:
        data: A rollout.
        points: ``[num_envs, steps, 2]``.
        title: What the plot shows.
        ax: Where to draw.
    """
    ax = ax or panels()[0]
    for path, done in zip(
        to_array(points), to_array(data["next", "done"]), strict=True
    ):
        x, y = path[: done.argmax() + 1 if done.any() else None].T
        ax.plot(x, y, "-o", markevery=[-1], markersize=4, linewidth=1.2)
    ax.set(xlabel="x", ylabel="y", aspect="equal")
    ax.set_title(escape(title), fontsize=10)
    return ax


def plot_values(
    world: GridWorld,
    values: Tensor | None = None,
    *,
    actions: Tensor | None = None,
    title: str = "",
    limit: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a grid world, with a value or an arrow or both in each floor cell.

    A start has a black border.

    Args:
        world: The grid world.
        values: One for each cell: blue above 0, and orange below.
        actions: One for each cell.
        title: What the map shows.
        limit: The size of value that gets the full colour.
        ax: Where to draw.
    """
    ax = ax or panels(height=2.8)[0]
    height, width = len(world.layout), len(world.layout[0])
    for name, given in {"values": values, "actions": actions}.items():
        if given is not None and given.shape != (height * width,):
            raise ValueError(
                f"Expected {name} of shape [{height * width}], one for each cell; got "
                f"{list(given.shape)}."
            )
    is_narrow = ax.bbox.width / ax.figure.dpi / width < 0.45  # Inches for each cell.
    for cell, kind in enumerate("".join(world.layout)):
        row, column = divmod(cell, width)
        colour: Any = COLOURS[kind]
        words = [{"G": "goal", "X": "pit", "S": "start"}.get(kind, "")]
        if kind in ".S" and (values is not None or actions is not None):
            words = [] if actions is None else ["↑→↓←"[int(actions[cell])]]
            if values is not None:
                value = values[cell].item()
                colour = DIVERGING(0.5 + 0.5 * value / limit)
                number = f"{value:z.2f}".replace("-", "−")
                words.append(re.sub(r"\b0\.", ".", number) if is_narrow else number)
        ax.add_patch(Rectangle((column, row), 1, 1, facecolor=colour, edgecolor="0.8"))
        ink = "white" if kind in "GX" else "black"
        text = "\n".join(words)
        look: dict[str, Any] = {"c": ink, "size": 15 if len(text) == 1 else 9}
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", **look)
        if kind == "S" and text != "start":
            ax.add_patch(Rectangle((column + 0.03, row + 0.03), 0.94, 0.94, **START))
            if row + 1 == height:
                ax.text(column + 0.5, height + 0.05, "start", ha="center", **TAG)
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_title(escape(title), fontsize=10)
    ax.set_axis_off()
    return ax
