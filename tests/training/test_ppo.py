import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import NESTED, Everything, counters, same_weights, strict
from released.runs import Noise

from rlbook.actors import Critic, make_actor
from rlbook.collect import evaluate
from rlbook.envs import CartPole, GridWorld, GymEnv, Pendulum, TensorEnv
from rlbook.training import PPO, train_ppo


def train(env, steps, actor=None, seed=0, **options):
    actor = actor or make_actor(env, seed=seed)
    return train_ppo(env, actor, steps, seed=seed, progress=False, **options)


def test_learning_transfers_to_gymnasiums_cartpole():
    exam = GymEnv("CartPole-v1", 10, seed=0)
    assert evaluate(exam, train(CartPole(64), 60_000).actor, 10).mean() > 150
    frozen = train(CartPole(64), 4096, learning_rate=0).actor
    assert same_weights(frozen.network, make_actor(exam, seed=0).network)


class Aim(TensorEnv):
    """One step, which pays for an action near the observation, in any units."""

    def __init__(self, offset, unit, pay):
        super().__init__(256)
        self.offset, self.unit, self.pay = offset, unit, pay
        self.observation_space = Box(offset - 1, offset + 1, (1,))
        self.action_space = Box(2 * unit, 4 * unit, (1,))

    def initial_state(self, count):
        return self.offset + self.uniform(-1, 1, (count, 1))

    def transition(self, state, action):
        miss = (action / self.unit - 3) - (state - self.offset)
        return state, -self.pay * miss[:, 0] ** 2, torch.ones(len(state)).bool()


@pytest.mark.parametrize("units", [(0, 1, 1), (1000, 0.01, 1e4), (-50, 100, 1e-3)])
def test_units_do_not_matter(units):
    env = Aim(*units)
    score = evaluate(env, train(env, 50_000).actor, 256).mean() / env.pay
    assert score > -1 / 30  # Ignoring the observation scores -1/3.


@pytest.mark.parametrize(
    ("terminates", "expected"), [(False, [5, 5]), (True, [1.8, 1])]
)
def test_the_critic_bootstraps_through_truncation_only(terminates, expected):
    class Still(TensorEnv):
        observation_space = action_space = Discrete(2)
        max_steps = 2

        def initial_state(self, count):
            return torch.zeros(count, dtype=torch.long)

        def transition(self, state, action):
            return 1 - state, torch.ones(len(state)), (state == 1) & terminates

    env = Still(32)
    run = train(env, 20_000, gamma=0.8, batch_size=256)
    data = env.reset()[:2].set("observation", torch.arange(2))
    assert run.critic(data).tolist() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("memory", [None, "lstm", "gru"])
def test_the_first_ratio_of_every_batch_is_one(memory):
    class Watched(PPO):
        def loss(self, batch):
            gap = self.actor.log_prob(batch) - batch["log_prob"]
            gaps.append(gap.abs().max().item())
            return super().loss(batch)

    env, gaps = Everything(16), []
    actor = make_actor(env, memory=memory, seed=0)
    options = {"batch_size": 256, "minibatch_size": 128, "epochs": 2}
    Watched(env, actor, 768, seed=0, progress=False, **options).train()
    assert len(gaps) == 12
    assert max(gaps[::4]) < 1e-4 < min(gaps[1::4])


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 1, (3,), np.float64),
        Box(0, 255, (9, 12, 3), np.uint8),
        Box(0, 255, (5,), np.uint8),
        Box(-1, 1, ()),
        Box(-5, 5, (2,), np.int64),
        Discrete(3, start=-1),
        NESTED,
    ],
    ids=str,
)
def test_any_observation_trains_without_casting(space):
    env = strict(space, NESTED)
    actor = train(env, 96, batch_size=48).actor
    assert all(weight.isfinite().all() for weight in actor.parameters())
    assert not same_weights(actor.network, make_actor(env, seed=0).network)


def test_an_odd_batch_of_equal_advantages_stays_finite():
    env = counters(1, terminates=True)
    run = train(env, 66, batch_size=33, minibatch_size=16)
    weights = [*run.actor.parameters(), *run.critic.parameters()]
    assert all(w.isfinite().all() for w in weights) and run.updates


def test_a_seed_decides_the_run_and_the_budget_is_kept():
    first, again, other = (train(Pendulum(10), 2.5e3, seed=seed) for seed in (0, 0, 1))
    assert same_weights(first.actor, again.actor)
    assert not same_weights(first.actor, other.actor)
    assert first.curves["steps"] == [2040, 2500]


def test_progress_goes_to_stderr(capsys):
    env = GridWorld(64)
    train_ppo(env, make_actor(env), 4096)
    printed = capsys.readouterr()
    assert "100%" in printed.err and "return" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lambda": 0.9}, "Did you mean 'lmbda'"),
        ({"gamma": 2}, "gamma"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        train(CartPole(), 100, **options)


@pytest.mark.parametrize("shape", [(3,), (64, 64, 1)])
def test_a_critic_that_was_made_from_another_actor_still_trains_this_one(shape):
    class Central(PPO):
        def setup(self):
            super().setup()
            self.critic = Critic(make_actor(self.env), share_encoder=True)

    env = Noise(shape, Discrete(2))
    trainer = Central(env, make_actor(env, seed=0), 64, progress=False)
    assert not same_weights(
        trainer.train().actor.network, make_actor(env, seed=0).network
    )
