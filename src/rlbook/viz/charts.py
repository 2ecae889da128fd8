"""Lines, bars and intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlbook.core.arrays import to_array
from rlbook.core.checks import check_choice
from rlbook.stats import interval, iqm
from rlbook.training import Run
from rlbook.viz.style import BLUE, GREY, ORANGE, SKY, escape, panels

Curves = Run | Mapping[str, Sequence[float]]
BAND_POINTS = 100  # At most, since each takes a bootstrap.


def plot_curves(
    runs: Curves | Sequence[Curves] | Mapping[str, Sequence[Curves]],
    key: str = "return",
    *,
    goal: float | None = None,
    smooth: int = 1,
    band: bool = False,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot learning curves: each seed as a thin line, and their median as a thick one.

    The median covers the steps that every seed does.

    Args:
        runs: A run, a list of runs with different seeds, or a dict of such lists by
            label. A dict of lists like ``run.curves`` can stand in for a run.
        key: Which curve to plot against ``steps``.
        goal: Where to draw a dashed line.
        smooth: How many points to average into one.
        band: In place of the seeds and their median, draw their IQM and its 95%
            confidence interval, as a paper would. It needs two seeds, and wants five.
        legend: Whether to name the labels.
        ax: Where to draw.
    """
    ax = ax or panels()[0]
    labelled = isinstance(runs, Mapping) and "steps" not in runs
    groups: Any = runs if labelled else {None: runs}
    for label, seeds in groups.items():
        seeds = seeds if isinstance(seeds, Sequence) else [seeds]
        curves = [
            _points(run.curves if isinstance(run, Run) else run, key) for run in seeds
        ]
        curves = [(_pooled(x, smooth), _pooled(y, smooth)) for x, y in curves]
        if band:
            _band(ax, curves, escape(label))
            continue
        grid = np.unique(np.concatenate([x for x, _ in curves]))
        # The median is NaN where any seed is, or it would jump when one of them ends.
        known = [np.interp(grid, x, y, np.nan, np.nan) for x, y in curves if len(x)]
        median: Any = np.median(known, axis=0) if known else []
        (line,) = ax.plot(grid, median, linewidth=2.2, label=escape(label), zorder=3)
        for x, y in curves if len(curves) > 1 else []:
            ax.plot(x, y, color=line.get_color(), linewidth=0.8, alpha=0.4)
    if goal is not None:
        ax.axhline(goal, color=GREY, linestyle="--", linewidth=1)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    name = "return in training" if key == "return" else key
    if "$" not in name and not name.startswith("_"):
        name = name.replace("_", " ")
    return _finish(ax, legend and labelled, xlabel="steps", ylabel=name)


def plot_lines(
    x: Any, lines: Mapping[str, Any], *, ax: Axes | None = None, **labels: Any
) -> Axes:
    """Plot ``{label: y}`` over ``x``. ``labels`` go to ``ax.set``, as ``xlabel=``."""
    ax = ax or panels()[0]
    x = _coordinates(x)
    marker = "o" if len(x) <= 16 else None
    for index, (label, y) in enumerate(lines.items()):
        depth = 3 - index / len(lines)  # Where lines coincide, the first is seen.
        y = _coordinates(y)
        ax.plot(x, y, label=escape(label), marker=marker, ms=4, zorder=depth)
    if x.dtype.kind == "i" and len(x) > 1:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return _finish(ax, len(lines) > 1, **labels)


def plot_bars(
    groups: Mapping[str, Any], *, ax: Axes | None = None, **labels: Any
) -> Axes:
    """Plot each group's mean as a bar, with a dot for each of its seeds.

    ``groups`` is ``{label: scores}``. ``labels`` go to ``ax.set``, as ``xlabel=``.
    """
    ax = ax or panels(height=0.8 + 0.4 * len(groups))[0]
    for row, values in enumerate(groups.values()):
        values = to_array(values).ravel()
        ax.barh(row, values.mean(), height=0.6, color=BLUE, alpha=0.45)
        if len(values) > 1:
            _dots(ax, row, values)
        else:  # On the right even of a negative bar, since the names are on the left.
            text, end = _rounded(values[0]), (max(values[0], 0), row)
            ax.annotate(
                text, end, (3, 0), textcoords="offset points", va="center", size=9
            )
    ax.margins(x=0.2)
    return _name_rows(ax, groups, **labels)


