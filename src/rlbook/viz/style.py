"""The look that all figures share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from rlbook.core.picture import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY

PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]
WIDTH = 7.2  # inches


def panels(count: int = 1, *, height: float = 3.0, columns: int = 0) -> list[Axes]:
    """Return ``count`` axes, side by side in a new figure as wide as the page.

    Args:
        count: How many axes.
        height: The height of each, in inches.
        columns: How many to put in a row. By default, all.
    """
    columns = columns or count
    rows = -(-count // columns)
    # Opaque white, so that the black labels also read on a dark page.
    figure = plt.figure(
        figsize=(WIDTH, rows * height), dpi=130, facecolor="white", layout="constrained"
    )
    made = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in made:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
    return made
