"""The helpers that check a chapter's claims and a reader's answers."""

import logging
import math

import numpy as np
import pytest
import torch

from rlbook.notebook import exercise, expect, verify


@pytest.mark.parametrize(
    ("value", "marks", "words"),
    [
        (3, {"above": 3}, "above 3, but found 3"),
        ([torch.tensor(5.0), 1], {"above": 2}, "above 2, but found 1"),
        (np.array([[1, 9]]), {"above": 0, "below": 4}, "below 4, but found 9"),
        ([1, 5], {"below": [2, 4]}, "below 4, but found 5"),
        ([9, math.nan], {"above": 0}, "found nan"),
        ([1, 2.5], {"near": [1, 2], "within": 0.1}, "at most 0.1, but found 0.5"),
        ([], {"above": 0}, "no numbers"),
    ],
)
def test_a_false_claim_gives_its_words_and_its_worst_number(value, marks, words):
    with pytest.raises(AssertionError, match=f"^It learns: .*{words}"):
        expect("It learns", value, **marks)


def test_a_true_claim_logs_its_closest_call(caplog):
    with caplog.at_level(logging.DEBUG, "rlbook.claims"):
        expect("100% learn", torch.tensor([7.0, 4.0], requires_grad=True), above=3)
        expect("They agree", [1, 2], near=[1, 2], within=0)
    assert caplog.messages == ["100% learn", "They agree"]
    assert caplog.records[0].facts == {"relation": "above", "value": 4, "mark": 3}


def test_a_claim_needs_a_mark_of_a_shape_that_fits():
    with pytest.raises(TypeError, match="needs a mark"):
        expect("It learns", False)
    with pytest.raises(ValueError, match="do not fit"):
        expect("They agree", torch.ones(3), near=torch.ones(3, 1))


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (lambda x: x.mul_(2), "Correct!"),
        (
            lambda x: x * x,
            "Not yet. Squared.\nGiven x = [1.0, 3.0]\nit gave [1.0, 9.0]",
        ),
        (lambda x: 2 * x[:, None], "Not yet. Given x = [1.0, 3.0]\nit gave [[2.0], "),
        (lambda x: None, "Not yet. Given x = [1.0, 3.0]\nit gave None\nand should"),
    ],
)
def test_an_answer_gets_only_the_hint_for_its_own_mistake(answer, verdict):
    mistakes = {"Added.": [3, 5], "Squared.": [1, 9]}
    given = {"x": torch.tensor([1.0, 3.0])}
    check = exercise(lambda f: verify(f, given=given, gives=[2, 6], mistakes=mistakes))
    check(answer)
    assert check.verdict.startswith(verdict)
    assert check.passed == (verdict == "Correct!")
