import pytest
import torch
from torch import distributions as reference

from rlbook.actors import Categorical, TanhNormal
from rlbook.core.random import seeded

CPU = torch.device("cpu")


def test_categorical_agrees_with_pytorch():
    with seeded(0, CPU):
        logits = 2 * torch.randn(3, 5)
        ours, theirs = Categorical(logits), reference.Categorical(logits=logits)
        drawn = ours.sample((20_000,))
    torch.testing.assert_close(ours.log_prob(drawn), theirs.log_prob(drawn))
    torch.testing.assert_close(ours.entropy(), theirs.entropy())
    frequency = torch.nn.functional.one_hot(drawn).float().mean(0)
    torch.testing.assert_close(frequency, theirs.probs, atol=0.015, rtol=0)


@pytest.mark.parametrize(("loc", "scale"), [(0, 1), (1.5, 0.3), (-1, 2)])
def test_tanh_normal_agrees_with_pytorch(loc, scale):
    loc, scale = torch.tensor([loc, scale], dtype=torch.float64)
    steps = [
        reference.TanhTransform(cache_size=1),
        reference.AffineTransform(5, 3, cache_size=1),
    ]
    theirs = reference.TransformedDistribution(reference.Normal(loc, scale), steps)
    ours = TanhNormal(loc, scale, 2.0, 8.0)
    points = torch.linspace(2.01, 7.99, 50, dtype=torch.float64)
    torch.testing.assert_close(
        ours.log_prob(points), theirs.log_prob(points), atol=1e-6, rtol=0
    )
    with seeded(0, CPU):
        entropy = -theirs.log_prob(theirs.sample((200_000,))).mean()
    assert ours.entropy().item() == pytest.approx(entropy.item(), abs=0.02)


def test_a_reparameterised_draw_has_pytorchs_density_and_gradients():
    def draw(is_ours):
        weights = torch.tensor([[0.5, -1.0], [0.3, 1.2]], requires_grad=True)
        steps = [
            reference.TanhTransform(cache_size=1),
            reference.AffineTransform(5, 3, cache_size=1),
        ]
        with seeded(0, CPU):
            if is_ours:
                action, log_prob = TanhNormal(*weights, 2, 8).rsample_with_log_prob()
            else:
                head = reference.TransformedDistribution(
                    reference.Normal(*weights), steps
                )
                log_prob = head.log_prob(action := head.rsample())
        return action, log_prob, torch.autograd.grad((action * log_prob).sum(), weights)

    torch.testing.assert_close(draw(True), draw(False))


def test_tanh_normal_by_hand():
    density = TanhNormal(torch.zeros(1), torch.ones(1), 2, 8).log_prob(
        torch.tensor([5.0])
    )
    assert density.item() == pytest.approx(-2.0176, abs=1e-4)


@pytest.mark.parametrize("far", [-30.0, 30.0])
def test_a_saturated_tanh_normal_stays_finite_and_exact(far):
    loc = torch.tensor([far], requires_grad=True)
    head = TanhNormal(loc, torch.ones(1), 2, 8)
    action = head.rsample()
    assert 2 <= action <= 8
    exact = head.log_prob(action.detach(), raw=loc.detach())
    # log N(0) - log 3 - log(1 - tanh²(30)), where the last is log 4 - 60.
    assert exact.item() == pytest.approx(-2.01755 + 60 - 1.38629, abs=1e-3)
    (exact + head.log_prob(action) + head.entropy()).backward()
    assert loc.grad.isfinite().all()
