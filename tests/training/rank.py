"""What each process of the distributed tests runs: FOLDER JOB [ARGUMENTS]."""

import os
import signal
import sys
from pathlib import Path

import torch

from rlbook.actors import make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, Pendulum
from rlbook.replay import ReplayBuffer
from rlbook.training import IQL, PPO, SAC

TOGETHER = {"seed": 0, "distributed": True, "progress": False}


def ppo(rank, folder, total_steps, kill_at=None):
    class Watched(PPO):
        save_every = 0

        def estimate(self, data):
            if rank == 1 and kill_at and self.run.steps >= int(kill_at):
                os.kill(os.getpid(), signal.SIGKILL)
            seen.append((self.run.steps, data["observation"]))
            return super().estimate(data)

    # As on separate machines, each rank has its own folder and its own first weights.
    env, path, seen = CartPole(32), folder / "run.pt", []
    actor, files = make_actor(env, seed=rank), {"checkpoint": path, "resume": path}
    run = Watched(env, actor, int(total_steps), **files, **TOGETHER).train()
    weights = {"actor": actor.state_dict(), "critic": run.critic.state_dict()}
    return weights | {"seen": seen, "curves": run.curves}


def others(rank, folder):
    """Train the readers' algorithms, and ours. One rank leaves each loop, alone."""
    from own import Curious, ExpectedSarsa, QLearning, learned, make, score

    def report(trainer):
        return {"steps": trainer.run.steps, "learned": learned(trainer.run)}

    found = {}
    for leaver, kind in enumerate([Curious, ExpectedSarsa, QLearning]):
        path = folder / f"{kind.__name__}.pt"
        trainer = make(kind, 4096, actor_seed=rank, checkpoint=path, **TOGETHER)
        for run in trainer:
            if rank == leaver % 2 and run.steps >= 1024:
                break
        found[kind.__name__, "left"] = report(trainer)
        (trainer := make(kind, 30_000, resume=path, **TOGETHER)).train()
        found[kind.__name__, "resumed"] = report(trainer)
        found[kind.__name__, "resumed"]["curve"] = trainer.run.curves["return"]
        found[kind.__name__, "resumed"]["score"] = score(trainer)
    env, buffer = Pendulum(8, seed=rank), ReplayBuffer(64)
    buffer.extend(rollout(env, steps=8))
    for kind, source, budget in [(SAC, env, 1280), (IQL, buffer, 20)]:
        (
            trainer := kind(source, make_actor(env, seed=rank), budget, **TOGETHER)
        ).train()
        found[kind.__name__, "whole"] = report(trainer)
    return found


def compiled(rank, folder):
    found = {}
    for compile in (False, True):
        actor = make_actor(env := CartPole(8), seed=rank)
        with torch.compiler.set_stance(force_backend="aot_eager"):
            PPO(env, actor, 256, compile=compile, **TOGETHER).train()
        found[compile] = actor.state_dict()
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    rank, (_, folder, job, *rest) = os.environ["RANK"], sys.argv
    found = globals()[job](int(rank), Path(folder, rank), *rest)
    torch.save(found, Path(folder, f"{rank}.pt"))
