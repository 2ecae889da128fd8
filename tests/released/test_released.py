"""What a release stored opens whole, and goes on training."""

from copy import deepcopy

import pytest
import torch
from released import runs
from torch.optim import Optimizer
from torch.testing import assert_close

from rlbook.collect import rollout
from rlbook.core.migrations import upgrade
from rlbook.training import load_actor

FILES = sorted(runs.FOLDER.rglob("*.pt"))
WITH_ACTORS = [path for path in FILES if path.stem not in ("alphazero", "own")]


def each(files):
    names = [str(path.relative_to(runs.FOLDER)) for path in files]
    return pytest.mark.parametrize("path", files, ids=names)


def tensors(value):
    """Yield the numbers of each tensor in a file, or in any part of one."""
    if torch.is_tensor(value):
        yield value.detach().numpy().tobytes()
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tensors(part)


@each(FILES)
def test_every_stored_tensor_comes_back(path, tmp_path):
    runs.make(path.stem, 1, resume=path).run.save(tmp_path / "run.pt")
    stored, now = torch.load(path), set(tensors(torch.load(tmp_path / "run.pt")))
    # Formats 1 and 2 gave a target network an ε or a noise, and a unit, for no use.
    extras = stored["run"].get("kept", stored["run"]).get("extras")
    for name in list(extras) if isinstance(extras, dict) else ():
        if name.endswith(("epsilon", "noise", "unit")):
            del extras[name]
    if path.stem == "dqn-film":  # Its frames are laid out anew: see the next test.
        stored["run"]["kept"]["buffer"].clear()
    assert set(tensors(stored)) <= now


def test_stacked_frames_come_back_in_their_stacks():
    path = runs.FOLDER / "format-3" / "dqn-film.pt"
    stored = torch.load(path)["run"]["kept"]["buffer"]
    held = runs.make(path.stem, 1, resume=path).buffer[:]  # 256 steps, in 8 rows.
    shown = torch.cat(stored["columns"]["observation",])
    assert (held["observation"] == shown).all() and len(stored["where"]) == 3
    for key, where in stored["where"].items():
        own = torch.cat(stored["columns"][key])
        wanted = [shown[row] if row >= 0 else own[~row] for row in where]
        assert (held[key] == torch.stack(wanted)).all()


@each(FILES)
def test_a_stored_run_goes_on_with_its_networks_and_their_moments(path, tmp_path):
    trainer, then = runs.make(path.stem, 1, resume=path), torch.load(path)["run"]
    optimizers = [x for x in trainer.run.kept.values() if isinstance(x, Optimizer)]
    for weight, state in (pair for x in optimizers for pair in x.state.items()):
        assert state["exp_avg"].shape == weight.shape and state["step"] > 0
    before = deepcopy(runs.weights(trainer))
    trainer.run.save(tmp_path / "run.pt")
    run, twin = trainer.train(), runs.make(path.stem, 2, resume=tmp_path / "run.pt")
    assert run.steps >= runs.RUNS[path.stem][3] and run.updates > then["updates"]
    assert (
        run.curves["steps"][: len(then["curves"]["steps"])] == then["curves"]["steps"]
    )
    for name, weights in runs.weights(trainer).items():
        assert set(tensors(weights)) != set(tensors(before[name]))
    twin.train()
    assert_close(runs.weights(twin), runs.weights(trainer), atol=0, rtol=0)


@each(WITH_ACTORS)
def test_a_stored_actor_loads_and_is_saved_again_as_a_file_that_makes_it(
    path, tmp_path
):
    env, blank = runs.blank(path.stem, 1)
    actor = load_actor(blank, path)
    assert_close(dict(actor.state_dict()), torch.load(path)["actor"], atol=0, rtol=0)
    if path.parent == runs.FOLDER or path.stem == "sac-encoder":
        with pytest.raises(ValueError, match=r"load_actor\(actor, path\)"):
            load_actor(path)
    if path.stem != "sac-encoder":
        runs.make(path.stem, 1, resume=path).run.save(tmp_path / "run.pt")
        data = rollout(env, actor, steps=3, greedy=True)
        assert_close(load_actor(tmp_path / "run.pt").log_prob(data), data["log_prob"])


@pytest.mark.parametrize("name", ["ppo", "ppo-memory"])
def test_an_old_actor_that_learned_nothing_does_not_count_as_trained(name):
    contents = torch.load(runs.FOLDER / "format-3" / "ppo-memory.pt")
    assert upgrade(deepcopy(contents))["facts"]["is_trained"]
    contents["actor"] = runs.blank(name, 0)[1].state_dict()
    assert not upgrade(contents)["facts"]["is_trained"]
