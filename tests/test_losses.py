import pytest
import torch
from torch import tensor

from rlbook.losses import a2c_loss, ppo_loss, reinforce_loss, standardize, value_loss


def test_reinforce_by_hand():
    assert reinforce_loss(tensor([-1.0, -2.0]), tensor([3.0, -1.0])) == 0.5


def test_a2c_by_hand_and_the_advantage_teaches_the_critic_nothing():
    log_prob = tensor([-1.0, -2.0], requires_grad=True)
    value = tensor([1.0, 1.0], requires_grad=True)
    loss = a2c_loss(log_prob, value, tensor([4.0, 0.0]))
    loss.backward()
    assert loss == 0.5 + 0.5 * 5
    assert log_prob.grad.tolist() == [-1.5, 0.5]
    assert value.grad.tolist() == [-1.5, 0.5]


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "learns"),
    [
        (1.5, 1.0, 1.2, False),
        (0.5, 1.0, 0.5, True),
        (1.5, -1.0, -1.5, True),
        (0.5, -1.0, -0.8, False),
        (1.0, 2.0, 2.0, True),
    ],
)
def test_ppo_clips_only_what_would_flatter(ratio, advantage, objective, learns):
    log_prob = tensor([ratio]).log().requires_grad_()
    loss = ppo_loss(log_prob, tensor([0.0]), tensor([advantage]))
    loss.backward()
    assert -loss.item() == pytest.approx(objective)
    assert log_prob.grad.item() == pytest.approx(-objective if learns else 0)


def test_a_huge_ratio_leaves_gradients_finite():
    log_prob = tensor([500.0, 500.0], requires_grad=True)
    ppo_loss(log_prob, torch.zeros(2), tensor([1.0, -1.0])).backward()
    assert log_prob.grad.isfinite().all()


@pytest.mark.parametrize(
    ("loss", "count"),
    [(reinforce_loss, 1), (value_loss, 1), (ppo_loss, 2), (a2c_loss, 2)],
)
def test_shapes_never_broadcast(loss, count):
    with pytest.raises(ValueError, match=r"\[2, 1\]"):
        loss(*[torch.zeros(2)] * count, torch.zeros(2, 1))


def test_standardize():
    assert standardize(tensor([1.0, 5.0])).tolist() == [-1, 1]
    assert standardize(torch.full((33,), 0.1)).tolist() == [0] * 33
    assert standardize(tensor([7.0])).tolist() == [0]
