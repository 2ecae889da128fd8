"""What a release stored opens whole, and resumes to the weights that it reached."""

import pytest
import torch
from released import runs
from torch.testing import assert_close

from rlbook.actors import TanhNormal
from rlbook.collect import rollout
from rlbook.training import load_actor

FILES = sorted(x for x in runs.FOLDER.rglob("*.pt") if ".resumed" not in x.name)
WITH_ACTORS = [path for path in FILES if path.stem not in ("alphazero", "own")]
# Where each network that a release kept under `extras` is now.
MOVED = {"network": "target_actor", "actor": "target_actor", "critic": "target_critic"}


def each(files):
    names = [str(path.relative_to(runs.FOLDER)) for path in files]
    return pytest.mark.parametrize("path", files, ids=names)


@pytest.fixture(autouse=True)
def cloning_as_released(path, monkeypatch):
    """Until format 3, cloning left actions on their bounds, which changes a run."""
    if path.parent.name != "format-3":
        monkeypatch.setattr(TanhNormal, "inside", lambda _, action: action)


def find(trainer, part, name):
    if part == "extras" and name in ("unit", "log_temperature"):
        return trainer.unit if name == "unit" else trainer.log_alpha
    if part == "extras":
        part, name = name.split(".", 1)
        part = MOVED.get(part, part)
    return runs.weights(trainer)[part][name]


def check_resumes(path, source):
    trainer = runs.make(path.stem, 1, resume=source)
    run, wanted = trainer.train(), torch.load(path.with_suffix(".resumed.pt"))
    assert (run.curves["steps"], run.updates) == (wanted["steps"], wanted["updates"])
    for part, weights in wanted["weights"].items():
        for name, weight in weights.items():
            is_unused = name.endswith(("epsilon", "noise")) or path.stem == "bc"
            if part != "extras" or not is_unused:
                assert_close(find(trainer, part, name), weight, atol=2e-5, rtol=1e-4)


@each(FILES)
def test_a_stored_run_resumes_to_the_weights_that_its_release_reached(path):
    check_resumes(path, path)


@each(FILES)
def test_it_does_so_too_once_saved_in_the_newest_format(path, tmp_path):
    runs.make(path.stem, 2, resume=path).run.save(tmp_path / "run.pt")
    check_resumes(path, tmp_path / "run.pt")


@each(FILES)
def test_that_check_fails_if_the_optimisers_state_is_lost(path, tmp_path):
    contents = torch.load(path)
    contents["run"].get("kept", contents["run"])["optimizer"]["state"].clear()
    torch.save(contents, tmp_path / "run.pt")
    with pytest.raises(AssertionError, match="not close"):
        check_resumes(path, tmp_path / "run.pt")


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
