"""An actor in a reader's hands: changed, fed images, and put in a plain loop."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import NESTED, Everything, same_weights, shake, strict
from tensordict import TensorDict
from torch import nn

from rlbook.actors import Critic, Memory, make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, GymEnv, Spaces
from rlbook.export import export_policy, load_policy
from rlbook.training import train_dqn, train_ppo, train_sac, train_td3


def noisy():
    return nn.Sequential(nn.Linear(4, 64), nn.BatchNorm1d(64), nn.Dropout())


@pytest.mark.parametrize("how", ["train", "parent", "assign"])
def test_dropout_never_changes_a_probability(how):
    actor = shake(make_actor(env := CartPole(8), encoder=noisy()))
    if how == "assign":
        actor.encoder = noisy()
    else:
        (actor if how == "train" else nn.ModuleList([actor])).train()
    data = rollout(env, actor, 5)
    torch.testing.assert_close(actor.log_prob(data), data["log_prob"])


def test_an_encoder_that_was_assigned_is_the_one_that_is_trained():
    actor = make_actor(env := CartPole(8), head="q")
    actor.encoder, before = nn.Linear(4, 64), nn.Linear(4, 64)
    before.load_state_dict(actor.encoder.state_dict())
    run = train_dqn(env, actor, 1024, tau=1, progress=False)
    assert not same_weights(actor.encoder, before)
    assert same_weights(actor.encoder, run.kept["target_actor"].encoder)


def convolved(shape, **options):
    """Return the size of what the first convolution is given."""
    env, sizes = strict(Box(0, 1, shape)), []
    actor = make_actor(env, **options)
    first = next(x for x in actor.modules() if isinstance(x, nn.Conv2d))
    first.register_forward_pre_hook(lambda _, given: sizes.append(given[0][0]))
    seen = actor(env.reset())["observation"][0]
    is_last = sizes[0].shape == seen.permute(2, 0, 1).shape and torch.equal(
        sizes[0], seen.permute(2, 0, 1)
    )
    assert is_last or torch.equal(sizes[0], seen)
    return "last" if is_last else "first"


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((10, 10, 6), "last"),
        ((6, 10, 10), "first"),
        ((8, 8, 19), "last"),
        ((19, 8, 8), "first"),
        ((12, 16, 7), "last"),
        ((7, 12, 16), "first"),
    ],
)
def test_the_channels_of_an_image_are_found(shape, channels):
    assert convolved(shape) == channels


def test_the_channels_of_a_cube_must_be_said():
    for shape in [(10, 10, 10), (9, 12, 9)]:
        with pytest.raises(ValueError, match='channels="first"'):
            convolved(shape)
    for channels in ("first", "last"):
        assert convolved((10, 10, 10), channels=channels) == channels


@pytest.mark.parametrize("train", [train_ppo, train_sac, train_td3])
def test_an_entry_whose_low_equals_its_high_is_constant(train):
    space = Box(np.float32([-1, 2]), np.float32([1, 2]))
    env, head = strict(space, space, 8), "deterministic" * (train is train_td3)
    actor = make_actor(env, head=head or "probabilistic", seed=0)
    train(env, actor, 256, batch_size=64, progress=False)
    data = rollout(env, actor, 20)
    assert (data["action"][..., 1] == 2).all() and data["action"][..., 0].std() > 0.05
    assert data["log_prob"].isfinite().all()


@pytest.mark.parametrize(
    ("name", "memory"),
    [("CartPole-v1", None), ("Pendulum-v1", "gru"), ("Taxi-v4", None)],
)
def test_one_call_acts_in_a_plain_gymnasium_loop(name, memory, tmp_path):
    actor = shake(make_actor(env := GymEnv(name, seed=0), memory=memory, seed=0), 1)
    export_policy(actor, env, tmp_path / "policy.onnx")
    data = rollout(env, actor, 60, greedy=True)[0]
    for player in (actor, load_policy(tmp_path / "policy.onnx")):
        for step in data:
            mask = step["action_mask"].numpy() if "action_mask" in step else None
            action = player.act(
                step["observation"].numpy(), step["is_init"].item(), mask
            )
            assert gymnasium.make(name).action_space.contains(action)
            np.testing.assert_allclose(action, step["action"].numpy(), atol=1e-4)


def test_it_acts_on_nested_spaces_and_a_call_points_to_it():
    actor = make_actor(strict(NESTED, NESTED))
    assert NESTED.contains(actor.act(NESTED.sample(), greedy=False))
    with pytest.raises(TypeError, match=r"actor.act\(observation\)"):
        actor(np.zeros(4))
    with pytest.raises(ValueError, match="is_init"):
        make_actor(CartPole(), memory="gru").act(np.zeros(4))


@pytest.mark.parametrize("memory", [None, "gru"])
@pytest.mark.parametrize("greedy", [False, True])
def test_the_quick_ways_give_what_the_separate_calls_do(memory, greedy):
    actor = make_actor(env := Everything(4), memory=memory, seed=0)
    data = rollout(env, actor, steps=6, greedy=greedy)
    policy, inputs = actor.read(data)
    torch.testing.assert_close(actor.log_prob(data), data["log_prob"])
    torch.testing.assert_close(policy.log_prob(data), data["log_prob"])
    torch.testing.assert_close(inputs, actor.critic_inputs(data))
    critic = Critic(actor, seed=0)
    torch.testing.assert_close(critic(data, inputs=inputs), critic(data))


@pytest.mark.parametrize("options", [5, 200])
def test_alternatives_give_the_gradient_of_the_expected_value(options):
    """Of many options only a sample is judged, which is right on average."""
    env, rows = Spaces(Discrete(1), Discrete(options), device="cpu"), 1000
    actor, worth = make_actor(env, seed=0), torch.arange(options, device="cpu") % 2.0
    bias = actor.last_layer.layer.bias
    data = TensorDict({"observation": worth.new_zeros(rows).long()}, [rows])
    policy = actor.distribution(data)
    others, probs = policy.alternatives(policy.mode["action"], actor.heads)
    assert len(probs) == min(options, 32)
    (probs * worth[others].view_as(probs)).sum(0).mean().backward()
    exact = (worth - worth.mean()) / options
    assert (bias.grad - exact).norm() < 0.15 * exact.norm()


def test_large_images_give_the_same_in_pieces_and_share_one_encoder_in_ppo():
    env = Spaces(Box(0, 255, (2, 64, 70), "uint8"), Discrete(3), device="cpu")
    actor = make_actor(env, seed=0)
    images = torch.randint(256, (10, 15, 2, 64, 70), device="cpu").byte()
    data = TensorDict({"observation": images}, [10, 15])
    actor.normalizer.update(images)
    assert abs(actor.normalizer.parts[0].mean - 127.5) < 1
    whole = actor.encoder(actor.inputs(data))
    torch.testing.assert_close(actor.features(data), whole, atol=1e-4, rtol=0)
    critic = Critic(actor, share_encoder=True)
    assert not any(isinstance(x, torch.nn.Conv2d) for x in critic.modules())
    by_read = critic(data, inputs=actor.read(data)[1])
    for value in (critic(data), critic.head(whole, data)):
        torch.testing.assert_close(value, by_read, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
@pytest.mark.parametrize("chance", [0, 0.03, 0.5])
def test_a_sequence_gives_the_outputs_and_gradients_of_its_steps(kind, chance):
    torch.manual_seed(0)
    with torch.device("cpu"):
        memory, inputs = Memory(kind, 3, 5), torch.randn(4, 40, 3)
        first, is_init = torch.randn(4, memory.state_size), torch.rand(4, 40) < chance
    state, plain = first, []
    for t in range(40):
        plain.append(state := memory.step(inputs[:, t], state, is_init[:, t]))
    plain = torch.stack(plain, dim=1)
    torch.testing.assert_close(memory(inputs, first, is_init), plain)
    sides = memory.outputs(inputs, first, is_init), plain[..., :5]
    weights = [*memory.parameters()]
    found = [(x, torch.autograd.grad(x.square().mean(), weights)) for x in sides]
    torch.testing.assert_close(*found)
