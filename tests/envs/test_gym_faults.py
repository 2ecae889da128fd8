"""Gymnasium envs that bend the rules give the right data, or an error that says why."""

from functools import partial
from itertools import product

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from helpers import Counter

from rlbook.collect import rollout
from rlbook.core.spaces import flatten
from rlbook.envs import GymEnv, check_env
from rlbook.transforms import StepCounter, TransformedEnv

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
every_mode = pytest.mark.parametrize("mode", AutoresetMode)
every_kind = pytest.mark.parametrize("mode", [*AutoresetMode, "workers"])


class Says(Counter):
    """Its info is a function of its length and its count."""

    def __init__(self, length, info=lambda length, count: {}, space=None):
        super().__init__(length)
        self.info, self.action_space = info, space or Discrete(3)

    def reset(self, *, seed=None, options=None):
        return super().reset()[0].copy(), self.info(self.length, 0)

    def step(self, action):
        count, *middle, _ = super().step(action)
        return count.copy(), *middle, self.info(self.length, int(count[0]))


def says(lengths, *arguments, mode=AutoresetMode.NEXT_STEP):
    makers = [partial(Says, n, *arguments) for n in lengths]
    if mode == "workers":
        return GymEnv(makers, asynchronous=True)
    return GymEnv(SyncVectorEnv(makers, autoreset_mode=mode))


def play(env, steps=6):
    try:
        return rollout(env, steps=steps)
    finally:
        env.close()


def test_copies_that_share_one_object_are_refused():
    one = Counter(9)
    for make in (lambda: one, lambda: TimeLimit(one, 5)):
        for given in (make, SyncVectorEnv([make] * 4)):
            with pytest.raises(ValueError, match="share one object"):
                GymEnv(given, 4)
    apart = play(GymEnv(lambda: one, 2, asynchronous=True), 3)
    assert apart["next", "observation"].flatten().tolist() == [1, 2, 3] * 2


@every_kind
@pytest.mark.parametrize("lengths", [(5,), (5, 2, 3, 4)])
def test_an_episode_that_a_transform_ends_restarts(mode, lengths):
    def info(length, count):
        return {"action_mask": np.arange(3) == count % 3}

    env = says(lengths, info, mode=mode)
    data = play(TransformedEnv(env, StepCounter(4)), 12)
    counts = torch.stack([torch.arange(12) % min(n, 4) for n in lengths])
    assert torch.equal(data["observation"][..., 0].long(), counts)
    assert torch.equal(data["next", "observation"], data["observation"] + 1)
    assert torch.equal(data["is_init"], counts == 0)
    assert torch.equal(data["action"], counts % 3)


ONE = np.array([False, True, False])
PAIR = Dict(a=Discrete(3), b=Discrete(3))
# An action space, a mask that allows only option 1, and the info of a last step.
MASKS = {
    "absent": (Discrete(3), ONE, {}),
    "None": (Discrete(3), ONE, {"action_mask": None}),
    "list": (Discrete(3), [0, 1, 0], {}),
    "nested": (PAIR, {"a": ONE, "b": ONE}, {"action_mask": None}),
    "no parts": (PAIR, {"a": ONE, "b": ONE}, {"action_mask": {"a": None}}),
    "entries": (MultiDiscrete([3, 3]), (ONE, ONE), {}),
    "coded": (MultiBinary(2), np.int8([1, 1]), {}),
}


@pytest.mark.parametrize(
    ("name", "mode"), [*product(MASKS, AutoresetMode), ("nested", "workers")]
)
def test_a_last_step_without_a_mask_allows_everything(name, mode):
    space, mask, last = MASKS[name]

    def info(length, count):
        return last if count == length != 3 else {"action_mask": mask}

    # The first copy lacks it alone, and later while the second ends with one.
    for lengths in ([2, 3, 9], [3, 2], [2, 2]):
        data = play(says(lengths, info, space, mode=mode))
        free = data["next", "done"] & (torch.tensor(lengths) != 3)[:, None]
        assert all((part == 1).all() for part in flatten(data["action"]).values())
        for part in flatten(data["next", "action_mask"]).values():
            assert part[free].all() and (part[~free].sum(-1) == 1).all()


def test_a_last_step_keeps_the_parts_that_it_gave_and_gains_no_padding():
    def info(length, count):
        b = np.array([[1, 0, 0], [1, 0, 0]])
        return {"action_mask": {"a": ONE} | ({} if count == length else {"b": b})}

    space = Dict(a=Discrete(3), b=MultiDiscrete([2, 3]))
    last = play(says([2, 3], info, space))["next", "action_mask"][0, 1]
    assert last["a"].tolist() == ONE.tolist()
    assert last["b"].tolist() == [[1, 1, 0], [1, 1, 1]]


def test_a_mask_method_may_give_none_at_the_end():
    class Asked(Counter):
        def action_masks(self):
            return None if self.count[0] == self.length else [False, True]

    lengths = iter([2, 3])
    data = play(GymEnv(lambda: Asked(next(lengths)), 2))
    assert torch.equal(data["next", "action_mask"][..., 0], data["next", "done"])


@every_mode
@pytest.mark.parametrize("nothing", [{}, {"action_mask": None}])
@pytest.mark.parametrize(
    ("lacks", "message"),
    [
        (
            lambda length, count: (length, count) == (3, 0),
            "Copy 1 .*reset after step 0",
        ),
        (lambda length, count: (length, count) == (3, 2), "Copy 1 .*mask on step 2"),
        (lambda length, count: count == 1, r"Copy 0 of GymEnv\(.*mask on step 1"),
        (lambda length, count: count == 0, "on step 1 that its first reset did not"),
    ],
)
def test_a_mask_that_an_action_needs_is_never_made_up(lacks, message, nothing, mode):
    def info(length, count):
        return nothing if lacks(length, count) else {"action_mask": ONE}

    with pytest.raises(ValueError, match=message):
        play(says([2, 3], info, mode=mode))


