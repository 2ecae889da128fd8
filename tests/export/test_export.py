"""Files are compared with actors in Gymnasium's envs, apart from export's own check."""

import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import NESTED, Strict, shake, strict
from torch import nn

from rlbook.actors import Actor, make_actor
from rlbook.collect import rollout
from rlbook.core.spaces import flatten, from_gym
from rlbook.envs import CartPole, GymEnv, Pendulum
from rlbook.export import export_policy, forms, load_policy
from rlbook.export.check import find_difference, record
from rlbook.transforms import (
    FrameStack,
    HideObservation,
    ScaleObservation,
    ScaleReward,
    StepCounter,
    Transform,
    TransformedEnv,
)

CPU = torch.device("cpu")


class LastAction(Transform):
    def observation_space(self, inner):
        return Dict(now=inner, last=Discrete(3))

    def on_reset(self, data):
        last = torch.full_like(data["observation"][:, 0], 2).long()
        data["observation"] = {"now": data["observation"], "last": last}

    def on_step(self, data, outcome):
        outcome["observation"] = {"now": outcome["observation"], "last": data["action"]}


class Gears(Transform):
    def action_space(self, inner):
        return Discrete(3)

    def act(self, action):
        return 2.0 * (action[:, None] - 1)


class Masked(Strict):
    """Forbids one option of each entry, and says so in its observation."""

    def __init__(self):
        shown = Dict(x=Box(-1, 1, (2,)), action_mask=MultiBinary(7))
        super().__init__(shown, MultiDiscrete([3, 4], start=[-1, 2]))

    def show(self):
        shown = super().show()
        shown["action_mask"][:] = 1
        shown["action_mask"][self.np_random.integers([0, 3], [3, 7])] = 0
        return shown


def gym(name, **options):
    return lambda: gymnasium.make(name, **options)


HALF_OPEN = Box(np.float32([0, -np.inf]), np.float32([np.inf, 1]))
CASES = {
    "nested": (lambda: Strict(NESTED, NESTED), [FrameStack(2)], "lstm"),
    "pendulum": (
        gym("Pendulum-v1", max_episode_steps=30),
        [ScaleObservation([1, 2, 3], 0.5), ScaleReward(2), FrameStack(3)],
        "gru",
    ),
    "clock": (
        gym("CartPole-v1"),
        [HideObservation(1, 3), StepCounter(500, observe_time=True)],
        None,
    ),
    "taxi": (gym("Taxi-v4", max_episode_steps=17), [], None),
    "observed mask": (Masked, [], None),
    "image": (lambda: Strict(Box(0, 255, (12, 10, 3), np.uint8), HALF_OPEN), [], None),
    "float64": (
        lambda: Strict(Box(90, 110, (), np.float64), Box(0, 9, (2,), np.int32)),
        [],
        None,
    ),
    "last action": (gym("CartPole-v1"), [LastAction()], None),
    "gears": (gym("Pendulum-v1", max_episode_steps=30), [Gears()], None),
}


def trained_a_little(env, memory=None):
    actor = shake(make_actor(env, memory=memory, seed=0, width=16))
    actor.normalizer.update(rollout(env, steps=20)["observation"])
    return actor


