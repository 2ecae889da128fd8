"""Two policies on the same episodes, against a plain Gymnasium loop."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import NESTED, Everything, strict

from rlbook.collect import compare, evaluate, numpy_policy
from rlbook.envs import GymEnv, TensorEnv


class Costly(gymnasium.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {"cost": int(action)}


def make():
    return Costly(gymnasium.make("CartPole-v1"))


def play(rule, seed):
    env, totals, done = make(), np.zeros(2), False
    observation, _ = env.reset(seed=seed)
    while not done:
        observation, reward, terminated, truncated, info = env.step(rule(observation))
        totals, done = totals + [reward, info["cost"]], terminated or truncated
    return totals


def test_each_episodes_totals_and_the_interval_are_those_of_a_plain_loop():
    rules = lambda x: int(x[2] > 0), lambda x: int(x[1] < 0)
    env = GymEnv(make, 4, info_keys="cost")
    found = compare(env, *(numpy_policy(env, x) for x in rules), episodes=10, seed=7)
    wanted = np.array([[play(rule, 7 + i) for i in range(10)] for rule in rules])
    for side, totals in zip([found.actor, found.baseline], wanted, strict=True):
        assert np.array_equal(np.c_[side["return"], side["cost"]], totals)
    lead = (wanted[0] - wanted[1])[:, 1]
    margin = 2.2622 * lead.std(ddof=1) / 10**0.5  # Student's t, from a table.
    ends = lead.mean() + np.array([0, -margin, margin])
    assert found.difference("cost") == pytest.approx(ends, abs=1e-3)
    assert [row.split()[0] for row in str(found).splitlines()[1:]] == [
        "return",
        "length",
        "cost",
        "final_cost",
    ]


class Lottery(TensorEnv):
    """Pays noise, and a little for action 1, which also ends half the rows early."""

    observation_space, action_space, max_steps = Box(0, 1, (1,)), Discrete(2), 4

    def initial_state(self, count):
        return self.uniform(0, 1, (count, 1))

    def transition(self, state, action):
        reward = self.uniform(-50, 50, action.shape) + action / 4
        return state, reward, (action == 1) & (state[:, 0] < 0.5)


def test_the_noise_is_the_same_however_other_rows_restart():
    policies = [lambda data, x=x: torch.full(data.shape, x) for x in (1, 0)]
    found = compare(Lottery(16), *policies, episodes=64)
    lead, is_whole = (
        found.actor["return"] - found.baseline["return"],
        found.actor["length"] == 4,
    )
    assert 16 < is_whole.sum() < 48 and found.baseline["return"].unique().numel() == 64
    assert lead[is_whole].tolist() == pytest.approx([1] * is_whole.sum(), abs=1e-4)


def test_a_heuristic_sees_and_acts_in_the_envs_own_terms():
    def copy(observation):
        assert NESTED.contains(observation)
        return observation

    env = strict(NESTED, NESTED)  # It refuses an action outside its space.
    assert evaluate(env, numpy_policy(env, copy), 3).shape == (3,)

    def first_legal(observation, mask):
        return {"pick": mask["pick"].argmax(), "rest": ([8.0, 8.0], [1, 3])}

    env = Everything(3)  # It refuses an illegal one.
    assert evaluate(env, numpy_policy(env, first_legal, masks=True), 3).min() >= 1


def test_an_env_whose_seed_does_not_decide_its_episode_is_refused():
    class Days(gymnasium.Wrapper):
        day = 0

        def reset(self, **options):
            self.day += 1
            return super().reset(seed=self.day)

    with pytest.raises(ValueError, match="two first states"):
        compare(GymEnv(lambda: Days(make()), 2), None, None, episodes=2)


def test_a_key_that_is_never_reported_is_an_error_that_lists_those_seen():
    with pytest.raises(ValueError, match=r"\['typo'\].* has had \['cost'\]"):
        compare(GymEnv(make, 2, info_keys="typo"), None, None, episodes=2)


class Days(gymnasium.Env):
    """Day d lasts d + 1 steps, and each pays d times the action, and some noise."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = options.pop("day") if options else self.np_random.integers(50, 60)
        self.left = self.day + 1
        return np.float32([self.day]), {}

    def step(self, action):
        self.left -= 1
        reward = self.day * action + self.np_random.random() / 100
        return np.float32([self.day]), reward, self.left == 0, False, {}


def always(action):
    return lambda data: torch.full((len(data),), action, device="cpu")


@pytest.mark.parametrize(("size", "asynchronous"), [(1, False), (8, False), (2, True)])
def test_listed_episodes_are_played_once_each_in_order(size, asynchronous):
    env = GymEnv(Days, size, asynchronous=asynchronous)
    days = [{"day": day} for day in (5, 0, 3, 3, 1)]
    found = evaluate(env, always(1), days)
    assert found.floor().tolist() == [30, 0, 12, 12, 2]
    assert found[2] != found[3]  # Each has its own seed,
    assert torch.equal(found, evaluate(GymEnv(Days, 3), always(1), days))  # in any env.

    paired = compare(env, always(1), always(0), days)
    lead = paired.actor["return"] - paired.baseline["return"]
    assert lead.tolist() == pytest.approx([30, 0, 12, 12, 2], abs=1e-4)
    assert env.reset()["observation"].min() >= 50  # The list is forgotten.
    env.close()


@pytest.mark.parametrize("form", [list, np.array, iter])
def test_a_listed_seed_is_gymnasiums_episode(form):
    rule, seeds = lambda x: int(x[2] > 0), [40, 3, 3, 17, 8]
    env = GymEnv(make, 2)
    found = evaluate(env, numpy_policy(env, rule), form(seeds))
    assert found.tolist() == [play(rule, seed)[0] for seed in seeds]


def test_a_tensor_envs_listed_episode_depends_on_its_seed_alone():
    first, second = (evaluate(Lottery(3), always(0), x) for x in ([4, 9], [9, 1, 4]))
    assert first.tolist() == [second[2], second[0]] and first[0] != first[1]


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "number of episodes"),
        (range(10**12), "number of episodes"),
        ({"day": 1}, "a count or a list"),
        ([1, 2.5], "Episode 1 must be a seed"),
        ([{"day": 1}], "takes no options"),
    ],
)
def test_a_bad_list_of_episodes_is_refused(episodes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(Lottery(2), None, episodes)
