import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from helpers import counters
from matplotlib.text import Text
from PIL import Image

from rlbook import viz
from rlbook.collect import rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum
from rlbook.stats import interval
from rlbook.viz.style import escape


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_thick_curve_is_the_median_of_the_seeds():
    rows = [[0, np.nan, 2], [1, 5, 3], [9, 9, 9]]
    ax = viz.plot_curves({"PPO": [{"steps": [1, 2, 3], "return": row} for row in rows]})
    assert ax.lines[0].get_ydata().tolist() == [1, 5, 3]
    assert len(ax.lines) == 4
    assert ax.get_legend().get_texts()[0].get_text() == "PPO"


def test_the_median_does_not_jump_when_a_seed_ends():
    seeds = [([1, 2], [9, 9]), ([1, 2], [8, 8]), ([1, 3], [0, 0])]
    ax = viz.plot_curves([{"steps": x, "return": y} for x, y in seeds])
    np.testing.assert_equal(ax.lines[0].get_ydata(), [8, 8, np.nan])


def test_smoothing_leaves_no_point_to_stand_alone():
    ax = viz.plot_curves({"steps": range(5), "return": [3, 3, 3, 3, 9]}, smooth=2)
    assert ax.lines[0].get_ydata().tolist() == [3, 6]


def test_a_run_in_which_no_episode_ended_gives_an_empty_plot():
    ax = viz.plot_curves({"steps": [1], "return": [np.nan]})
    assert len(ax.lines[0].get_ydata()) == 0


def test_a_rollouts_lines_break_between_episodes():
    data = rollout(counters(2), steps=5)
    line, ends = viz.plot_rollout(data, data["observation"][..., 0]).lines
    np.testing.assert_equal(line.get_ydata(), [0, 1, np.nan, 0, 1, np.nan, 0])
    assert (ends.get_label(), ends.get_xdata().tolist()) == ("truncated", [1, 3])


def test_a_value_map_prints_each_cell():
    world = GridWorld(layout="S.G", step_reward=0.0)
    ax = viz.plot_values(world, world.values(gamma=0.5), actions=torch.ones(3))
    assert [text.get_text() for text in ax.texts] == [
        "→\n0.50",
        "start",
        "→\n1.00",
        "goal",
    ]


