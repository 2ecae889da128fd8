"""Every value here is worked by hand."""

import math

import pytest
import torch
from torch import tensor

from rlbook import losses

LN = math.log


def test_double_q_chooses_with_one_network_and_judges_with_the_other():
    q, target_q = tensor([[1.0, 9.0, 5.0]]), tensor([[30.0, 10.0, 20.0]])
    assert losses.double_q_value(q, target_q) == 10
    assert losses.double_q_value(q, target_q, tensor([[1, 0, 1]])) == 20
    assert losses.double_q_value(q, target_q, tensor([[0, 0, 0]])).isfinite()


@pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    [
        ("q_loss", ([1.0, 2.0], [2.0, 5.0]), (1 + 9) / 2),
        (
            "q_loss",
            ([[1.0, 2.0], [2.0, 3.0]], [2.0, 5.0], [1.0, 0.5]),
            (1 + 4.5 + 2) / 4,
        ),
        ("sac_loss", ([3.0, 5.0], [-1.0, -3.0], 0.5), -5),
        ("temperature_loss", (2.0, [1.0, 3.0], -1.0), -2),
        ("bc_loss", ([-1.0, -2.0],), 1.5),
        ("cql_loss", ([[0.0, LN(3)]], [LN(3)]), LN(4 / 3)),
        ("expectile_loss", ([0.0, 0.0], [2.0, -1.0], 0.8), (3.2 + 0.2) / 2),
        ("awr_loss", ([-1.0, -2.0], [LN(2), 1000.0], 2.0), (4 + 200) / 2),
    ],
)
def test_values(name, arguments, wanted):
    assert getattr(losses, name)(*map(tensor, arguments)).item() == pytest.approx(
        wanted
    )


@pytest.mark.parametrize("name", ["q_loss", "expectile_loss", "awr_loss"])
def test_no_gradient_reaches_a_target(name):
    guess, target = (torch.full((2,), x, requires_grad=True) for x in (1.0, 0.5))
    getattr(losses, name)(guess, target).backward()
    assert guess.grad.any() and target.grad is None


@pytest.mark.parametrize(
    "name", ["q_loss", "expectile_loss", "awr_loss", "double_q_value"]
)
@pytest.mark.parametrize("shapes", [((2,), (2, 1)), ((2, 1), (2,))])
def test_shapes_that_differ_are_refused(name, shapes):
    with pytest.raises(ValueError, match="one shape"):
        getattr(losses, name)(*map(torch.ones, shapes))