@every_mode
def test_a_later_reset_needs_its_mask_too(mode):
    masks = iter([{"action_mask": ONE}] * 3)
    with pytest.raises(ValueError, match="Copy 0 .*no action_mask on .*step 2"):
        play(says([2], lambda *_: next(masks, {}), mode=mode))


def odd_info(length, count):
    odd = {"n": 1, "list": np.ones(count), "d": {"x": 1}, "big": 1}
    other = {"n": None, "list": np.ones(7), "d": 3, "big": 2**80}
    return (odd if length == 2 else other) | {"action_mask": ONE}


@every_kind
def test_info_that_is_never_read_does_no_harm(mode):
    assert (play(says([2, 3], odd_info, mode=mode))["action"] == 1).all()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_info_need_not_even_pickle(asynchronous):
    def info(length, count):
        return {"f": lambda: 0, "action_mask": None if count == length else ONE}

    env = GymEnv(lambda: Says(2, info), 2, asynchronous=asynchronous)
    assert (play(env)["action"] == 1).all()


def test_masks_of_different_shapes_are_named():
    with pytest.raises(ValueError, match="masks of one shape"):
        play(says([2, 3], lambda length, count: {"action_mask": [1] * length}))


@every_kind
def test_wrappers_around_each_copy_count_whole_episodes(mode):
    makers = [lambda n=n: RecordEpisodeStatistics(Says(n)) for n in (2, 3)]
    if mode == "workers":
        env = GymEnv(makers, asynchronous=True)
    else:
        env = GymEnv(SyncVectorEnv(makers, autoreset_mode=mode))
    rollout(env, steps=6)
    assert list(map(list, env.call("return_queue"))) == [[2, 2, 2], [3, 3]]
    env.close()


def test_a_vector_envs_own_copies_stay_in_reach():
    vector = SyncVectorEnv([partial(Says, 2)], autoreset_mode=AutoresetMode.SAME_STEP)
    env = GymEnv(vector)
    vector.envs[0].length = 3
    assert play(env)["observation"].flatten().tolist() == [0, 1, 2] * 2


class Gives(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, space, seen, reward=2.0, end=True, first=lambda x: (x, {})):
        self.observation_space, self.first = space, first(seen)
        self.result = seen, reward, end, False, {}

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.result


PIXELS, NUMBER = Box(0, 255, (2,), np.uint8), Box(0, 9, (1,))
every_way = pytest.mark.parametrize(
    "wrap",
    [
        lambda make: GymEnv(make, 2),
        lambda make: GymEnv(make, 2, asynchronous=True),
        lambda make: GymEnv(SyncVectorEnv([make] * 2)),
    ],
)


@every_way
@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (partial(Gives, PIXELS, np.array([0.0, 255.0])), [0, 255]),
        (partial(Gives, PIXELS, np.array([0, 255])), [0, 255]),
        (partial(Gives, NUMBER, 3), [3]),
        (partial(Gives, Discrete(5), np.array([3.0])), 3),
        (partial(Gives, NUMBER, [3], np.array([2.0]), np.array([True])), [3]),
        (partial(Gives, NUMBER, [3], torch.tensor([2.0]), first=lambda x: x), [3]),
        (partial(Gives, PIXELS, (3, 4), first=lambda x: x), [3, 4]),
        (partial(Gives, PIXELS, (3, 4), first=lambda x: (x, None)), [3, 4]),
    ],
)
def test_what_is_plainly_meant_works(make, wanted, wrap):
    check_env(env := wrap(make), steps=2)
    data = play(env, 1)[1, 0]
    assert (
        data["observation"].tolist() == data["next", "observation"].tolist() == wanted
    )
    assert data["next", "reward"] == 2 and data["next", "terminated"]


@every_way
@pytest.mark.parametrize("run", [check_env, rollout])
@pytest.mark.parametrize("value", [256, -1, 0.5, np.nan])
def test_values_that_do_not_fit_name_both_types(value, run, wrap):
    seen = np.array([0, value])
    env = wrap(partial(Gives, PIXELS, seen))
    with pytest.raises(ValueError, match=f"fit uint8.*got {value} in {seen.dtype}"):
        run(env)
    env.close()


@pytest.mark.parametrize(
    ("entry", "is_lost"),
    [
        (lambda t: 5e6 + 0.001 * t, True),
        (lambda t: 51.5 + 1e-6 * t, True),
        (lambda t: 20 + 5 * 0.9**t, False),  # It has only come to rest.
        (lambda t: 1.25 + 1e-12 * (t % 3), False),
    ],
)
def test_changes_that_float32_would_hide_are_refused_at_any_size(entry, is_lost):
    class Drifting(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, np.inf, (1,), np.float64)
        action_space, time = gymnasium.spaces.Discrete(2), 0

        def reset(self, **_):
            return np.array([entry(0)]), {}

        def step(self, action):
            self.time += 1
            return np.array([entry(self.time)]), 0, False, False, {}

    if is_lost:
        with pytest.raises(ValueError, match="too large for float32"):
            rollout(GymEnv(Drifting), steps=256)
    else:
        found = rollout(GymEnv(Drifting), steps=256)["observation"][0, -1]
        assert found.item() == pytest.approx(entry(255))
