"""Training in two real processes, which talk over the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from rlbook.actors import make_actor
from rlbook.collect import evaluate
from rlbook.core.team import Team
from rlbook.envs import CartPole, GymEnv
from rlbook.training import PPO, load_actor, train_ppo

SCRIPT = Path(__file__).with_name("rank.py")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
PATIENCE = 200  # Seconds, and less than the time after which a silent peer is an error.


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    launcher += ["--local-addr=127.0.0.1", "--nproc-per-node=2", SCRIPT]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    command = [*launcher, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | LOOPBACK, **options)


def unsupervised(*arguments_of_each_rank):
    """Start ranks as on two machines, where no launcher can stop the survivor."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    shared = os.environ | LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared |= {"WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "test"}
    ranks = [
        subprocess.Popen(
            [sys.executable, SCRIPT, *map(str, arguments)],
            env=shared | {"RANK": str(rank)},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, arguments in enumerate(arguments_of_each_rank)
    ]
    try:
        return [(p.communicate(timeout=PATIENCE)[1], p.returncode) for p in ranks]
    finally:
        for process in ranks:
            process.kill()


@pytest.mark.posix
def test_a_killed_job_fails_then_resumes_and_learns_with_equal_weights(tmp_path):
    killed = torchrun(tmp_path, "ppo", 80_000, 10_000)
    assert killed.returncode and "SIGKILL" in killed.stderr
    assert not list(tmp_path.glob("*.pt")) and not (tmp_path / "1").exists()

    resumed = torchrun(tmp_path, "ppo", 80_000)
    assert not resumed.returncode, resumed.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    for part in ("actor", "critic"):
        assert_close(first[part], second[part], rtol=0, atol=0)
    # Rank 0 may be stopped while it saves the last batch that both finished.
    assert first["seen"][0][0] == second["seen"][0][0] in (8192, 10_240)
    assert not torch.equal(first["seen"][0][1][:, 0], second["seen"][0][1][:, 0])
    assert first["curves"]["steps"] == [*range(2048, 80_000, 2048), 80_000]

    exam, path = GymEnv("CartPole-v1", 10, seed=0), tmp_path / "0/run.pt"
    assert evaluate(exam, load_actor(make_actor(exam), path), 10).mean() > 150
    alone = train_ppo(
        CartPole(8), make_actor(exam), 80_100, resume=path, progress=False
    )
    assert alone.steps == 80_104


@pytest.mark.posix
def test_the_statistics_are_those_of_both_ranks_data(tmp_path):
    assert [code for _, code in unsupervised(*[(tmp_path, "ppo", 2048)] * 2)] == [0, 0]
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in "01"]
    seen = torch.cat([rank["seen"][0][1] for rank in ranks]).flatten(0, 1)
    assert_close(ranks[1]["actor"]["normalizer.parts.0.mean"], seen.mean(0))
    assert_close(ranks[1]["actor"]["normalizer.parts.0.std"], seen.std(0, correction=0))
    assert ranks[1]["critic"]["scale.count"] == len(seen) == 2048


@pytest.mark.posix
def test_a_compiled_step_averages_gradients_too(tmp_path):
    assert [code for _, code in unsupervised(*[(tmp_path, "compiled")] * 2)] == [0, 0]
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert_close(first[True], second[True], atol=0, rtol=0)
    assert_close(first[True], first[False], atol=1e-4, rtol=0)


@pytest.mark.posix
def test_the_survivor_ends_by_itself_and_says_why(tmp_path):
    (message, code), (_, other) = unsupervised(*[(tmp_path, "ppo", 80_000, 2048)] * 2)
    assert (code, other) == (1, -9) and "lost contact" in message


@pytest.mark.posix
def test_ranks_that_disagree_are_refused(tmp_path):
    for message, code in unsupervised((tmp_path, "ppo", 4096), (tmp_path, "ppo", 2048)):
        assert code == 1 and "must agree" in message


def test_without_torchrun_it_says_how_to_start():
    with pytest.raises(RuntimeError, match="torchrun --standalone"):
        train_ppo(CartPole(), make_actor(CartPole()), 100, distributed=True)


@pytest.mark.posix
def test_any_algorithm_trains_together_stops_together_and_resumes(tmp_path):
    done = torchrun(tmp_path, "others")
    assert not done.returncode, done.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert len(first) == 8 and not (tmp_path / "1").exists()
    assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    for name in ("Curious", "ExpectedSarsa", "QLearning"):
        assert first[name, "left"]["steps"] == 1024
        assert first[name, "resumed"]["steps"] >= 30_000
        assert first[name, "resumed"]["score"] > 0.4
    assert (first["SAC", "whole"]["steps"], first["IQL", "whole"]["steps"]) == (
        1280,
        20,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("resumes", [False, True])
def test_no_tensor_is_sent_from_rank_0s_gpu(resumes, monkeypatch):
    """Every rank would unpickle it onto that one GPU."""

    class Eavesdropped(Team):
        def _talk(self, collective, *message):
            sent.extend(x for x in tree_leaves(message) if torch.is_tensor(x))

    env, sent = CartPole(8), []
    run = train_ppo(env, make_actor(env), 64, progress=False) if resumes else None
    monkeypatch.setattr(Team, "join", lambda device, _: Eavesdropped(0, 2, device))
    PPO(env, make_actor(env), 128, resume=run, distributed=True)
    assert len(sent) > 10 and not any(tensor.is_cuda for tensor in sent)
