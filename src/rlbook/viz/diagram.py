"""Boxes and arrows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rlbook.viz.style import BLUE, GREY, WIDTH, escape, panels

BOX = {"boxstyle": "round,pad=0.5", "facecolor": "#E3F1FA", "edgecolor": BLUE}
CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "size": 10}


def plot_diagram(
    boxes: Mapping[str, tuple[float, float]],
    arrows: Sequence[tuple[str, str, str]],
    *,
    height: float = 1.6,
    width: float = WIDTH,
) -> Axes:
    """Draw named boxes and labelled arrows between them.

    Args:
        boxes: Each box's text and place. The figure runs from 0 to 1 both ways.
        arrows: ``(from, to, label)``, naming boxes by the first line of their text.
            Two arrows between one pair of boxes bend apart.
        height: The figure's height in inches.
        width: Its width, as for :func:`panels`.
    """
    (ax,) = panels(height=height, width=width)
    ax.set_axis_off()
    drawn = {
        text.split("\n")[0]: ax.text(*place, escape(text), bbox=BOX, **CENTRED)
        for text, place in boxes.items()
    }
    pairs = {(start, end) for start, end, _ in arrows}
    for start, end, label in arrows:
        ends = np.array([drawn[name].get_position() for name in (start, end)])
        bend = 0.25 if (end, start) in pairs else 0.0
        arrow = {
            "arrowstyle": "-|>",
            "color": GREY,
            "connectionstyle": f"arc3,rad={-bend}",
            "patchA": drawn[start].get_bbox_patch(),
            "patchB": drawn[end].get_bbox_patch(),
        }
        ax.annotate("", tuple(ends[1]), tuple(ends[0]), arrowprops=arrow)
        # Put the label on the arrow's left, clear of its highest point. In points:
        dx, dy = (ends[1] - ends[0]) * np.array([width, height]) * 72
        offset = np.array([-dy, dx]) * (bend / 2 + 9 / np.hypot(dx, dy))
        look = {**CENTRED, "textcoords": "offset points", "size": 9}
        if abs(dy) > 0.3 * abs(dx):
            look["ha"] = "left" if dy < 0 else "right"
        ax.annotate(escape(label), tuple(ends.mean(0)), tuple(offset), **look)
    return ax
