"""No work is lost, whatever goes wrong around a save."""

import itertools
import signal
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import python, same_weights

from rlbook.actors import make_actor
from rlbook.envs import CartPole, Pendulum
from rlbook.training import PPO, load_actor, save_actor


def make(path, steps=256, kind=PPO, **options):
    env, options = CartPole(8), {"batch_size": 64, "progress": False} | options
    return kind(env, make_actor(env), steps, checkpoint=path, **options)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("part", ["actor", "critic", "optimizer"])
def test_state_that_is_not_finite_is_never_saved(part, tmp_path):
    class Poisoned(PPO):
        save_every = 0

        def learn(self, batch):
            measures = super().learn(batch)
            if self.run.steps == 128:
                before.update(files(tmp_path))
                spoilt = {
                    "actor": self.actor.normalizer.parts[0].std,
                    "critic": next(self.critic.parameters()).data,
                    "optimizer": next(iter(self.optimizer.state.values()))["exp_avg"],
                }
                spoilt[part].fill_(torch.inf)
            return measures

    before = {}
    with pytest.raises(FloatingPointError, match=f"{part}.*nothing was saved"):
        make(tmp_path / "run.pt", kind=Poisoned).train()
    assert files(tmp_path) == before != {}


def test_a_refused_call_touches_no_file(tmp_path):
    path = tmp_path / "run.pt"
    make(path).train(), make(path).train()
    before = files(tmp_path)
    for options in ({"gamma": 2}, {"resume": tmp_path / "typo.pt"}):
        with pytest.raises((ValueError, FileNotFoundError)):
            make(path, **options).train()
    with pytest.raises(ValueError, match="made for"):
        PPO(CartPole(), make_actor(Pendulum()), 64, checkpoint=path).train()
    assert files(tmp_path) == before


def test_no_earlier_run_is_destroyed_and_none_is_kept_twice(tmp_path):
    path = tmp_path / "run.pt"
    runs = [make(path, seed=seed).train() for seed in (0, 0, 1)]
    runs[2] = make(path, 512, resume=path).train()
    assert sorted(files(tmp_path)) == (names := ["run.pt", "run.pt.bak", "run.pt.bak2"])
    for name, run in zip(names, [runs[2], *runs[:2]], strict=True):
        assert (
            torch.load(tmp_path / name)["run"]["curves"]["seconds"]
            == run.curves["seconds"]
        )
        assert same_weights(load_actor(tmp_path / name), run.actor)


@pytest.mark.posix
def test_a_link_is_written_through_and_the_file_has_the_usual_permissions(tmp_path):
    (link := tmp_path / "link.pt").symlink_to(target := tmp_path / "disk/run.pt")
    run = make(link).train()
    assert link.is_symlink() and same_weights(load_actor(target), run.actor)
    (usual := tmp_path / "usual").touch()
    assert target.stat().st_mode == usual.stat().st_mode


@pytest.mark.posix
def test_being_killed_while_saving_keeps_the_old_file_and_the_next_save_tidies_up(
    tmp_path,
):
    path, actor = tmp_path / "actor.pt", make_actor(CartPole())
    save_actor(actor, path)
    done = python(
        """
import os, signal, sys, torch
from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.training import save_actor
def die(contents, file):
    file.write_bytes(b"PK half")
    os.kill(os.getpid(), signal.SIGKILL)
torch.save = die
save_actor(make_actor(CartPole()), sys.argv[1])
""",
        path,
    )
    assert done.returncode == -signal.SIGKILL
    assert same_weights(actor, load_actor(make_actor(CartPole()), path))
    assert len(list(tmp_path.glob(".writing-*"))) == 1
    save_actor(actor, path)
    assert list(files(tmp_path)) == ["actor.pt"]


@pytest.mark.posix
def test_a_disk_that_takes_no_more_is_named_and_the_old_file_kept(tmp_path):
    save_actor(make_actor(CartPole()), path := tmp_path / "actor.pt")
    before = files(tmp_path)
    done = python(
        """
import resource, sys
from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.training import save_actor
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
save_actor(make_actor(CartPole()), sys.argv[1])
""",
        path,
    )
    assert f"Could not write {path}: File too large" in done.stderr.splitlines()[-1]
    assert files(tmp_path) == before