@pytest.mark.parametrize(
    "make", [CartPole, Pendulum, GridWorld, lambda: GymEnv("CartPole-v1")]
)
def test_an_animation_needs_no_display(make, monkeypatch, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    animation = viz.animate(make(), steps=5, alt='"><script>')
    assert Image.open(io.BytesIO(animation.gif)).n_frames == 6
    assert "<script>" not in animation._repr_html_()
    animation.save(tmp_path / "agent.gif")
    assert (tmp_path / "agent.gif").read_bytes() == animation.gif


def test_an_animation_stops_with_its_episode():
    animation = viz.animate(GridWorld(layout="S.G"), lambda data: torch.ones(1).long())
    assert Image.open(io.BytesIO(animation.gif)).n_frames == 3


def test_an_env_that_cannot_draw_says_how():
    with pytest.raises(ValueError, match="rgb_array"):
        viz.animate(counters(2))


def test_an_interval_plot_shows_the_band_the_iqm_and_every_seed():
    ax = viz.plot_intervals({"a": [0, 2]})
    band, line = (found.get_paths()[0].vertices[:, 0] for found in ax.collections)
    assert sorted(set(band)) == [0, 2]
    assert set(line) == {1}
    assert ax.lines[0].get_xdata().tolist() == [0, 2]


def test_verdicts_land_in_their_row_and_column():
    ax = viz.plot_verdicts({"a": {"x": True}, "b": {"y": False, "x": True}})
    found = {text.get_position(): text.get_text() for text in ax.texts}
    assert found == {(0, 0): "ok", (1, 1): "fails", (0, 1): "ok"}


@pytest.mark.parametrize("name", ["agent.mp4", "agent.gif.png"])
def test_a_gif_is_not_saved_under_another_formats_name(name, tmp_path):
    animation = viz.animate(CartPole(), steps=1)
    with pytest.raises(ValueError, match=f"must end in .gif; got '{name}'"):
        animation.save(tmp_path / name)
    assert not list(tmp_path.iterdir())
    animation.save(tmp_path / "agent.GIF")


def every_plot(label):
    """Yield each plot, and how many times it is given the label."""
    data, curves = rollout(counters(2), steps=3), {"steps": [1, 2], label: [1, 2]}
    named = {"title": label, "xlabel": label}
    yield viz.plot_curves({label: [curves]}, label), 2
    ticks = {"xticks": [1], "xticklabels": [label]}
    yield viz.plot_lines([1], {label: [1], "b": [2]}, **named, **ticks), 4
    yield viz.plot_lines([label, "b"], {"a": [1, 2]}), 1
    yield viz.plot_lines(np.array([label], object), {"a": [label]}), 2
    yield viz.plot_bars({Path(label): [1]}, **named), 3
    yield viz.plot_intervals({label: [1, 2]}, **named), 3
    yield viz.plot_verdicts({label: {label: True}}, **named), 4
    yield viz.plot_rollout(data, label=label), 1
    yield viz.plot_paths(data, torch.rand(1, 3, 2), title=label), 1
    yield viz.plot_values(GridWorld(layout="SG"), title=label), 1
    yield (
        viz.plot_diagram({label: (0.2, 0.5), "b": (0.8, 0.5)}, [(label, "b", label)]),
        2,
    )


def as_drawn(ax):
    """Return each text as matplotlib hands it to the renderer, and if it is maths."""
    ax.figure.draw_without_rendering()
    texts = {text for text in ax.figure.findobj(Text) if text.get_visible()}
    drawn = [text._preprocess_math(text.get_text()) for text in texts]
    return [(text.lstrip("\u200b"), is_maths) for text, is_maths in drawn]


@pytest.mark.parametrize("label", ["cost ($) vs gain ($)", "$a_1_b$", "_base", "$r_t$"])
def test_a_label_is_text_wherever_it_goes_unless_it_is_a_formula(label):
    for ax, count in every_plot(label):
        assert as_drawn(ax).count((label, label == "$r_t$")) == count


PRICES = ["$5 vs $10", "$5-$10", "5$ or 10$", "5$-10$", "$5 or 10$", "$$", "$a\nb$"]
PRICES += ["x [$], y [$]", "($)/($)", "US$/AU$", "k$/M$", "$/h vs h/$", "$HOME/$USER"]
PRICES += ["a ($k), b ($M)", "a ($k), b (M$)", "in $, of $", "cost_a ($) - cost_b ($)"]
FORMULAS = [r"$P$ and $\hat V$ at $s_{t+1}$", r"TD($\lambda$)", r"$\lambda$-return"]
FORMULAS += ["m$^2$", "$Q(s, a)$", r"$1/(1 - \gamma)$", r"$\text{mean return}_{t}$"]


@pytest.mark.parametrize(
    ("label", "drawn"),
    [
        *((text, (text, False)) for text in PRICES),
        *((text, (text, True)) for text in FORMULAS),
        (r"\$x\$", ("$x$", False)),
        ("$5 for $r_t$", (r"\$5 for $r_t$", True)),
    ],
)
def test_only_a_formula_is_typeset(label, drawn):
    text = Text(text=escape(label))
    assert text._preprocess_math(text.get_text()) == drawn


def test_a_label_with_an_underscore_outlasts_a_new_legend():
    ax = viz.plot_lines([1], {"_a": [1]})
    viz.plot_lines([1], {"b": [1], "c": [2]}, ax=ax)
    assert len(ax.get_legend().get_texts()) == 3


@pytest.mark.parametrize("size", [0.5, 9e2, 3e4, 1e5, -1e5])
@pytest.mark.parametrize(
    ("plot", "shares"), [(viz.plot_bars, [1]), (viz.plot_intervals, [0, 0.3, 0.6, 1])]
)
def test_the_ticks_of_rows_side_by_side_stay_apart(plot, shares, size):
    ax = plot(
        {"2048 envs": [size * x for x in shares]},
        ax=viz.panels(2, columns=2, width=7.2)[0],
    )
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(a.x1 + 2 < b.x0 for a, b in zip(boxes, boxes[1:], strict=False))


@pytest.mark.parametrize(
    ("value", "text"), [(99.7, "100"), (9.97, "10"), (0.25, "0.25")]
)
def test_the_value_of_a_bar_is_a_plain_number(value, text):
    assert viz.plot_bars({"": [value]}).texts[0].get_text() == text


@pytest.mark.parametrize("value", [-1e5, -0.25, 1e5])
def test_the_value_of_a_bar_stays_off_the_bar_and_its_name(value):
    ax = viz.plot_bars(
        {"2048 envs": [value]}, ax=viz.panels(2, columns=2, width=7.2)[0]
    )
    ax.figure.canvas.draw()
    written, *others = [*ax.texts, *ax.patches, *ax.get_yticklabels(), ax.spines.left]
    box = written.get_window_extent()
    assert all(box.x0 > other.get_window_extent().x1 for other in others)


def test_a_band_is_the_iqm_and_its_interval_where_all_seeds_reach():
    levels = [0, 1, 2, 3, 100]
    seeds = [{"steps": [0, 10, 20], "return": [x, x + 10, x + 20]} for x in levels]
    seeds[0] = {"steps": [0, 10], "return": [0, 10]}
    ax = viz.plot_curves(seeds, band=True)
    (line,), (band,) = ax.lines, ax.collections
    assert line.get_xydata().tolist() == [[0, 2], [5, 7], [10, 12]]
    edges = {y for x, y in band.get_paths()[0].vertices if x == 0}
    assert edges == set(interval(levels))
