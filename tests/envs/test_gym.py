from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from helpers import NESTED, Counter, Strict, counters, strict

from rlbook.actors import make_actor
from rlbook.collect import evaluate, rollout
from rlbook.envs import GymEnv
from rlbook.training import train_ppo
from rlbook.transforms import StepCounter, TransformedEnv

# Newer Pythons warn that Gymnasium's workers fork a process that has threads.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


class Native(VectorEnv):
    """A same-step vector env with no copies in reach, nor a way to reset one row."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, makers):
        inner = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)
        self.num_envs, self.step = inner.num_envs, inner.step
        self.reset = lambda seed=None, options=None: inner.reset()
        self.single_observation_space = inner.single_observation_space
        self.single_action_space = inner.single_action_space


class Copying(Counter):
    def step(self, action):
        count, *rest = super().step(action)
        return count.copy(), *rest


WAYS = {
    "functions": GymEnv,
    "workers": partial(GymEnv, asynchronous=True),
    "native": lambda makers: GymEnv(Native(makers)),
} | {
    mode.value: lambda makers, m=mode: GymEnv(SyncVectorEnv(makers, autoreset_mode=m))
    for mode in AutoresetMode
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("terminates", [False, True])
def test_every_autoreset_mode_stores_only_true_steps(way, terminates):
    kind = Copying if way == "native" else Counter  # A Counter reuses one array.
    env = WAYS[way]([partial(kind, length, terminates) for length in (2, 3)])
    data = rollout(env, steps=6)
    assert data["observation"][..., 0].tolist() == [[0, 1] * 3, [0, 1, 2] * 2]
    assert torch.equal(data["next", "observation"], data["observation"] + 1)
    assert data["next", "terminated" if terminates else "truncated"].sum() == 5
    assert sorted(evaluate(env, episodes=4).tolist()) == [2, 2, 3, 3]
    env.close()


def test_vector_envs_that_share_metadata_keep_their_own_modes():
    first = SyncVectorEnv([Counter] * 2, autoreset_mode=AutoresetMode.NEXT_STEP)
    SyncVectorEnv([Counter] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    assert evaluate(GymEnv(first), episodes=4).tolist() == [2] * 4


@pytest.mark.parametrize("mode", AutoresetMode)
def test_an_async_vector_env_is_refused_and_its_functions_give_true_steps(mode):
    vector = AsyncVectorEnv([Counter] * 2, autoreset_mode=mode)
    with pytest.raises(ValueError, match=r"unwrapped.env_fns, asynchronous=True\)"):
        GymEnv(vector)
    vector.close()
    env = GymEnv(vector.unwrapped.env_fns, asynchronous=True)
    assert rollout(env, steps=3)["next", "observation"][0, :, 0].tolist() == [1, 2, 1]
    env.close()


def test_a_vector_wrapper_is_refused_around_copies_and_kept_around_a_native_env():
    wrappers = gymnasium.wrappers.vector
    with pytest.raises(ValueError, match="wrap each copy"):
        GymEnv(wrappers.RecordEpisodeStatistics(SyncVectorEnv([Counter] * 2)))
    vector = wrappers.RecordEpisodeStatistics(Native([Copying, partial(Copying, 3)]))
    rollout(GymEnv(vector), steps=6)
    assert sorted(vector.return_queue) == [2, 2, 2, 3, 3]
    with pytest.raises(TypeError, match="DictInfoToList"):
        GymEnv(wrappers.DictInfoToList(Native([Copying] * 2))).reset()


def test_a_native_vector_env_that_cannot_reset_single_rows_is_refused():
    with pytest.raises(ValueError, match="Pass the id instead"):
        GymEnv(gymnasium.make_vec("CartPole-v1", 2))


def test_a_native_vector_env_restarts_all_rows_or_says_that_it_cannot():
    def play(*lengths):
        env = GymEnv(Native([partial(Copying, length) for length in lengths]))
        return rollout(TransformedEnv(env, StepCounter(4)), steps=6)

    assert play(5, 5)["observation"][..., 0].tolist() == [[0, 1, 2, 3, 0, 1]] * 2
    with pytest.raises(ValueError, match="transform ended.*cannot reset single rows"):
        play(5, 3)


def test_a_native_vector_env_of_one_needs_no_single_rows():
    env = GymEnv(gymnasium.make_vec("CartPole-v1", 1), seed=0)
    assert env.max_steps == 500
    assert (rollout(env, steps=100)["next", "reward"] == 1).all()


def test_processes_give_the_same_data():
    apart = GymEnv("CartPole-v1", 2, seed=0, asynchronous=True)
    together = GymEnv("CartPole-v1", 2, seed=0)
    assert (rollout(apart, steps=60) == rollout(together, steps=60)).all()
    assert apart.max_steps == 500
    apart.close()


def test_seeds_mean_what_they_mean_in_gymnasium():
    ours = GymEnv("CartPole-v1", 2, seed=5).reset()["observation"]
    assert ours[1].tolist() == gymnasium.make("CartPole-v1").reset(seed=6)[0].tolist()


def test_a_reused_array_is_copied():
    stored = rollout(counters(9), steps=3)["next", "observation"]
    assert stored.flatten().tolist() == [1, 2, 3]


def test_offsets_stay_on_the_envs_side():
    world = Strict(Discrete(3, start=-1), Discrete(3, start=-1))
    data = rollout(GymEnv(lambda: world, seed=0), steps=50)
    assert set(world.actions) == set(world.shown) == {-1, 0, 1}
    assert (data["action"][0] - 1).tolist() == world.actions
    assert data["observation"].unique().tolist() == [0, 1, 2]


def test_nested_spaces():
    data = rollout(strict(NESTED, NESTED), steps=20)
    assert data["action", "z", "1"].shape == (3, 20, 2)
    assert data["next", "observation", "a"].amax((0, 1)).tolist() == [1, 3]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Text(5),
        spaces.Sequence(Discrete(2)),
        spaces.Graph(Box(0, 1), Discrete(2)),
    ],
)
def test_spaces_with_no_fixed_shape_are_refused_by_name(space):
    with pytest.raises(
        TypeError, match=f"observation.odd is a {type(space).__name__}.*Wrap"
    ):
        strict(Dict(odd=space))


def test_the_old_api_is_refused():
    class FourValues(Counter):
        def step(self, action):
            return self.count, 1.0, False, {}

    class NoSeed(Counter):
        def reset(self):
            return self.count

    for old in (FourValues, NoSeed, object):
        with pytest.raises(TypeError, match="old Gym API.*five values"):
            rollout(GymEnv(old))


def test_other_misuse_is_explained():
    with pytest.raises(TypeError, match="lambda"):
        GymEnv(Counter())
    with pytest.raises(ValueError, match="with 2 envs"):
        GymEnv(SyncVectorEnv([Counter] * 2), num_envs=3)
    with pytest.raises(ValueError, match="a function for each of 3 envs"):
        GymEnv([Counter] * 2, num_envs=3)


class Masked(Copying):
    """Only the option numbered by the step is legal."""

    action_space = Discrete(4)

    def __init__(self, length, where):
        super().__init__(length)
        self.where = where
        if where == "observation":
            mask = spaces.MultiBinary(4)
            self.observation_space = Dict(x=self.observation_space, action_mask=mask)
        if where == "method":
            self.action_masks = lambda: self.mask().astype(bool).tolist()
        if where == "nested":
            both = Tuple([MultiDiscrete([4, 2]), Box(0, 1)])
            self.action_space = Dict(move=Discrete(4), other=both)

    def mask(self):
        return np.eye(4, dtype=np.int8)[int(self.count[0])]

    def dress(self, count):
        mask = self.mask()
        if self.where == "observation":
            return {"x": count, "action_mask": mask}, {}
        if self.where == "nested":
            mask = {"move": mask, "other": ((mask, np.ones(2, np.int8)), None)}
        return count, {} if self.where == "method" else {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return self.dress(super().reset()[0])

    def step(self, action):
        count, *middle, _ = super().step(action)
        observation, info = self.dress(count)
        return observation, *middle, info


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("where", ["info", "observation", "method", "nested"])
def test_masks_are_found_and_follow_partial_resets(where, way):
    if (where, way) == ("method", "native"):
        where = "info"  # It has no copies to ask.
    env = WAYS[way]([partial(Masked, length, where) for length in (2, 3)])
    data, part = rollout(env, steps=6), ("move",) if where == "nested" else ()
    counts = torch.tensor([[0, 1] * 3, [0, 1, 2] * 2])
    assert torch.equal(data["action", *part], counts)
    assert torch.equal(data["next", "action_mask", *part].long().argmax(-1), counts + 1)
    if where == "nested":
        assert torch.equal(data["action", "other", "0"][..., 0], counts)
    env.close()


def test_workers_may_hold_wrappers_that_cannot_be_pickled():
    def make():
        inner = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformReward(inner, lambda reward: 2 * reward)

    env = GymEnv(make, 2, asynchronous=True)
    assert env.max_steps == 500 and (rollout(env, steps=3)["next", "reward"] == 2).all()
    env.close()


@pytest.mark.parametrize("mode", [None, "native", *AutoresetMode])
def test_chosen_info_is_kept_for_the_step_that_gave_it(mode):
    class Reporting(Copying):
        def step(self, action):
            seen, *rest, _ = super().step(action)
            zero = 0.0 if mode == "native" else 0  # An int must not round the others.
            info = {"half": zero if seen[0] == 1 else seen[0] / 2, "text": "ignored"}
            return seen, *rest, info | ({"won": True} if seen[0] == 3 else {})

    lengths = iter([2, 3])
    source, count = lambda: Reporting(next(lengths)), 2
    if mode == "native":
        source = Native([source] * 2)
    elif mode:
        source, count = SyncVectorEnv([source] * 2, autoreset_mode=mode), None
    env = GymEnv(source, count, info_keys=["half", "won"])
    info = rollout(env, steps=4)["next", "info"]
    assert info["half"].tolist() == [[0, 1, 0, 1], [0, 1, 1.5, 0]]
    assert info["won"].nan_to_num(-1).tolist() == [[-1] * 4, [-1, -1, 1, -1]]


def test_info_that_is_no_number_is_named():
    class Wordy(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"why": "bored"}

    with pytest.raises(ValueError, match=r"info\['why'\] to be one number.*'bored'"):
        rollout(GymEnv(Wordy, 2, info_keys="why"), steps=1)


def test_only_the_copy_that_is_drawn_pays_for_drawing():
    env = GymEnv("CartPole-v1", 3)
    assert env.call("render_mode") == ["rgb_array", None, None]


def test_minigrid_is_refused_with_the_name_of_the_wrapper_that_mends_it():
    with pytest.raises((TypeError, ValueError), match="ImgObsWrapper"):
        GymEnv("minigrid:MiniGrid-Empty-5x5-v0")


class Clock(Counter):
    def __init__(self, start, tick, dtype):
        super().__init__(1000)
        self.observation_space = Dict(time=Box(0, 2**62, (1,), dtype))
        self.start, self.tick = start, tick

    def show(self, count):
        return {"time": [self.start + self.tick * int(count[0])]}

    def reset(self, *, seed=None, options=None):
        return self.show(super().reset()[0]), {}

    def step(self, action):
        count, *rest = super().step(action)
        return self.show(count), *rest


@pytest.mark.parametrize(
    "clock",
    [(2**24, 1, np.int64), (1.7e9, 1, np.float64), (1.7e9 + 0.3, 0.02, np.float64)],
)
def test_states_that_float32_would_make_equal_are_refused(clock):
    with pytest.raises(ValueError, match="observation.time.* too large.*an offset"):
        rollout(GymEnv(partial(Clock, *clock)), steps=1)


@pytest.mark.parametrize("clock", [(0, 1, np.int64), (1.7e9, 3600.5, np.float64)])
def test_states_that_float32_keeps_apart_are_taken(clock):
    # Copies that differ by less than float32 can show are no fault.
    nearby = partial(Clock, clock[0] + 1, *clock[1:])
    data = rollout(GymEnv([partial(Clock, *clock), nearby]), steps=300)
    assert (data["next", "observation", "time"] > data["observation", "time"]).all()


class Doors(gymnasium.Env):
    """One step, which pays for opening the door with the prize."""

    observation_space, action_space, prize = Discrete(1), Discrete(3), 0

    def move_prize(self, door, *, by=0):
        self.prize = door + by
        return self.prize

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action == self.prize), True, False, {}


@pytest.mark.parametrize("way", [way for way in WAYS if way != "native"])
def test_a_call_reaches_every_copy_through_all_wrappers(way):
    inner = WAYS[way]([lambda: gymnasium.wrappers.TimeLimit(Doors(), 5)] * 2)
    env = TransformedEnv(inner, StepCounter())
    assert env.unwrapped.call("move_prize", 1, by=1) == [2, 2]
    with pytest.raises(AttributeError, match="'move_price'"):
        inner.call("move_price", 0)
    with pytest.raises(ValueError, match="Use env.reset itself"):
        inner.call("reset")
    assert evaluate(env, lambda data: torch.full((2,), 2), 2).tolist() == [1, 1]
    inner.call("set_wrapper_attr", "prize", 1)
    assert inner.call("prize") == [1, 1]
    with pytest.raises(TypeError, match="prize is not a method.*set_wrapper_attr"):
        inner.call("prize", 0)
    env.close()


def test_a_native_vector_env_answers_a_call_if_it_can():
    vector = Native([Copying] * 2)
    with pytest.raises(TypeError, match="no copies to call"):
        GymEnv(vector).call("move_prize", 1)
    vector.call = lambda name, door: (door, door)
    assert GymEnv(vector).call("move_prize", 1) == [1, 1]


@pytest.mark.parametrize(("is_called", "score"), [(True, 1), (False, 0)])
def test_an_agent_learns_the_task_that_a_call_sets(is_called, score):
    env = GymEnv(Doors, 16, seed=0)
    if is_called:
        env.call("move_prize", 2)
    actor = make_actor(env, seed=0)
    train_ppo(env, actor, 1024, seed=0, batch_size=256, progress=False)
    moved = GymEnv(type("Moved", (Doors,), {"prize": 2}))
    assert evaluate(moved, actor, episodes=1).item() == score
