"""Critics of actions: their size, and those of the reader's own."""

import pytest
import torch
from gymnasium.spaces import Box
from helpers import same_weights, strict
from torch import nn

from rlbook.actors import QCritic, make_actor
from rlbook.collect import rollout
from rlbook.envs import Pendulum
from rlbook.replay import ReplayBuffer
from rlbook.training import CQL, IQL, SAC, TD3


class Mine(nn.Module):
    def __init__(self, outputs=1):
        super().__init__()
        self.layer = nn.Linear(4, outputs)

    def forward(self, observation, action):
        return self.layer(torch.cat([observation, action], -1))


@pytest.mark.parametrize(
    ("inputs", "options", "wanted"),
    [
        (3, {}, [128, 128, 1]),
        (3, {"width": 8, "depth": 1}, [128, 128, 1]),
        (3, {"width": 256, "depth": 3}, [256, 256, 256, 1]),
    ],
)
def test_the_critics_follow_the_actor(inputs, options, wanted):
    env = strict(Box(-1, 1, (inputs,)), Box(-1, 1, (1,)))
    critic = SAC(env, make_actor(env, **options), 100).critic
    assert [weight.shape[-1] for weight in critic.weights] == wanted


def test_normalising_the_weights_changes_their_size_and_no_value():
    actor = make_actor(env := strict(Box(-1, 1, (3,)), Box(-1, 1, (1,))), seed=0)
    critic = SAC(env, actor, 100, seed=0).critic
    for weight, bias in zip(critic.weights, critic.biases, strict=True):
        weight.data[0] *= 5
        bias.data.normal_()
    inputs, action = torch.randn(7, 4, device="cpu").split([3, 1], 1)
    before = critic(inputs, action)
    critic.normalize_weights()
    torch.testing.assert_close(critic(inputs, action), before, atol=1e-4, rtol=1e-4)
    for weight, bias in [*zip(critic.weights, critic.biases, strict=True)][:2]:
        for one in torch.cat([weight, bias], 1):
            assert one.square().sum().item() == pytest.approx(128)


def test_training_keeps_the_weights_at_unit_size():
    env = strict(Box(-1, 1, (3,)), Box(-1, 1, (1,)))
    options = {"steps_per_update": 1, "batch_size": 8}
    trainer = SAC(env, make_actor(env), 33, warmup_steps=3, progress=False, **options)
    trainer.critic.weights[1].data *= 3
    size = trainer.train().critic.weights[1].norm(dim=1).mean().item()
    assert size == pytest.approx(1, 0.1)


def test_normalised_critics_equal_plain_layers():
    actor = make_actor(Pendulum())
    critic = QCritic(actor, layer_norm=True, seed=0)
    seen, action = torch.ones(5, 3, device="cpu"), torch.ones(5, 1, device="cpu")
    hidden = torch.cat([seen, action / 2], 1)
    for weight, bias in zip(critic.weights, critic.biases, strict=True):
        out = hidden @ weight[1] + bias[1]
        spread = (out.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
        hidden = ((out - out.mean(1, keepdim=True)) / spread).relu()
    torch.testing.assert_close(critic(seen, action)[1], out[:, 0])


def test_own_critics_get_scaled_actions_and_can_be_frozen():
    critic = QCritic(make_actor(Pendulum()), make_network=Mine)
    seen = torch.zeros(1, 3, device="cpu")
    action = torch.full((1, 1), 2.0, device="cpu", requires_grad=True)
    q = critic(seen, action, frozen=True)
    layers = [network.layer for network in critic.own]
    assert q[:, 0].tolist() == pytest.approx(
        [(x.weight[0, 3] + x.bias).item() for x in layers]
    )
    q.sum().backward()
    assert action.grad and all(x.grad is None for x in critic.parameters())


@pytest.mark.parametrize("kind", [SAC, TD3, CQL, IQL])
def test_own_critics_learn_and_resume_exactly(kind, tmp_path):
    def make(network=Mine, **options):
        source = env = Pendulum(8, seed=0)
        actor = make_actor(
            env, head="deterministic" if kind is TD3 else "probabilistic", seed=0
        )
        if kind in (CQL, IQL):
            (source := ReplayBuffer(64)).extend(rollout(env, steps=8))
        else:
            options |= {"warmup_steps": 8, "steps_per_update": 4}
        options["critic"] = network and QCritic(actor, make_network=network, seed=0)
        options |= {"seed": 0, "batch_size": 8, "progress": False}
        return kind(source, actor, 54, **options)

    whole = make().train()
    assert not same_weights(whole.critic, make().critic)
    make(pause_at=1, checkpoint=(path := tmp_path / "a.pt")).train()
    assert same_weights(whole.critic, make(resume=path).train().critic)
    with pytest.raises(ValueError, match="another network"):
        make(None, resume=path)


def test_a_wrong_critic_is_named():
    actor, one = make_actor(env := Pendulum(2)), Mine()
    for wrong in (one, lambda: one, lambda: None):
        with pytest.raises(TypeError, match="new module on each call"):
            QCritic(actor, make_network=wrong)
    data = actor(env.reset())
    with pytest.raises(ValueError, match=r"one value .* got shape \[2, 3\]"):
        QCritic(actor, make_network=lambda: Mine(3))(actor.inputs(data), data["action"])
