"""Defaults that follow the task, the warm-up, and what the curves measure."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import Counter, counters, strict
from tensordict import TensorDict

from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, GymEnv, Pendulum
from rlbook.envs.random import RandomPolicy
from rlbook.training import DQN, PPO, SAC

QUIET = {"seed": 0, "progress": False}


@pytest.mark.parametrize(
    ("inputs", "outputs", "steps", "wanted"),
    [
        (2, 1, 5000, (16, 1024, 100_000)),
        (13, 2, 30_000, (1, 3000, 100_000)),
        (17, 6, 300_000, (1, 5000, 300_000)),
        (17, 30, 10**7, (1, 5000, 1_000_000)),
        (512, 1, 10**7, (16, 5000, 131_072)),
    ],
)
def test_defaults_follow_the_spaces_and_the_budget(inputs, outputs, steps, wanted):
    env = strict(Box(-1, 1, (inputs,)), Box(-1, 1, (outputs,)))
    found = SAC(env, make_actor(env), steps).run.settings
    names = "warmup_hold", "warmup_steps", "capacity"
    assert tuple(getattr(found, name) for name in names) == wanted


def test_a_resumed_run_keeps_what_was_chosen_for_its_first_budget():
    actor = make_actor(env := Pendulum(32), width=8)
    run = SAC(env, actor, 1024, steps_per_update=512, **QUIET).train()
    settings = SAC(env, actor, 10**6, resume=run).run.settings
    assert (settings.warmup_steps, settings.capacity) == (1024, 100_000)


@pytest.mark.parametrize("hold", [1, 4, 16])
def test_red_noise_is_uniform_and_as_correlated_as_asked(hold):
    env = Pendulum(2000, seed=0)
    action = rollout(env, RandomPolicy(env, hold), steps=8)["action"][..., 0]
    for step in (0, 7):
        assert action[:, step].histc(4, -2, 2).tolist() == pytest.approx(
            [500] * 4, 0.15
        )
    # Spearman's correlation of two Normals, whose own is 1 - 1 / hold.
    wanted = 6 / math.pi * math.asin((1 - 1 / hold) / 2)
    assert action[:, 6:].T.corrcoef()[0, 1] == pytest.approx(wanted, abs=0.06)


def test_red_noise_never_keeps_to_an_action_that_is_no_longer_legal():
    policy = RandomPolicy(strict(action_space=Discrete(3)), 1000)
    for only in range(3):
        mask = (torch.arange(3, device="cpu") == only).expand(3, 3)
        assert (policy(TensorDict({"action_mask": mask}, [3]))["action"] == only).all()


@pytest.mark.parametrize(("terminates", "last"), [(True, 0), (False, 8)])
def test_an_n_step_target_stops_at_an_episodes_end(terminates, last):
    class Known(DQN):
        def next_value(self, after):
            return 2 * after["observation"][:, 0]

        def regret(self, steps):
            return torch.zeros(steps.shape)

    env = counters(4, terminates=terminates)
    options = {"n_step": 3, "gamma": 0.5, "steps_per_update": 100} | QUIET
    (trainer := Known(env, make_actor(env, head="q"), 8, **options)).train()
    batch = trainer.fold(trainer.sample())
    wanted = [1.75 + 6 / 8, 1.75 + last / 8, 1.5 + last / 4, 1 + last / 2]
    starts = batch["observation"][:, 0].long().tolist()
    assert trainer.target(batch).tolist() == [wanted[start] for start in starts]


def test_the_curves_have_lengths_losses_and_chosen_info():
    class Reporting(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"far": self.count[0] * 10, "other": "x"}

    env = GymEnv(lambda: Reporting(5), 2, info_keys="far")
    curves = PPO(env, make_actor(env), 48, batch_size=16, **QUIET).train().curves
    assert curves["length"] == [5] * 3 and curves["final_far"] == [50] * 3
    assert curves["far"] == [10 + 20 + 30 + 40 + 50] * 3
    assert np.isfinite([curves[x] for x in ("loss", "policy_loss", "value_loss")]).all()


@pytest.mark.parametrize(("target_kl", "updates"), [(None, 4), (10.0, 4), (1e-12, 1)])
def test_a_kl_target_skips_the_remaining_epochs(target_kl, updates):
    actor = make_actor(env := CartPole(8), seed=0)
    assert PPO(env, actor, 256, target_kl=target_kl, **QUIET).train().updates == updates


@pytest.mark.parametrize(("target", "rises"), [(0.679, True), (0.3, False)])
def test_the_target_entropy_is_for_actions_from_minus_1_to_1(target, rises):
    # An untrained actor's is about 0.67, and no policy's exceeds log 2 = 0.69.
    env = strict(action_space=Box(-100, 100, (1,)))
    options = {"target_entropy": target, "steps_per_update": 128, "batch_size": 1024}
    run = SAC(env, make_actor(env, seed=0), 128, **options | QUIET).train()
    assert (run.kept["log_alpha"].exp().item() > 0.01) == rises


@pytest.mark.parametrize(
    ("space", "most"), [(Discrete(3), "1.08"), (Box(0, 9), "0.68")]
)
def test_a_target_entropy_out_of_reach_is_refused(space, most):
    with pytest.raises(ValueError, match=f"below {most} nats"):
        SAC(env := strict(action_space=space), make_actor(env), 128, target_entropy=1.5)
