"""An algorithm that a reader writes gets all that the library's own get."""

import ast
import importlib
import inspect

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from training import own
from training.own import Curious, ExpectedSarsa, QLearning, learned, make, score

from rlbook.envs import GridWorld
from rlbook.training import DQN, PPO, Trainer, load_actor

every_kind = pytest.mark.parametrize("kind", [Curious, ExpectedSarsa, QLearning])
QUIET = {"seed": 0, "progress": False}


@every_kind
def test_it_is_under_40_lines(kind):
    assert len(inspect.getsource(kind).splitlines()) < 40


def test_they_use_public_names_alone():
    for node in ast.walk(ast.parse(inspect.getsource(own))):
        if isinstance(node, ast.ImportFrom):
            public = importlib.import_module(node.module).__all__
            assert {name.name for name in node.names} <= set(public)
        assert not getattr(node, "attr", "").startswith("_")


@every_kind
def test_it_learns_with_a_bar_and_curves(kind, capsys):
    trainer = make(kind, 30_000, seed=0)
    run = trainer.train()
    assert "100%" in (bar := capsys.readouterr().err) and "return" in bar
    assert {len(curve) for curve in run.curves.values()} == {len(run.curves["steps"])}
    assert score(trainer) > 0.4


def test_the_table_reaches_the_exact_values():
    run, world = make(QLearning, 60_000, epsilon=1.0, **QUIET).train(), GridWorld()
    found, exact = run.kept["q"].amax(-1), world.values(gamma=0.9)
    assert_close(found[world.floor], exact[world.floor].float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("kind", "plain"), [(Curious, PPO), (ExpectedSarsa, DQN)])
def test_the_step_that_it_changed_is_the_one_that_runs(kind, plain):
    class Undone(kind):
        estimate, next_value = PPO.estimate, DQN.next_value

    changed, undone = (make(kind, 1024, **QUIET) for _ in range(2))
    undone.__class__ = Undone
    with pytest.raises(AssertionError, match="not close"):
        assert_close(
            learned(changed.train())["actor"], learned(undone.train())["actor"]
        )
    assert changed.run.algorithm == plain.algorithm


@every_kind
@pytest.mark.parametrize("how", ["break", "save", "run"])
def test_it_resumes_exactly(kind, how, tmp_path):
    whole, path = make(kind, 2048, **QUIET).train(), tmp_path / "run.pt"
    for run in make(kind, 2048, checkpoint=path if how == "break" else None, **QUIET):
        torch.rand(3)  # The body's random numbers are its own.
        if run.steps >= 768:
            if how == "save":
                run.save(path)
            break
    source = run if how == "run" else path
    rest = make(kind, 2048, actor_seed=1, resume=source, progress=False).train()
    assert_close(learned(rest), learned(whole), atol=0, rtol=0)
    del whole.curves["seconds"], rest.curves["seconds"]
    np.testing.assert_equal(rest.curves, whole.curves)


@pytest.mark.gpu
@every_kind
def test_on_a_gpu(kind, tmp_path):
    make(kind, 1024, pause_at=512, checkpoint=tmp_path / "run.pt", **QUIET).train()
    run = make(kind, 1024, resume=tmp_path / "run.pt", progress=False).train()
    assert run.steps == 1024
    assert (
        run.kept["q"].device if kind is QLearning else run.actor.device
    ).type == "cuda"


def test_its_own_settings_are_saved_and_checked(tmp_path):
    make(Curious, 256, bonus=0.5, checkpoint=(path := tmp_path / "a"), **QUIET).train()
    assert make(Curious, 512, resume=path).bonus == 0.5
    assert load_actor(path).observation_space == GridWorld().observation_space
    with pytest.raises(ValueError, match="Did you mean 'bonus'"):
        make(Curious, 256, bonsu=1)
    with pytest.raises(ValueError, match=r"has \['bonus', 'visits'\]"):
        PPO(GridWorld(16), load_actor(path), 512, resume=path)


def test_a_run_with_no_actor_says_so(tmp_path):
    make(QLearning, 128, checkpoint=tmp_path / "q.pt", **QUIET).train()
    with pytest.raises(ValueError, match="no Actor"):
        load_actor(tmp_path / "q.pt")


def test_a_round_of_no_steps_is_an_error_and_not_a_hang():
    class Idle(Trainer):
        total_steps: int

        def round(self):
            return 0, {}

    with pytest.raises(ValueError, match="steps that a round returns"):
        Idle(5, **QUIET).train()