class Spy(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.sent = []

    def step(self, action):
        self.sent.append(action)
        return super().step(action)


def assert_plays_like(policy, actor, make, transforms, count, steps=200):
    """The actor plays, then the file gets the same raw observations from a twin env."""
    spies = [Spy(make()) for _ in range(count)]
    remaining = iter(spies)
    env = GymEnv(lambda: next(remaining), count, seed=5)
    data = rollout(TransformedEnv(env, *transforms), actor, steps, greedy=True)
    assert data["is_init"][:, 1:].any()

    twin = SyncVectorEnv([make] * count, autoreset_mode=AutoresetMode.DISABLED)
    (observation, info), first = twin.reset(seed=5), np.ones(count, bool)
    space, mask = twin.single_action_space, info.get("action_mask")
    for t in range(steps):
        empty = gymnasium.vector.utils.create_empty_array(space, count)
        sent = gymnasium.vector.utils.concatenate(
            space, [s.sent[t] for s in spies], empty
        )
        action = policy(observation, is_init=first, action_mask=mask)
        assert twin.action_space.contains(action)
        got, wanted = (flatten(from_gym(space, x, CPU)) for x in (action, sent))
        torch.testing.assert_close(got, wanted, atol=1e-5, rtol=1e-5)
        observation, _, terminated, truncated, info = twin.step(sent)
        mask, first = info.get("action_mask"), terminated | truncated
        if first.any():
            observation, info = twin.reset(options={"reset_mask": first})
            if mask is not None:
                mask = np.where(first[:, None], info["action_mask"], mask)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [(name, "onnx") for name in CASES] + [("nested", "pt2"), ("taxi", "pt2")],
)
def test_the_file_plays_as_the_actor_does(name, suffix, tmp_path):
    make, transforms, memory = CASES[name]
    env = TransformedEnv(GymEnv(make, 3, seed=0), *transforms)
    actor, path = trained_a_little(env, memory), tmp_path / f"policy.{suffix}"
    export_policy(actor, env, path)
    assert list(tmp_path.iterdir()) == [path]
    assert b"rlbook/export" not in path.read_bytes()
    policy = load_policy(path, trusted=suffix == "pt2")
    for count in (1, 7):
        assert_plays_like(policy, actor, make, transforms, count)


@pytest.mark.skipif(not forms.has_compiler(), reason="needs a C++ compiler")
def test_the_compiled_form_plays_as_the_actor_does(tmp_path):
    make, transforms, memory = CASES["pendulum"]
    env = TransformedEnv(GymEnv(make, 3, seed=0), *transforms)
    actor = trained_a_little(env, memory)
    export_policy(actor, env, tmp_path / "policy.pt2", compiled=True)
    policy = load_policy(tmp_path / "policy.pt2", trusted=True)
    assert policy.description["form"] == "AOTInductor"
    for count in (1, 7):
        assert_plays_like(policy, actor, make, transforms, count)


class Private(Pendulum):
    def observe(self, state):
        return torch.full_like(super().observe(state), 0.7654321)


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_a_file_holds_no_observation(suffix, tmp_path):
    env = TransformedEnv(Private(4), FrameStack(2))
    export_policy(make_actor(env, seed=0), env, path := tmp_path / f"policy.{suffix}")
    contents = path.read_bytes()
    if suffix == "pt2":
        with zipfile.ZipFile(path) as archive:
            contents = b"".join(map(archive.read, archive.namelist()))
    assert (
        np.float32(0.7654321).tobytes() not in contents and b"0.76543" not in contents
    )


def test_a_file_refuses_numbers_that_its_dtype_would_change(tmp_path):
    env = strict(
        Dict(pixels=Box(0, 255, (2,), np.uint8), cell=Discrete(3)), Discrete(2)
    )
    export_policy(make_actor(env, seed=0), env, tmp_path / "policy.onnx")
    policy, clean = load_policy(tmp_path / "policy.onnx"), {"pixels": [8, 9], "cell": 1}
    assert policy.act({"pixels": [8.0, 9.0], "cell": 1.0}) == policy.act(clean)
    for wrong in [{"pixels": [0.8, 0]}, {"pixels": [300, 0]}, {"cell": 1.5}]:
        with pytest.raises(ValueError, match="integers that fit"):
            policy.act(clean | wrong)


def test_without_a_compiler_it_says_so(tmp_path):
    from torch._inductor import config

    missing = config.patch({"cpp.cxx": ("no-such-compiler",)})
    with missing, pytest.raises(RuntimeError, match="needs a C\\+\\+ compiler"):
        export_policy(
            make_actor(CartPole()), CartPole(), tmp_path / "p.pt2", compiled=True
        )


