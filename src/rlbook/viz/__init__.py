r"""Pictures of agents and their data, made without a display.

Each plot draws on the ``ax`` that it is given, or on a new figure, and returns the
axes. :func:`play`, :func:`explore` and the others that return a :class:`Live` make
figures that the reader can touch.

A label is shown as it is written, so ``"cost ($) vs gain ($)"``, ``"$5 vs $10"`` and
``"US$/AU$"`` are text. For maths, set a formula between dollar signs, as a word of its
own and with no prose inside: ``"reward $r_t$"``. One that matplotlib cannot read stays
text, and ``\$`` is always a dollar sign. Text that you add follows matplotlib's rules.
"""

from rlbook.viz.animation import Animation, animate
from rlbook.viz.charts import (
    plot_bars,
    plot_curves,
    plot_intervals,
    plot_lines,
    plot_verdicts,
)
from rlbook.viz.data import plot_paths, plot_rollout, plot_values
from rlbook.viz.diagram import plot_diagram
from rlbook.viz.live import Live
from rlbook.viz.playing import play
from rlbook.viz.sliders import explore
from rlbook.viz.style import panels
from rlbook.viz.toys import edit_grid, play_bandit, play_search, unfold

__all__ = [
    "Animation",
    "Live",
    "animate",
    "edit_grid",
    "explore",
    "panels",
    "play",
    "play_bandit",
    "play_search",
    "plot_bars",
    "plot_curves",
    "plot_diagram",
    "plot_intervals",
    "plot_lines",
    "plot_paths",
    "plot_rollout",
    "plot_values",
    "plot_verdicts",
    "unfold",
]