def test_no_flipped_bit_in_the_directory_loads_wrong_weights(tmp_path):
    actor, path = make_actor(CartPole(), width=2), tmp_path / "actor.pt"
    save_actor(actor, path)
    good, blank, refused = path.read_bytes(), make_actor(CartPole(), width=2), 0
    with zipfile.ZipFile(path) as archive:
        name = next(x for x in archive.namelist() if x.endswith("data/3"))
    start = good.rindex(name.encode()) - 46  # A tensor's entry in the directory.
    for bit in range(8 * start, 8 * (start + 46 + len(name))):
        spoilt = bytearray(good)
        spoilt[bit // 8] ^= 1 << bit % 8
        path.write_bytes(spoilt)
        try:
            assert same_weights(load_actor(blank, path), actor)
        except ValueError as error:
            assert f"{path} is truncated, damaged" in str(error)
            refused += 1
    assert refused > 200


def steps_in(path):
    return torch.load(path)["run"]["steps"]


def test_a_loop_that_is_left_open_holds_its_file_until_it_is_closed(tmp_path):
    rounds = iter(make(path := tmp_path / "run.pt", 512))
    next(rounds), next(rounds), next(rounds)
    with pytest.raises(RuntimeError, match="its loop is still open"):
        make(path, 512, resume=path).train()
    rounds.close()
    assert steps_in(path) == 192 and list(files(tmp_path)) == ["run.pt"]


def test_a_first_ctrl_c_lets_the_last_save_finish(tmp_path, monkeypatch):
    def save(contents, file, real=torch.save):
        if contents["run"]["steps"] == 256:
            signal.raise_signal(signal.SIGINT)
        real(contents, file)

    monkeypatch.setattr(torch, "save", save)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            make(tmp_path / "run.pt").train()
    finally:
        signal.signal(signal.SIGINT, before)
    assert steps_in(tmp_path / "run.pt") == 256


def test_a_second_run_is_refused_a_file_in_use_here_or_in_another_process(tmp_path):
    code = """
import sys
from rlbook.training import Trainer
class Idle(Trainer):
    total_steps: int
Idle(1, checkpoint=sys.argv[1]).train()
"""
    for run in make(path := tmp_path / "run.pt"):
        if run.steps == 128:
            assert "Another run is saving" in python(code, path).stderr
            with pytest.raises(RuntimeError, match="Another run is saving"):
                make(path).train()
    assert list(files(tmp_path)) == ["run.pt"]
    assert same_weights(load_actor(path), run.actor)


def test_one_branch_of_a_run_does_not_destroy_another(tmp_path):
    half = make(None, pause_at=64).train()
    first = make(path := tmp_path / "run.pt", 128, resume=half, clip=0.1).train()
    make(path, 512, resume=make(None, resume=half).train()).train()
    assert same_weights(load_actor(tmp_path / "run.pt.bak"), first.actor)


@pytest.mark.posix
def test_a_private_file_stays_private_and_so_is_its_copy(tmp_path):
    make(path := tmp_path / "run.pt").train(), path.chmod(0o600)
    make(path).train()
    assert [x.stat().st_mode & 0o777 for x in tmp_path.iterdir()] == [0o600] * 2


@pytest.mark.parametrize("refused", [{0, 1}, {1, 2, 3}])
def test_a_rename_that_is_refused_for_a_while_is_tried_again(
    refused, tmp_path, monkeypatch
):
    def replace(scratch, target, real=Path.replace):
        if next(calls) in refused:
            raise PermissionError(13, "Another process is using it")
        real(scratch, target)

    calls = itertools.count()
    monkeypatch.setattr(Path, "replace", replace)
    assert len(list(make(tmp_path / "run.pt"))) == 4
    assert steps_in(tmp_path / "run.pt") == 256
