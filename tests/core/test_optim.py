"""The quick Adam and clipping do what PyTorch's do."""

import pickle
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rlbook.core.optim import Adam, clip_gradients
from rlbook.training import Trainer


def twins():
    torch.manual_seed(0)
    return (first := nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))), deepcopy(first)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"betas": (0.5, 0.8), "eps": 0.1, "maximize": True},
        {"weight_decay": 0.1, "decoupled_weight_decay": True},
        {"amsgrad": True},
    ],
)
@pytest.mark.parametrize("has_two_groups", [False, True])
def test_adam_takes_pytorchs_steps_bit_for_bit(options, has_two_groups):
    networks = twins()
    first = [(x[0] if has_two_groups else x).parameters() for x in networks]
    pair = Adam(first[0], 0.1), torch.optim.Adam(first[1], 0.1, eps=1e-5, fused=True)
    for network, optimizer in zip(networks, pair, strict=True):
        optimizer.param_groups[0].update(options)
        if has_two_groups:
            optimizer.add_param_group({"params": network[1].parameters(), "lr": 0.3})
        decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for step in range(9):  # The last layer has a gradient only now and then.
            optimizer.zero_grad()
            if step != 5:
                used = network if step % 3 == 2 else network[0]
                used(torch.full((3,), step - 4.0)).square().sum().backward()
            optimizer.step()
            decay.step()
    assert_close(*(x.state_dict() for x in networks), atol=0, rtol=0)
    copy = pickle.loads(pickle.dumps(Adam(networks[0].parameters(), 0.2)))
    assert copy.param_groups[0]["lr"] == 0.2


@pytest.mark.parametrize("most", [0.0, 0.5, 1e3])
def test_clipping_agrees_with_pytorchs(most):
    ours, theirs = networks = twins()
    for network in networks:
        network[0](torch.ones(3)).sum().backward()
    clip_gradients([*ours.parameters()], most)
    nn.utils.clip_grad_norm_(theirs.parameters(), most)
    assert_close(*([x.grad for x in y.parameters()] for y in networks))


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
def test_a_gradient_that_is_not_finite_is_refused(bad):
    class Descent(Trainer):
        total_steps: int

        def round(self):
            self.descend(weight.sum(), torch.optim.SGD([weight], 0.1))

    weight = torch.zeros(2, device="cpu", requires_grad=True)
    weight.register_hook(lambda gradient: gradient * bad)
    with pytest.raises(FloatingPointError, match="no step was taken"):
        Descent(1, progress=False).train()
    assert not weight.any()


@pytest.mark.parametrize("name", ["mul_.Tensor", "lerp_.Scalar"])
def test_the_list_operations_run_on_a_device_with_no_kernel_for_them(name):
    """Apple's mps has none."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    assert has(f"aten::_foreach_{name}", "CompositeExplicitAutograd")
