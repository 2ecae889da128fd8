import numpy as np
import pytest
import torch

from rlbook.stats import interval, iqm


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


def test_an_interval_of_two_scores_by_hand():
    # The redrawn means are 0, 1 and 2, with chances of 1/4, 1/2 and 1/4.
    assert interval([0, 2]) == (0, 2) and interval([0, 2], confidence=0.4) == (1, 1)
    assert interval([0, 2], baseline=[5, 5, 5]) == (-5, -3)


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    studies = np.random.default_rng(0).normal(3, 1, (200, 20))
    assert (
        0.88 < np.mean([low < 3 < high for low, high in map(interval, studies)]) < 0.99
    )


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
