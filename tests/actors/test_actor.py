import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import NESTED, Everything, same_weights, shake, strict
from tensordict import TensorDict
from torch import nn
from torch.distributions import Bernoulli, Beta, Normal

from rlbook.actors import Actor, Categorical, Critic, TanhNormal, make_actor
from rlbook.actors.normalize import Moments, image_shape
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.losses import ppo_loss

INF = np.inf
ACTIONS = [
    Discrete(3, start=-1),
    MultiDiscrete([[2, 4], [3, 3]]),
    MultiBinary((2, 2)),
    Box(-0.1, 0.1, (2, 2), np.float64),
    Box(2, 8, ()),
    Box(-INF, INF, (2,)),
    Box(5, INF, (2,)),
    Box(-INF, -5, (2,)),
    Box(np.float32([0, -INF, 1]), np.float32([1, 0, 1])),
    Box(0, 9, (2,), np.int64),
    NESTED,
]


@pytest.mark.parametrize("space", ACTIONS, ids=str)
@pytest.mark.parametrize("size", [0, 30])
def test_actions_are_in_the_space_and_log_probs_can_be_recomputed(space, size):
    env = strict(action_space=space)  # It asserts that its space contains each action.
    actor = make_actor(env, seed=0)
    shake(actor.network.parts[0].layer, size)
    rollout(env, steps=5)
    rollout(env, actor, steps=5, greedy=True)
    data = rollout(env, actor, steps=20)
    assert data["log_prob"].shape == (3, 20)
    assert data["log_prob"].isfinite().all()
    torch.testing.assert_close(
        actor.log_prob(data), data["log_prob"], atol=1e-4, rtol=1e-4
    )


def test_an_edited_action_is_not_judged_by_its_old_draw():
    env = Pendulum(2)
    actor = make_actor(env)
    data = actor(env.reset()).set("action", torch.ones(2, 1))
    torch.testing.assert_close(
        actor.log_prob(data), actor.log_prob(data.exclude("raw_action"))
    )


def test_a_bare_call_samples_and_greedy_is_asked_for():
    env = CartPole(200)
    actor, data = make_actor(env), env.reset().set("observation", torch.ones(200, 4))
    assert len(actor(data)["action"].unique()) == 2
    assert len(actor(data, greedy=True)["action"].unique()) == 1


def test_a_seed_decides_the_weights():
    first, again, other = (make_actor(CartPole(), seed=seed) for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)


class Constant(nn.Module):
    def __init__(self, **outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, x):
        return {
            name: {key: torch.tensor([v]).repeat(len(x), 1) for key, v in given.items()}
            for name, given in self.outputs.items()
        }


UNIFORM, UNIT = {"logits": [0.0] * 4}, {"loc": [0.0, 0.0], "scale": [1.0, 1.0]}
TWO_HEADS = Dict(pick=Discrete(4), push=Box(-INF, INF, (2,)))
FAMILIES = {"pick": Categorical, "push": Normal}


def blank(*shape, **entries):
    return TensorDict({"observation": torch.zeros(*shape, 2)} | entries, shape)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (2, 2)])
@pytest.mark.parametrize("categorical", [Categorical, torch.distributions.Categorical])
def test_one_joint_log_prob_and_entropy(shape, categorical):
    network = Constant(pick=UNIFORM, push=UNIT)
    actor = Actor(strict(None, TWO_HEADS), network, FAMILIES | {"pick": categorical})
    data = actor(blank(*shape), greedy=True)
    joint, close = actor.distribution(data), torch.testing.assert_close
    close(data["log_prob"], torch.full(shape, -3.2242), atol=1e-4, rtol=0)
    close(joint.entropy(), torch.full(shape, 4.2242), atol=1e-4, rtol=0)
    close(joint.log_probs(data)["action", "pick"], torch.full(shape, -math.log(4)))
    close(joint.entropies()["action", "pick"], torch.full(shape, math.log(4)))
    assert set(data.keys(True, True)) == {"observation", *actor.out_keys}


def test_the_joint_ratio_is_what_gets_clipped():
    env, likelier = strict(None, Dict(a=Discrete(2), b=Discrete(2))), [0.575, 0.425]

    def actor(chances):
        logits = {"logits": [math.log(p) for p in chances]}
        return Actor(
            env, Constant(a=logits, b=logits), dict.fromkeys("ab", Categorical)
        )

    data = actor(likelier)(blank(1), greedy=True)
    loss = ppo_loss(data["log_prob"], actor([0.5, 0.5]).log_prob(data), torch.ones(1))
    assert loss.item() == pytest.approx(-1.2)


