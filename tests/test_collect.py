import numpy as np
import pytest
import torch
from helpers import Counter, Everything, counters
from torch.overrides import TorchFunctionMode

from rlbook.actors import make_actor
from rlbook.collect import Collector, evaluate, rollout
from rlbook.envs import CartPole, GymEnv, Pendulum
from rlbook.transforms import FrameStack, StepCounter, TransformedEnv


def test_the_layout():
    data = rollout(counters(2, 3), steps=4)
    assert data.shape == (2, 4)
    assert data["observation"][..., 0].tolist() == [[0, 1, 0, 1], [0, 1, 2, 0]]
    assert data["next", "observation"][..., 0].tolist() == [[1, 2, 1, 2], [1, 2, 3, 1]]
    assert data["is_init"].tolist() == [[1, 0, 1, 0], [1, 0, 0, 1]]
    assert data["next", "done"].tolist() == [[0, 1, 0, 1], [0, 0, 1, 0]]
    for key in ("reward", "terminated", "truncated"):
        assert data["next", key].shape == (2, 4)


@pytest.mark.parametrize("with_actor", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda seed: Pendulum(4, seed=seed),
        lambda seed: GymEnv("CartPole-v1", 4, seed=seed),
    ],
)
def test_a_seed_repeats_the_rollout_and_leaves_the_global_generator(make, with_actor):
    def play(seed):
        env = make(seed)
        return rollout(env, make_actor(env, seed=0) if with_actor else None, steps=40)

    before = torch.get_rng_state()
    first = play(0)
    assert (first == play(0)).all()
    assert not torch.equal(first["action"], play(1)["action"])
    assert len(first["observation"][:, 0].unique(dim=0)) == 4
    assert torch.equal(before, torch.get_rng_state())


def test_a_collector_goes_on_and_counts_returns_across_calls():
    collector = Collector(counters(2, 5))
    assert collector.collect(3)["observation"][1, :, 0].tolist() == [0, 1, 2]
    assert collector.returns.tolist() == [2]
    assert collector.collect(3)["observation"][1, :, 0].tolist() == [3, 4, 0]
    assert collector.returns.tolist() == [2, 2, 5]


def test_a_collector_notices_that_its_env_was_used_meanwhile():
    env = counters(7)
    collector = Collector(TransformedEnv(env, FrameStack(2)))
    collector.collect(3)
    evaluate(env, episodes=1)
    data = collector.collect(1)
    assert data["is_init"].all()
    assert data["next", "observation"].flatten().tolist() == [0, 1]


def test_short_episodes_are_not_over_represented():
    assert sorted(evaluate(counters(1, 50), episodes=6).tolist()) == [1] * 3 + [50] * 3
    assert sorted(evaluate(counters(9, 5, 1), episodes=2).tolist()) == [5, 9]


def test_an_endless_episode_is_an_error():
    with pytest.raises(RuntimeError, match="not ended after 100 steps.*StepCounter"):
        evaluate(counters(3, np.inf), max_steps=100)


@pytest.mark.parametrize(
    ("index", "key"), [(0, "next.observation"), (1, "next.reward")]
)
@pytest.mark.parametrize("run", [rollout, evaluate])
def test_nan_from_the_env_is_named(index, key, run):
    class Broken(Counter):
        def step(self, action):
            result = list(super().step(action))
            if self.count[0] == 3:
                result[index] = result[index] * np.nan
            return tuple(result)

    env = GymEnv(lambda: Broken(5))
    with pytest.raises(ValueError, match=f"env gave NaN.*{key}.*step 2"):
        run(env, make_actor(env))


def test_nan_from_the_policy_is_named():
    with pytest.raises(ValueError, match="policy gave NaN"):
        rollout(Pendulum(), lambda data: torch.full((1, 1), torch.nan), steps=3)


def test_a_function_may_return_its_action_or_write_it():
    push = torch.ones(2, dtype=torch.long)
    for policy in (lambda data: push, lambda data: data.set("action", push)):
        assert rollout(CartPole(2), policy, steps=3)["action"].all()


def test_a_misshapen_action_is_refused():
    with pytest.raises(ValueError, match=r"shape \[2, 1\]; got shape \[2\]"):
        rollout(Pendulum(2), lambda data: torch.zeros(2))


def test_an_actor_for_other_spaces_is_refused():
    with pytest.raises(ValueError, match="transforms that the actor was made with"):
        rollout(TransformedEnv(CartPole(), FrameStack(2)), make_actor(CartPole()))


@pytest.mark.parametrize("steps", [0, -1, 2.5, "9"])
def test_bad_counts_are_refused(steps):
    with pytest.raises(ValueError, match="steps must be a whole number"):
        rollout(CartPole(), steps=steps)


@pytest.mark.parametrize("block", [1, 2000])
def test_a_rollout_written_in_blocks_is_the_same(block, monkeypatch):
    def play():
        env = Everything(3, seed=0)
        return rollout(env, make_actor(env, memory="gru", seed=0), steps=11)

    whole = play()
    monkeypatch.setattr("rlbook.core.record.BLOCK", block)
    assert (play() == whole).all() and play()["next", "reward"].is_contiguous()


class ReadsBack(TorchFunctionMode):
    """Counts the calls that make Python wait for a GPU."""

    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        waits = {"item", "tolist", "nonzero", "numpy", "cpu", "__bool__", "__int__"}
        self.count += getattr(func, "__name__", "") in waits
        return func(*args, **(kwargs or {}))


class Masked(CartPole):
    def action_mask(self, state):
        return torch.stack([state[:, 0] > 0, state[:, 0] <= 0], dim=1)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [Pendulum, Masked])
@pytest.mark.parametrize("memory", [None, "gru"])
def test_on_a_gpu_no_step_reads_anything_back(make, memory):
    env = TransformedEnv(make(16, seed=0), StepCounter(3), FrameStack(2))
    collector, counts = Collector(env, make_actor(env, memory=memory)), []
    for steps in (4, 4, 40):
        with ReadsBack() as calls:
            data = collector.collect(steps)
        counts.append(calls.count)
    assert counts[1] == counts[2]
    done, after = data["next", "done"][:, :-1], data[:, 1:]
    assert after["is_init"].equal(done) and (after["step_count"] == 0).equal(done)
    goes_on = after["observation"][~done] == data["next", "observation"][:, :-1][~done]
    assert goes_on.all()


@pytest.mark.gpu
def test_on_a_gpu_a_mask_with_nothing_legal_is_still_refused():
    class Stuck(CartPole):
        def action_mask(self, state):
            return state[:, :2] > 9

    with pytest.raises(ValueError, match="no legal choice"):
        rollout(env := Stuck(4), make_actor(env), 3)
