"""The GRPO chapter's trainer and loss, on models that the chapter does not try."""

import pytest
import torch
from torch import nn

from book.projects.chapter import definitions

chapter = definitions("36-grpo", ["advantages", "grpo_loss", "GroupRL"])


def test_a_model_with_dropout_starts_at_no_distance_from_its_reference():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(4, 8), nn.Dropout(0.5), nn.Linear(8, 4))

    def verify(prompts, completions):
        return (completions[:, 0] == 1).float()

    prompts, settings = torch.tensor([[0], [2]]), {"seed": 0, "progress": False}
    run = chapter["GroupRL"](model, prompts, verify, 3, 256, **settings).train()
    first, second = run.curves["kl"]
    assert first == 0 and second != 0


@pytest.mark.parametrize("junk", [-torch.inf, -1e9, torch.nan])
@pytest.mark.parametrize("which", [[0], [1], [2], [0, 1, 2]])
def test_a_masked_token_adds_nothing_to_the_loss_or_its_gradient(junk, which):
    def loss_and_gradient(values, mask):
        now, old, reference = values.requires_grad_()
        loss = chapter["grpo_loss"](now, old, reference, torch.ones(1), mask, 0.1)
        return loss, torch.autograd.grad(loss, values)[0]

    values = torch.tensor([[[-1.0, -2, -1]], [[-1.1, -2, -1]], [[-0.5, -3, -1]]])
    values[which, :, 2] = junk
    mask = torch.tensor([[True, True, False]])
    loss, gradient = loss_and_gradient(values.clone(), mask)
    wanted, unpadded = loss_and_gradient(values[..., :2].clone(), mask[:, :2])
    torch.testing.assert_close(loss, wanted)
    torch.testing.assert_close(gradient, nn.functional.pad(unpadded, (0, 1)))
