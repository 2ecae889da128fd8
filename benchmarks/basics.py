"""Rollouts and advantages.

Each time is the median of 15 rounds, in which the two libraries take turns. The rollout
is 1,000 random steps of one `CartPole-v1` under a step counter, across episode ends.
GAE is timed against both of TorchRL's functions, and the faster one is shown.
"""

import torch
import torchrl.envs
from torchrl.objectives.value import functional

from benchmarks.timing import side_by_side, versus
from rlbook.collect import rollout
from rlbook.envs import GymEnv
from rlbook.returns import gae
from rlbook.transforms import StepCounter, TransformedEnv

PACKAGES = ["torchrl", "gymnasium"]


def one_rollout(steps=1000):
    ours = TransformedEnv(GymEnv("CartPole-v1", seed=0), StepCounter(200))
    theirs = torchrl.envs.TransformedEnv(
        torchrl.envs.GymEnv("CartPole-v1", categorical_action_encoding=True),
        torchrl.envs.StepCounter(200),
    )
    mine, peer = side_by_side(
        lambda: rollout(ours, steps=steps),
        lambda: theirs.rollout(steps, break_when_any_done=False),
    )
    return versus("A step of a rollout", mine / steps, "TorchRL", peer / steps, 2)


def advantages():
    torch.manual_seed(0)
    reward, value, next_value = torch.randn(3, 32, 512)
    done = torch.rand(32, 512) < 0.01
    terminated = done & (torch.rand(32, 512) < 0.5)
    columns = [x[..., None] for x in (value, next_value, reward, done, terminated)]
    gamma, lmbda = torch.tensor(0.99), torch.tensor(0.95)

    def ours():
        return gae(reward, value, next_value, terminated, done, 0.99, 0.95)

    def looped():
        return functional.generalized_advantage_estimate(gamma, lmbda, *columns)

    def vectorised():
        return functional.vec_generalized_advantage_estimate(gamma, lmbda, *columns)

    torch.testing.assert_close(ours(), looped()[0][..., 0], atol=1e-4, rtol=1e-4)
    mine, *peer = side_by_side(ours, looped, vectorised, calls=10)
    return versus("GAE on 32 × 512", mine, "TorchRL", min(peer), 10)


def run():
    return [one_rollout(), advantages()]
