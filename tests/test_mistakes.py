"""The slips of a first-time user each get a message that names the cause."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from helpers import DATA

from rlbook.actors import make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import CartPole, GridWorld, GymEnv, check_env
from rlbook.export import export_policy, load_policy
from rlbook.training import load_actor, save_actor, train_dqn, train_ppo
from rlbook.transforms import FrameStack, Transform, TransformedEnv

GOOD = {"place": np.zeros(1, "f"), "pair": (1, 0)}
PLAIN = GOOD, {}


class Scripted(gymnasium.Env):
    observation_space = Dict(
        place=Box(-1, 1, (1,)), pair=Tuple([Discrete(3, start=1), Discrete(2)])
    )
    action_space = Discrete(2)

    def __init__(self, first=PLAIN, seen=GOOD, reward=0.0):
        self.first, self.result = first, (seen, reward, False, False, {})

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.result


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"first": None}, "observation to have .*got None"),
        ({"seen": {"place": GOOD["place"]}}, "observation to have .*'pair'"),
        ({"seen": GOOD | {"place": [0, 0]}}, r"place to have shape \[1\], not \[2\]"),
        ({"seen": GOOD | {"place": "far"}}, "place to hold float32 numbers.*'far'"),
        ({"seen": GOOD | {"pair": (1,)}}, "observation.pair to have 2 parts"),
        ({"seen": GOOD | {"pair": (1, 0.5)}}, "observation.pair.1 to hold integers"),
        ({"seen": GOOD | {"pair": (4, 0)}}, r"holds 4, outside Discrete\(3, start=1\)"),
        ({"reward": np.ones(2)}, r"reward to be one number.*\[1., 1.\]"),
        ({"reward": None}, "reward to be one number.*got None"),
    ],
)
def test_check_env_names_a_gymnasium_envs_fault(fault, message):
    check_env(GymEnv(Scripted, 2), steps=3)
    with pytest.raises(ValueError, match=message):
        check_env(GymEnv(Scripted, 2, **fault), steps=3)


@pytest.mark.parametrize("pixel", [0.8, 300.0])
def test_an_actor_refuses_pixels_that_a_cast_would_change(pixel):
    env = GridWorld(pixels=True)
    actor, image = make_actor(env), np.full(env.observation_space.shape, 200.0)
    assert actor.act(image) == actor.act(image.astype(np.uint8))
    with pytest.raises(ValueError, match=f"observation .* fit uint8.*got {pixel}"):
        actor.act(np.full_like(image, pixel))


def test_an_index_outside_its_space_is_never_trained_on():
    with pytest.raises(ValueError, match="observation.pair.0 holds 0"):
        rollout(GymEnv(Scripted, seen=GOOD | {"pair": (0, 0)}), steps=2)


def test_an_env_that_ignores_the_count_is_told_so():
    class Stubborn(CartPole):
        def initial_state(self, count):
            return super().initial_state(self.num_envs)

    with pytest.raises(ValueError, match="`count` rows"):
        check_env(Stubborn(4))
    with pytest.raises(ValueError, match="`count` rows"):
        rollout(Stubborn(4, seed=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env, actor: evaluate(actor, env), "got Actor. Check the order"),
        (lambda env, actor: train_ppo(env, 100, actor), "got int. Check the order"),
        (lambda env, actor: train_dqn(Scripted(), actor, 9), "wrap it: GymEnv"),
        (lambda env, actor: export_policy(actor, Scripted(), "a.pt2"), "wrap it"),
        (lambda env, actor: save_actor("a.pt", actor), "got str"),
        (lambda env, actor: load_actor("a.pt", actor), "got str"),
        (lambda env, actor: evaluate(env, train_ppo(env, actor, 8)), "pass run.actor"),
        (
            lambda env, _: load_policy(DATA / "policy-v1.onnx")(env.reset()),
            "own arrays",
        ),
        (lambda env, _: env.step(torch.zeros(len(env.reset()))), "pass data"),
        (lambda env, _: GymEnv(lambda: Scripted), r"Call it: Scripted\(\)"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call(CartPole(), make_actor(CartPole()))


def test_a_seed_sets_the_same_exam_again():
    env = GymEnv("CartPole-v1", 4)
    first, again, other = (evaluate(env, episodes=8, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


def nest(inner, depth):
    for _ in range(depth):
        inner = Dict(a=inner) if isinstance(inner, gymnasium.Space) else {"a": inner}
    return inner


class Deep(Scripted):
    def __init__(self, depth=2000):
        seen = nest(np.zeros(1, "f"), depth)
        super().__init__((seen, {}), seen)
        self.observation_space = nest(Box(-1, 1, (1,)), depth)


class Deepen(Transform):
    def observation_space(self, inner):
        return nest(inner, 2000)


def deep(name="observation_space"):
    env = CartPole()
    setattr(env, name, nest(Discrete(2), 2000))
    return env


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda: CartPole(10**9), "268,435,456"),
        (lambda: GymEnv("CartPole-v1", 10**9), "1,048,576"),
        (lambda: GymEnv(None, 1025, asynchronous=True), "1,024"),
        (lambda: FrameStack(10**9), "1,048,576"),
        (lambda: evaluate(CartPole(), episodes=10**10), "10,000,000"),
        (lambda: rollout(CartPole(), steps=10**10), "10,000,000"),
        (lambda: check_env(CartPole(), steps=10**10), "10,000,000"),
        (lambda: GymEnv(Deep), "100 deep"),
        (lambda: GymEnv(Deep, depth=101), "100 deep"),
        (lambda: GymEnv(Deep, 2, asynchronous=True), "100 deep"),
        (lambda: GymEnv("Deep-v0"), "100 deep"),
        (lambda: deep().reset(), "100 deep"),
        (lambda: TransformedEnv(deep(), FrameStack(2)), "100 deep"),
        (lambda: TransformedEnv(CartPole(), Deepen(), FrameStack(2)), "100 deep"),
        (lambda: check_env(deep()), "100 deep"),
        (lambda: make_actor(deep()), "100 deep"),
        (lambda: make_actor(deep("action_space"), head="q"), "100 deep"),
    ],
)
def test_what_is_past_a_limit_is_refused_briefly(call, limit, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Deep-v0", Deep)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(ValueError, match=f"{limit} at most") as caught:
        call()
    assert len(str(caught.value)) < 200


def test_the_deepest_space_that_is_allowed_works():
    env = TransformedEnv(GymEnv(Deep, depth=100), FrameStack(2))
    data = rollout(env, make_actor(env), steps=2)
    assert data["observation", *"a" * 100].shape == (1, 2, 2, 1)
