"""The look that all figures share."""

import re
from contextlib import suppress
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.mathtext import MathTextParser

from rlbook.core.picture import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY

PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]
WIDTH = 4.8  # inches
DOLLARS = re.compile(
    r"""(?P<formula>
        (?: (?<![\w$]) \$ (?=[\w\\{(\[|<+-]) | \$ (?=[\\^_]) )  # Not US$, ($) or $/h.
        (?! [^$(\[]* [)\]] )  # Nor ($k), whose bracket was opened outside.
        (?: \\. | \{[^$}\n]*\} | (?!\s[^\W\d_]{2}) [^$\\{\n] )+  # No prose.
        (?<![\s(\[/]) \$ (?![\w$])  # Not the sign of a later amount.
    ) | \\?\$""",
    re.VERBOSE,
)


def panels(
    count: int = 1, *, height: float = 0, columns: int = 1, width: float = WIDTH
) -> list[Axes]:
    """Return ``count`` axes in a new figure, one above the other.

    Args:
        count: How many axes.
        height: The height of each, in inches: by default 3 in one row, or else 2.2.
        columns: How many to put in a row. Two suit maps, and not most charts.
        width: That of the whole figure, in inches. In one of over 4.8, labels of 9
            points are too small for a phone.
    """
    rows = -(-count // columns)
    height = height or (3.0 if rows == 1 else 2.2)
    layout = ConstrainedLayoutEngine(hspace=0.08)
    # Opaque white, so that the black labels also read on a dark page.
    figure = plt.figure(
        figsize=(width, rows * height), dpi=130, facecolor="white", layout=layout
    )
    made = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in made:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
    return made


def escape(label: Any) -> str:
    """Return what makes matplotlib show a label as written, apart from its formulas."""
    label = "" if label is None else str(label)
    if not plt.rcParams["text.parse_math"]:
        return label
    # A legend leaves out what starts with "_", so put a space of no width before it.
    return "\u200b" * label.startswith("_") + DOLLARS.sub(_escape_dollars, label)


def _escape_dollars(found: re.Match[str]) -> str:
    with suppress(ValueError):
        if found["formula"] and MathTextParser("path").parse(found[0]):
            return found[0]
    return re.sub(r"\\?\$", r"\\$", found[0])