def plot_intervals(
    groups: Mapping[str, Any], *, ax: Axes | None = None, **labels: Any
) -> Axes:
    """Plot each group's seeds as dots, over their IQM and its 95% confidence interval.

    ``groups`` is ``{label: scores}``. ``labels`` go to ``ax.set``, as ``xlabel=``.
    """
    ax = ax or panels(height=0.8 + 0.5 * len(groups))[0]
    for row, scores in enumerate(groups.values()):
        low, high = interval(scores)
        ax.fill_betweenx(
            [row - 0.25, row + 0.25], low, high, color=BLUE, alpha=0.25, lw=0
        )
        ax.vlines(iqm(scores), row - 0.25, row + 0.25, color="black")
        _dots(ax, row, to_array(scores))
    return _name_rows(ax, groups, **labels)


def plot_verdicts(rows: Mapping[str, Mapping[str, bool]], **labels: Any) -> Axes:
    """Draw a grid of passes and failures. A row may leave out any column.

    ``rows`` is ``{row: {column: passed}}``. ``labels`` go to ``ax.set``.
    """
    (ax,) = panels(height=1.1 + 0.32 * len(rows))
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    for y, row in enumerate(rows.values()):
        for name, passed in row.items():
            x, colour = columns.index(name), SKY if passed else ORANGE
            ax.barh(y, 0.94, 0.88, x - 0.47, color=colour, alpha=0.35 if passed else 1)
            ax.text(x, y, "ok" if passed else "fails", ha="center", va="center", size=9)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(columns)), [*map(escape, columns)], **slant)
    return _name_rows(ax, rows, **labels)


def _coordinates(values: Any) -> np.ndarray:
    """Return values as an array, in which any names of categories stay text."""
    array = to_array(values)
    is_text = array.size and isinstance(array.flat[0], str)
    return np.vectorize(escape)(array) if is_text else array


def _dots(ax: Axes, row: int, values: np.ndarray) -> None:
    """Give each value a dot at a height of its own, so that equal ones can be seen."""
    heights = np.linspace(row - 0.25, row + 0.25, len(values) + 2)[1:-1]
    ax.plot(values, heights, "o", color=BLUE, ms=4, alpha=0.7)


def _name_rows(ax: Axes, groups: Mapping[str, Any], **labels: Any) -> Axes:
    ax.set_yticks(range(len(groups)), [*map(escape, groups)])
    ax.set_ylim(len(groups) - 0.5, -0.5)
    if max(map(abs, ax.get_xlim())) >= 10_000:  # Such labels would run together.
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _label(ax, **labels)


def _pooled(points: np.ndarray, size: int) -> np.ndarray:
    """Average groups of about ``size``. A short last group would be mostly noise."""
    groups = np.array_split(points, max(1, len(points) // size))
    return np.array([group.mean() for group in groups if len(group)])


def _rounded(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}").replace("-", "−")


def _points(curves: Mapping[str, Any], key: str) -> tuple[np.ndarray, np.ndarray]:
    check_choice("curve", key, curves)
    x, y = to_array(curves["steps"]), to_array(curves[key])
    return x[np.isfinite(y)], y[np.isfinite(y)]


def _band(ax: Axes, curves: list[tuple[np.ndarray, np.ndarray]], label: Any) -> None:
    """Draw the seeds' IQM and its interval, over the steps that they all cover."""
    start = max(min(x, default=np.inf) for x, _ in curves)
    end = min(max(x, default=-np.inf) for x, _ in curves)
    if start > end:
        raise ValueError(f"A band needs steps that all seeds cover; {label} has none.")
    grid = np.linspace(start, end, min(BAND_POINTS, max(len(x) for x, _ in curves)))
    by_step = np.transpose([np.interp(grid, x, y) for x, y in curves])
    low, high = np.transpose([interval(scores) for scores in by_step])
    (line,) = ax.plot(grid, [iqm(scores) for scores in by_step], label=label, zorder=3)
    ax.fill_between(grid, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _finish(ax: Axes, legend: bool, **labels: Any) -> Axes:
    ax.grid(alpha=0.25)
    if legend:
        ax.legend(fontsize=9, edgecolor="none")
    return _label(ax, **labels)


def _label(ax: Axes, **labels: Any) -> Axes:
    for name, x in labels.items():
        x = escape(x) if name.endswith(("label", "title")) else x
        ax.set(**{name: [*map(escape, x)] if name.endswith("labels") else x})
    ax.title.set_fontsize(10)
    return ax
