"""What each process of the distributed tests runs: FOLDER TOTAL_STEPS [KILL_AT]."""

import os
import signal
import sys
from pathlib import Path

import torch

from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.training import ppo, progress, train_ppo


def main(folder, total_steps, kill_at=None):
    torch.set_num_threads(1)
    rank, seen, learn = int(os.environ["RANK"]), [], ppo.learn
    progress.SAVE_EVERY = 0

    def watched(run, data, loss):
        if rank == 1 and kill_at and run.steps >= int(kill_at):
            os.kill(os.getpid(), signal.SIGKILL)
        seen.append((run.steps, data["observation"]))
        return learn(run, data, loss)

    ppo.learn = watched
    # As on separate machines, each rank has its own folder and its own first weights.
    env, path = CartPole(32), Path(folder, str(rank), "run.pt")
    files = {"checkpoint": path, "resume": path}
    actor = make_actor(env, seed=rank)
    run = train_ppo(env, actor, int(total_steps), seed=0, distributed=True, **files)
    weights = {"actor": actor.state_dict(), "critic": run.critic.state_dict()}
    torch.save(
        weights | {"seen": seen, "curves": run.curves}, Path(folder, f"{rank}.pt")
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