class Fixed(nn.Module):
    def forward(self, observation):
        zero = observation[:, :1] * 0
        return {
            "pick": {"logits": zero + torch.tensor([9.0, 0.0, 1.0])},
            "amount": {"loc": zero + 3, "scale": zero + 0.5},
        }


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
@pytest.mark.parametrize("greedy", [True, False])
def test_a_readers_own_network_with_masks(suffix, greedy, tmp_path):
    class Forbids(Strict):
        def action_masks(self):
            return {"pick": np.int8([0, 1, 1])}

    space = Dict(pick=Discrete(3), amount=Box(-np.inf, np.inf, (1,)))
    env = GymEnv(lambda: Forbids(None, space), 4, seed=0)
    families = torch.distributions
    actor = Actor(
        env, Fixed(), {"pick": families.Categorical, "amount": families.Normal}
    )
    export_policy(actor, env, path := tmp_path / f"policy.{suffix}", greedy=greedy)
    policy = load_policy(path, trusted=True)
    mask = {"pick": np.int8([[0, 1, 1]] * 20_000)}
    action, again = (policy(np.zeros((20_000, 2)), action_mask=mask) for _ in range(2))
    assert action["pick"].min() > 0
    share = (action["pick"] == 2).mean()
    assert share == pytest.approx(1 if greedy else np.e / (1 + np.e), abs=0.02)
    assert action["amount"].mean() == pytest.approx(3, abs=0.03)
    assert action["amount"].std() == pytest.approx(0 if greedy else 0.5, abs=0.03)
    assert np.array_equal(action["pick"], again["pick"]) == greedy
    with pytest.raises(ValueError, match="takes the masks"):
        policy(np.zeros((1, 2)))
    with pytest.raises(ValueError, match="no legal choice"):
        policy(np.zeros((1, 2)), action_mask={"pick": np.int8([[0, 0, 0]])})


def test_a_sampling_policy_with_state_stays_in_bounds(tmp_path):
    env = TransformedEnv(strict(None, NESTED), FrameStack(2))
    export_policy(trained_a_little(env, "gru"), env, tmp_path / "p.onnx", greedy=False)
    action = load_policy(tmp_path / "p.onnx")(np.zeros((500, 2)), True)
    assert gymnasium.vector.utils.batch_space(NESTED, 500).contains(action)
    assert set(action["z"][0]) == {-1, 0, 1}


def test_state_that_no_action_needs_is_left_out(tmp_path):
    env = TransformedEnv(
        CartPole(8), StepCounter(50), ScaleReward(2), HideObservation(0)
    )
    export_policy(make_actor(env), env, tmp_path / "policy.onnx")
    assert repr(load_policy(tmp_path / "policy.onnx")).endswith(
        "(observation -> action)"
    )


class UsesNumpy(Transform):
    def observe(self, observation):
        return torch.from_numpy(np.sin(observation.numpy()))


class Branches(Transform):
    def observe(self, observation):
        return observation if observation.sum() > 0 else -observation


class Noisy(Transform):
    def observe(self, observation):
        return observation + torch.randn_like(observation)


class ShowsReward(Transform):
    def on_step(self, data, outcome):
        outcome["observation"] = (
            outcome["observation"] + (outcome["reward"] > 50)[:, None]
        )


class Hoards(Transform):
    def observe(self, observation):
        self.calls = getattr(self, "calls", 0) + 1
        return observation + self.calls


class HoardsInAList(Transform):
    def __init__(self):
        super().__init__()
        self.calls = []

    def observe(self, observation):
        self.calls.append(None)
        return observation + len(self.calls) % 3


