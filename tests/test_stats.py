import numpy as np
import pytest
import scipy
import torch

from rlbook import stats
from rlbook.stats import interval, iqm, mean_interval


@pytest.mark.parametrize(
    ("scores", "wanted"),
    [
        ([7], 7),
        ([1, 2, 6], 3),
        ([100, 1, 3, -50], 2),
        ([0, 0, 1, 2, 3, 4, 5, 9, 9, 9], 4),
    ],
)
def test_iqm_by_hand_from_any_container(scores, wanted):
    forms = [tuple(scores), np.array(scores), torch.tensor(scores)]
    for given in [scores, *forms, list(torch.tensor(scores))]:
        assert iqm(given) == wanted


@pytest.mark.parametrize(
    "scores", [[500, 500, 40], [500, 500, 480, 210, 35], [-80] * 4 + [-81] * 5 + [-500]]
)
def test_the_ends_are_scores_that_can_occur(scores):
    low, high = interval(scores)
    assert min(scores) <= low <= iqm(scores) <= high <= max(scores)
    assert interval([5, 5, 5]) == (5, 5) and interval([5, 5], [2, 2]) == (3, 3)


def test_it_is_scipys_percentile_interval_at_hesterbergs_level():
    scores = np.random.default_rng(0).normal(size=12)
    level = 2 * scipy.stats.norm.cdf(2.201 * np.sqrt(12 / 11)) - 1  # t, from a table.
    wanted = scipy.stats.bootstrap(
        [scores],
        lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        confidence_level=level,
        method="percentile",
        rng=0,
    )
    assert interval(scores) == pytest.approx(wanted.confidence_interval, abs=0.04)


SHAPES = {
    "Normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "some fail": lambda rng, size: rng.normal(10 * (rng.random(size) > 0.3)),
}


@pytest.mark.parametrize("seeds", [3, 5, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_hold_the_truth_as_often_as_they_say(shape, seeds, monkeypatch):
    monkeypatch.setattr(stats, "RESAMPLES", 300)
    rng = np.random.default_rng(0)
    truth = np.sort(SHAPES[shape](rng, 100_000))[25_000:75_000].mean()
    pairs = SHAPES[shape](rng, (500, 2, seeds))
    alone = np.array([interval(ours) for ours, _ in pairs]) - truth
    apart = np.array([interval(*pair) for pair in pairs])
    # Each mark is three standard errors of these 500 studies below what is stated.
    # For three seeds or five, that is how often their whole range holds the truth.
    marks = {3: 0.69, 5: 0.835 if shape == "some fail" else 0.9, 20: 0.92}
    assert (alone.prod(1) < 0).mean() > marks[seeds]
    assert (apart.prod(1) < 0).mean() > (0.85 if seeds == 3 else 0.92)
    if (shape, seeds) == ("Normal", 20):
        assert (alone.prod(1) < 0).mean() < 0.98  # Nor is it wider than it need be.


@pytest.mark.parametrize(
    ("count", "confidence", "t"),
    [(2, 0.95, 12.706), (2, 0.999, 636.62), (6, 0.9, 2.015), (30, 0.99, 2.756)]
    + [(2_000_000, 0.95, 1.96)],
)
def test_the_interval_of_a_mean_follows_students_table(count, confidence, t):
    low, high = mean_interval(torch.arange(count) % 2 == 0, confidence=confidence)
    assert (low + high) / 2 == pytest.approx(0.5)
    assert high - low == pytest.approx(t / np.sqrt(count - 1), rel=2e-4)


def test_the_interval_of_a_mean_at_its_limits():
    assert mean_interval([3] * 10) == (3, 3)
    with pytest.raises(ValueError, match="2 values or more"):
        mean_interval([3])
    with pytest.raises(ValueError, match="below 1; got 95"):
        mean_interval([3, 4], confidence=95)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([], "one score for each seed"),
        (torch.ones(3, 100), "Average each seed's episodes"),
        ([1, np.nan], "NaN"),
        ([1], "from 2 to 1000"),
        (np.ones(10**6), "from 2 to 1000"),
    ],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(ValueError, match=message):
        interval(scores)