@pytest.mark.parametrize(
    ("outputs", "families", "message"),
    [
        ({}, {"pik": Categorical, "push": Normal}, "'pik'.*Did you mean 'pick'"),
        ({}, {"pick": Categorical}, r"\['push'\] are missing from the map"),
        ({"puhs": UNIT}, FAMILIES, "network's output.*Did you mean 'push'"),
        ({"pick": {"logits": [0.0] * 5}}, FAMILIES, r"action.pick have shape \[5\]"),
        (
            {"push": {"loc": [0.0], "scale": [1.0]}},
            FAMILIES,
            r"action.push have shape \[1\]",
        ),
        ({"push": {"mean": [0.0], "scale": [1.0]}}, FAMILIES, "action.push.*'mean'"),
        ({}, FAMILIES | {"push": TanhNormal}, "finite bounds"),
    ],
)
def test_a_hand_built_actor_that_does_not_fit_is_refused(outputs, families, message):
    network = Constant(**{"pick": UNIFORM, "push": UNIT} | outputs)
    with pytest.raises(ValueError, match=message):
        Actor(strict(None, TWO_HEADS), network, families)


def test_pytorchs_own_distributions_stay_in_the_space():
    env = strict(
        None, Dict(a=Box(0, 1, (1,)), b=MultiBinary(4), c=Box(-0.1, 0.1, (2,)))
    )
    network = Constant(
        a={"concentration1": [2.0], "concentration0": [2.0]}, b=UNIFORM, c=UNIT
    )
    actor = Actor(env, network, {"a": Beta, "b": Bernoulli, "c": Normal})
    data = rollout(env, actor, steps=20)
    torch.testing.assert_close(actor.log_prob(data), data["log_prob"])


def test_a_masked_action_is_never_chosen():
    network = Constant(action={"logits": [9.0, 0.0, 0.0]})
    actor = Actor(strict(None, Discrete(3)), network, {"action": Categorical})
    data = blank(5000, action_mask=torch.tensor([[0, 1, 1]] * 5000, dtype=torch.int8))
    assert actor(data)["action"].unique().tolist() == [1, 2]
    assert actor(data, greedy=True)["action"].all()
    assert actor.distribution(data).entropy()[0].item() == pytest.approx(math.log(2))
    data["action_mask"][7] = 0
    with pytest.raises(ValueError, match=r"no legal choice for action at index \[7\]"):
        actor(data)


def test_running_moments_match_the_whole():
    values = 100 + 10 * torch.randn(500, 3, generator=torch.Generator().manual_seed(0))
    moments = Moments((3,))
    for part in values.split([1, 2, 97, 400]):
        moments.update(part)
    torch.testing.assert_close(moments.mean, values.mean(0))
    torch.testing.assert_close(moments.std, values.std(0, correction=0))


def test_a_constant_input_stays_near_zero():
    moments, constant = Moments(()), torch.full((999,), 1234.567)
    moments.update(constant)
    assert moments(constant).abs().max() < 0.05


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((16, 24, 3), np.uint8, (3, 16, 24)),
        ((3, 16, 24), np.float32, (3, 16, 24)),
        ((4, 16, 24, 3), np.uint8, (12, 16, 24)),
        ((16, 24), np.uint8, (1, 16, 24)),
        ((16, 24), np.float32, None),
        ((2, 3, 3), np.uint8, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, expected):
    space = Box(0, 255, shape, dtype)
    assert image_shape(space) == expected
    layers = make_actor(strict(space)).modules()
    assert any(isinstance(layer, nn.Conv2d) for layer in layers) == bool(expected)


def test_a_readers_encoder_gets_normalised_inputs_and_a_critic_its_own_copy():
    class Mine(nn.Linear):
        def forward(self, observation):
            self.seen = observation
            return super().forward(
                torch.cat([observation["x"], observation["banned"]], -1)
            )

    env, encoder = Everything(50, seed=0), Mine(5, 7)
    actor, data = make_actor(env, encoder=encoder), rollout(env, steps=4)
    actor.normalizer.update(data["observation"])
    actor(data)
    assert encoder.seen["x"].shape == (200, 2)
    assert encoder.seen["x"].mean().abs() < 1e-3
    critic = Critic(actor)
    assert critic(data).shape == (50, 4)
    assert not set(critic.parameters()) & set(actor.parameters())


def test_an_encoder_must_return_vectors():
    with pytest.raises(ValueError, match=r"\[batch, features\]"):
        make_actor(CartPole(), encoder=nn.Flatten(0))