@pytest.mark.parametrize(
    "kind", [UsesNumpy, Branches, Noisy, ShowsReward, Hoards, HoardsInAList]
)
def test_a_transform_that_cannot_export_is_named_and_the_old_file_kept(kind, tmp_path):
    env, path = TransformedEnv(Pendulum(8), kind()), tmp_path / "policy.pt2"
    path.write_text("old")
    with pytest.raises(ValueError, match=kind.__name__):
        export_policy(shake(make_actor(env)), env, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_the_check_catches_a_file_with_other_weights(tmp_path, monkeypatch):
    write, env = forms.write, Pendulum(8)

    def spoil(program, *rest):
        next(iter(program.parameters())).add_(0.01)
        contents = write(program, *rest)
        next(iter(program.parameters())).sub_(0.01)
        return contents

    monkeypatch.setattr(forms, "write", spoil)
    with pytest.raises(ValueError, match="action is off by"):
        export_policy(shake(make_actor(env)), env, tmp_path / "policy.pt2")


def near_100(normalize, size):
    env = strict(Box(99, 101, (8,)), Box(-1, 1, (2,)))
    actor = shake(make_actor(env, memory="gru", seed=0, normalize=normalize), size)
    actor.normalizer.update(rollout(env, steps=20)["observation"])
    return actor, env


@pytest.mark.parametrize(("normalize", "size"), [(True, 10), (False, 3)])
def test_rounding_does_not_refuse_a_right_file(normalize, size, tmp_path):
    actor, env = near_100(normalize, size)
    export_policy(actor, env, tmp_path / "policy.onnx")
    data = actor(env.reset(), greedy=True)
    action = load_policy(tmp_path / "policy.onnx")(data["observation"].numpy(), True)
    np.testing.assert_allclose(action, data["action"].detach(), atol=1e-4)


def test_a_constant_observation_earns_no_allowance(tmp_path):
    class Level(Transform):
        def observe(self, observation):
            return observation * torch.tensor([1, 0]) + 100.1

    env = TransformedEnv(strict(None, Box(-1, 1, (2,))), Level())
    actor = trained_a_little(env)
    export_policy(actor, env, tmp_path / "policy.onnx")
    run = load_policy(tmp_path / "policy.onnx")._run

    def spoilt(inputs):
        return {"action": run(inputs)["action"] + 0.003}

    played = record(env.unwrapped, env.transforms, actor)[1]
    assert find_difference(spoilt, {"observation": None}, actor, played, 1e-5)


def test_an_integer_action_may_round_either_way_from_a_half(tmp_path):
    env = strict(None, Box(0, 50_000, (4,), np.int32))
    export_policy(shake(make_actor(env, seed=0), 2), env, tmp_path / "policy.onnx")


@pytest.fixture(scope="module")
def touchy(tmp_path_factory):
    """A right file of an actor that magnifies rounding, and what the actor did."""
    actor, env = near_100(normalize=False, size=3)
    export_policy(actor, env, path := tmp_path_factory.mktemp("touchy") / "p.onnx")
    return load_policy(path)._run, actor, record(env, [], actor)[1]


@pytest.mark.parametrize(
    ("name", "spoil", "blamed"),
    [
        ("action", lambda x: x, None),
        ("action", lambda x: x + 0.003, "action"),
        ("action", lambda x: x * np.nan, "action"),
        ("next.memory", lambda x: x * 0.997, "next.memory"),
        ("memory", np.zeros_like, "action"),
        ("is_init", np.zeros_like, "action"),
        ("observation", lambda x: x.astype("f2").astype("f4"), "action"),
    ],
)
def test_the_allowance_for_rounding_hides_no_fault(name, spoil, blamed, touchy):
    run, actor, played = touchy

    def spoilt(arrays):
        return {n: spoil(x) if n == name else x for n, x in arrays.items()}

    blank = {"memory": np.zeros((7, 64), "f4"), "observation": None, "is_init": None}
    fault = find_difference(
        lambda inputs: spoilt(run(spoilt(inputs))), blank, actor, played, 1e-5
    )
    assert (fault and fault.split()[0]) == blamed


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_dict_entries_in_another_order_are_matched_by_name(suffix, tmp_path):
    seen = [("a", Box(-1, 1, (2,))), ("b", Box(0, 9, (2,))), ("c", Discrete(3))]
    done = [("x", Box(-1, 1, (2,))), ("y", Box(2, 8, (2,))), ("z", Discrete(3))]
    env = strict(Dict(seen), Dict(done))
    other = strict(Dict(seen[::-1]), Dict(done[::-1]))
    assert [*other.observation_space, *other.action_space] == list("cbazyx")
    actor = trained_a_little(env)
    export_policy(actor, other, path := tmp_path / f"policy.{suffix}")
    data = rollout(env, actor, 20, greedy=True).reshape(-1)
    policy = load_policy(path, trusted=True)
    for names in ("abc", "cba"):
        action = policy({n: data["observation", n].numpy() for n in names})
        for name in "xyz":
            np.testing.assert_allclose(action[name], data["action", name], atol=1e-5)


def test_export_leaves_the_actor_and_the_global_generator_alone(tmp_path):
    env = CartPole(8)
    actor, dice = make_actor(env, seed=0), torch.get_rng_state()
    export_policy(actor, env, tmp_path / "Policy.PT2")
    assert all(weight.requires_grad for weight in actor.parameters())
    assert torch.equal(dice, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "options"), [("p.pt", {}), ("p", {}), ("p.onnx", {"compiled": True})]
)
def test_a_wrong_suffix_is_refused(name, options, tmp_path):
    with pytest.raises(ValueError, match=".pt2"):
        export_policy(make_actor(CartPole()), CartPole(), tmp_path / name, **options)
