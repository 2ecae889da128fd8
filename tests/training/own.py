"""Algorithms as a reader would write them: short, and with public names alone."""

import torch

from rlbook.actors import make_actor
from rlbook.collect import Collector, evaluate
from rlbook.envs import Env, GridWorld
from rlbook.returns import td0
from rlbook.training import DQN, PPO, Trainer


class Curious(PPO):
    """PPO that pays a bonus for a cell that it has seldom seen."""

    bonus: float = 0.1

    def setup(self):
        super().setup()
        self.visits = torch.zeros(self.env.observation_space.n, device=self.device)

    def estimate(self, data):
        cell = data["next", "observation"]
        seen = cell.flatten().bincount(minlength=len(self.visits))
        self.visits += self.team.mean(seen.float())
        paid = self.bonus * self.visits[cell].rsqrt()
        data["next", "reward"] = data["next", "reward"] + paid
        return super().estimate(data)

    def learn(self, batch):
        return super().learn(batch) | {"cells": self.visits.count_nonzero()}


class ExpectedSarsa(DQN):
    """DQN whose target is the value of the ε-greedy policy, not of the greedy one."""

    def next_value(self, after):
        policy = self.actor.distribution(after)["action"]
        return (policy.probs * self.target_actor.action_values(after)).sum(-1)


class QLearning(Trainer):
    """A table of values, with no Actor."""

    env: Env
    total_steps: int
    rate: float = 0.5
    epsilon: float = 0.5
    gamma: float = 0.9

    def setup(self):
        shape = self.env.observation_space.n, self.env.action_space.n
        self.q = torch.zeros(shape, device=self.device)
        self.collector = Collector(self.env, self.act)

    def act(self, data):
        best = self.q[data["observation"]].argmax(-1)
        explores = torch.rand(best.shape, device=self.device) < self.epsilon
        return torch.where(explores, torch.randint_like(best, self.q.shape[1]), best)

    def round(self):
        data = self.collector.collect(8).reshape(-1)
        after, pair = data["next"], (data["observation"], data["action"])
        best = self.q[after["observation"]].amax(-1)
        target = td0(after["reward"], best, after["terminated"], self.gamma)
        error = target - self.q[pair]
        total = torch.zeros_like(self.q).index_put(pair, error, accumulate=True)
        count = torch.zeros_like(self.q).index_put(pair, error**0, accumulate=True)
        self.q += self.rate * self.team.mean(total / count.clamp(min=1))
        return len(data), {"td_error": error.abs().mean()}


def make(kind, total_steps, actor_seed=0, **options):
    """Return one of these on a grid world, with small rounds."""
    env = GridWorld(16, start_anywhere=True)
    if kind is QLearning:
        return kind(env, total_steps, **options)
    if kind is Curious:
        options = {"batch_size": 256, "minibatch_size": 128} | options
    else:
        options = {"warmup_steps": 256, "batch_size": 64, "gamma": 0.9} | options
    head = "probabilistic" if kind is Curious else "q"
    actor = make_actor(env, head=head, seed=actor_seed)
    return kind(env, actor, total_steps, **options)


def score(trainer):
    """Return what the greedy policy earns from the far corner."""
    trainer.epsilon = 0
    return evaluate(GridWorld(), trainer.run.actor or trainer.act, 1).item()


def learned(run):
    """Return every tensor that a run has learned, by name."""
    kept = run.kept.items()
    weights = {
        k: dict(x.state_dict()) for k, x in kept if isinstance(x, torch.nn.Module)
    }
    return weights | {k: x for k, x in kept if torch.is_tensor(x)}
