"""What the body of the loop may do, and how the loop ends."""

import signal
import time

import pytest
import torch
from helpers import same_weights

from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.envs import CartPole
from rlbook.training import PPO, SAC, load_actor, train_ppo


def make(kind=PPO, **options):
    env, seed = CartPole(8), {} if "resume" in options else {"seed": 0}
    options = {"batch_size": 128, "progress": False} | seed | options
    return kind(env, make_actor(env, seed=0), 640, **options)


def check_resumes_exactly(path, steps):
    trainer = make(resume=path)
    assert trainer.run.steps == steps
    assert same_weights(trainer.train().actor, make().train().actor)


def test_it_yields_after_each_round_and_the_function_only_drains_it():
    trainer = make()
    assert [run.steps for run in trainer] == [128, 256, 384, 512, 640]
    assert list(trainer) == []
    env = CartPole(8)
    run = train_ppo(env, make_actor(env, seed=0), 640, seed=0, batch_size=128)
    assert same_weights(run.actor, trainer.run.actor)


def test_the_body_changes_neither_the_run_nor_its_clock(monkeypatch):
    clock, draws = [0.0], set()
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    for run in make():
        clock[0] += 100
        evaluate(CartPole(4), run.actor, 4)
        draws.add(torch.rand(()).item())
        assert torch.is_grad_enabled()
    assert same_weights(run.actor, make().train().actor)
    assert run.curves["seconds"][-1] == 0 and len(draws) == 5


def test_a_trainer_that_was_left_goes_on_where_it_stopped():
    trainer = make()
    for run in trainer:
        if run.steps == 256:
            break
    evaluate(trainer.env, run.actor, 4)
    assert same_weights(trainer.train().actor, make().train().actor)


def test_evaluating_in_the_training_env_asks_for_a_second_one():
    with pytest.raises(RuntimeError, match="second env"):
        for run in (trainer := make()):
            evaluate(trainer.env, run.actor, 4)


def test_the_body_can_change_a_setting():
    for run in (trainer := make()):
        trainer.learning_rate = 0.0
        if run.steps == 128:
            before = run.actor.network.parts[0].layer.weight.clone()
    assert torch.equal(run.actor.network.parts[0].layer.weight, before)
    assert run.settings.learning_rate == 0


@pytest.mark.parametrize("error", [None, KeyboardInterrupt, ZeroDivisionError])
def test_leaving_the_loop_saves(error, tmp_path):
    try:
        for run in make(checkpoint=tmp_path / "run.pt"):
            if run.steps == 384:
                if error:
                    raise error
                break
    except (KeyboardInterrupt, ZeroDivisionError):
        pass
    check_resumes_exactly(tmp_path / "run.pt", 384)


def interrupted(stage, times):
    """Return a PPO in whose third round Ctrl-C is pressed."""

    def press(self, *arguments):
        for _ in range(times * (self.run.steps == 256 and not pressed)):
            pressed.append(signal.raise_signal(signal.SIGINT))
        return getattr(PPO, stage)(self, *arguments)

    pressed = []
    return type("Interrupted", (PPO,), {stage: press})


@pytest.fixture
def ctrl_c():
    """A job that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("stage", ["collect", "estimate", "update"])
@pytest.mark.parametrize(("times", "saved"), [(1, 384), (2, 128)])
def test_ctrl_c_ends_the_round_and_a_second_keeps_the_last_file(
    stage, times, saved, tmp_path, ctrl_c
):
    trainer = make(interrupted(stage, times), checkpoint=tmp_path / "run.pt")
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    assert trainer.run.steps == (384 if times == 1 else 256)
    assert torch.is_grad_enabled()
    assert evaluate(trainer.env, trainer.actor, 3).isfinite().all()
    check_resumes_exactly(tmp_path / "run.pt", saved)


def test_it_saves_as_it_goes(tmp_path):
    class Careful(PPO):
        save_every = 0

    for run in make(Careful, checkpoint=tmp_path / "run.pt"):
        assert same_weights(load_actor(tmp_path / "run.pt"), run.actor)


def test_a_schedule_sets_the_rate_of_each_round():
    class Halving(PPO):
        def schedule(self, share_done):
            return 0.5 ** (5 * share_done)

    rates = [
        x.optimizer.param_groups[0]["lr"] for x in make(Halving, learning_rate=0.016)
    ]
    assert rates == pytest.approx([0.016, 0.008, 0.004, 0.002, 0.001])


def test_under_torchrun_training_alone_must_be_asked_for(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.warns(UserWarning, match="each will train alone"):
        make()
    assert make(distributed=False).team.size == 1


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_the_schedule_scales_each_groups_own_rate(kind):
    class Grouped(kind):
        def setup(self):
            super().setup()
            self.extra = torch.zeros(1, requires_grad=True)
            self.optimizer.add_param_group({"params": [self.extra], "lr": 1e-5})

        def schedule(self, share_done):
            return 0.5

    run = make(Grouped, learning_rate=0.01, pause_at=1).train()
    assert [x["lr"] for x in run.optimizer.param_groups] == [0.005, 5e-6]


def test_cudnn_is_deterministic_during_a_round_and_as_it_was_afterwards():
    class Watched(PPO):
        def learn(self, batch):
            return {"fixed": torch.backends.cudnn.deterministic}

    assert make(Watched, pause_at=1).train().curves["fixed"] == [1]
    assert not torch.backends.cudnn.deterministic
