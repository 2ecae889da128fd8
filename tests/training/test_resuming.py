"""On resuming, whatever differs takes effect or is named."""

import numpy as np
import pytest
import torch
from helpers import same_weights

from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, GridWorld, GymEnv
from rlbook.training import DQN, PPO, load_actor, train_dqn, train_ppo

QUIET = {"progress": False}


@pytest.mark.parametrize("through_file", [False, True])
def test_episodes_carry_on_in_a_live_gymnasium_env(through_file, tmp_path):
    def begin(**options):
        env = GymEnv("Pendulum-v1", 8)
        options |= {"seed": 0, "batch_size": 512, "progress": False}
        return env, train_ppo(env, make_actor(env, seed=0), 2048, **options)

    env, run = begin(pause_at=512)
    while run.steps < 2048:
        run.save(tmp_path / "run.pt")
        source = tmp_path / "run.pt" if through_file else run
        run = train_ppo(
            env, run.actor, 2048, resume=source, pause_at=run.steps + 1, **QUIET
        )
    assert np.isfinite(run.curves["return"][-1])
    assert same_weights(run.actor, begin()[1].actor)


@pytest.mark.parametrize("touch", ["reset", "step"])
def test_a_gymnasium_env_that_was_touched_starts_new_episodes(touch):
    env = GymEnv("Pendulum-v1", 8)
    run = train_ppo(env, make_actor(env), 4096, batch_size=512, pause_at=512, **QUIET)
    if touch == "reset":
        env.reset()
    else:
        env.step(run.actor(rollout(GymEnv("Pendulum-v1", 8), steps=1)[:, 0]).detach())
    trainer = PPO(env, run.actor, 4096, resume=run, **QUIET)
    next(iter(trainer))
    assert (trainer.collector.collect(137)["next", "done"].nonzero()[:, 1] == 135).all()


@pytest.mark.parametrize(
    ("layout", "is_same"), [("S.#.\n...G", True), ("S#..\n...G", False)]
)
def test_running_episodes_carry_over_only_into_the_same_env(layout, is_same):
    class Watched(PPO):
        def estimate(self, data):
            starts.append(data["is_init"][:, 0])
            assert self.env.floor[data["observation"]].all()
            return super().estimate(data)

    env, starts = GridWorld(64, layout="S.#.\n...G"), []
    run = train_ppo(env, make_actor(env), 512, **QUIET)
    Watched(GridWorld(64, layout=layout), run.actor, 1024, resume=run, **QUIET).train()
    assert bool(starts[0].all()) != is_same


@pytest.mark.parametrize(("rate", "updates"), [(64, 2), (4, 32)])
def test_a_new_rate_of_updates_holds_at_once(rate, updates):
    actor = make_actor(env := CartPole(8), head="q")
    run = train_dqn(env, actor, 1024, steps_per_update=16, batch_size=8, **QUIET)
    rest = DQN(env, actor, 1280, resume=run, steps_per_update=rate, **QUIET)
    assert [x.updates for x in rest] == [64 + updates, 64 + 2 * updates]


def test_a_budget_below_the_steps_taken_is_named():
    run = train_ppo(env := CartPole(8), make_actor(env), 250, **QUIET)
    assert train_ppo(env, run.actor, 250, resume=run, **QUIET).steps == 256
    with pytest.warns(UserWarning, match="256 steps already"):
        train_ppo(env, run.actor, 100, resume=run, **QUIET)


def test_training_a_q_actor_again_at_rate_0_keeps_its_values(tmp_path):
    env = GridWorld(16, start_anywhere=True)
    train_dqn(env, make_actor(env, head="q"), 2048, checkpoint=tmp_path / "a", **QUIET)
    actor, data = load_actor(tmp_path / "a"), env.reset()
    before = actor.distribution(data)["action"].values
    train_dqn(GridWorld(16, step_reward=-3), actor, 1024, learning_rate=0, **QUIET)
    torch.testing.assert_close(actor.distribution(data)["action"].values, before)


@pytest.mark.parametrize("change", [{"clip": 0.4}, {"seed": 1}])
def test_a_finished_run_is_refused_a_setting_that_it_never_had(change, tmp_path):
    def train(steps, **options):
        options = {
            "clip": 0.05,
            "seed": 0,
            "checkpoint": path,
            "resume": path,
        } | options
        return train_ppo(env := CartPole(8), make_actor(env), steps, **options, **QUIET)

    path = tmp_path / "run.pt"
    train(64)
    with pytest.raises(ValueError, match="would train nothing"):
        train(64, **change)
    assert train(64).settings.clip == 0.05
    ((name, new),) = change.items()
    train(128, **change)
    assert train(128, **change).changes == [(64, name, 0.05 * (name == "clip"), new)]
