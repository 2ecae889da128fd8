"""Deep Q-learning (Mnih et al., 2015), with double Q-learning and masks.

Each round plays ε-greedily and stores it. Then each gradient step draws a batch
(s, a, r, s') from the buffer, and descends::

    (Q(s, a) - y)²,  y = r + γ Q⁻(s', argmax Q(s', ·))

After each step, the target network Q⁻ moves towards Q. With ``n_step`` above 1, r sums
up to that many rewards, and stops before an action that explored (Watkins, 1989).
"""

import math
from dataclasses import KW_ONLY
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.optim import polyak, target_network
from rlbook.losses import double_q_value, q_loss
from rlbook.runs.settings import Count, Fraction, NonNegative
from rlbook.training.functions import as_function
from rlbook.training.online import Online
from rlbook.training.targets import Loss, ValueLearner, errors


class QLearning(ValueLearner):
    """DQN's gradient step, wherever its batches come from."""

    def make_networks(self) -> None:
        self.target_actor = target_network(self.actor)

    def value_networks(self) -> list[Any]:
        return [self.actor.last_layer, self.target_actor.last_layer]

    def regret(self, steps: TensorDict) -> Tensor:
        """Return 0 for an action that was greedy, and NaN for any other, or a log's."""
        unknown = torch.full_like(steps["next", "reward"], torch.nan)
        was_greedy = steps.get("log_prob", unknown) > math.log(0.5)
        return unknown.masked_fill(was_greedy, 0)

    def next_value(self, after: TensorDict) -> Tensor:
        """Return the target network's value of the action that the actor likes best."""
        choices = self.actor.action_values(after, inputs := self.actor.inputs(after))
        values = self.target_actor.action_values(after, inputs)
        return double_q_value(choices, values, after.get("action_mask", None))

    def loss(self, batch: TensorDict) -> Loss:
        """Return the loss, the values of the actions taken, and their targets."""
        target, every_q = self.target(batch), self.actor.action_values(batch)
        q = every_q.gather(1, batch["action"][:, None]).squeeze(1)
        return q_loss(q, target, batch.get("weight", None)) / self.unit**2, q, target

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step, and move the target network after it."""
        loss, q, target = self.loss(batch)
        self.improve(loss)
        polyak(self.target_actor, self.actor, self.tau)
        return errors(q, target)


class DQN(QLearning, Online):
    """Train an actor from ``make_actor(env, head="q")`` in place, by deep Q-learning.

    The actor is its own critic, and may have memory. Its target network is
    ``target_actor``. It also takes the arguments of :class:`Online`,
    :class:`ValueLearner`, :class:`OffPolicy` and :class:`Trainer`.

    Keyword Args:
        explore_share: The fraction of the budget over which ε falls from 1, once the
            warm-up is over. An actor that is already trained skips that.
        final_epsilon: The probability of a random action from then on.

    Example:
        >>> from rlbook.actors import make_actor
        >>> from rlbook.collect import evaluate
        >>> from rlbook.envs import GridWorld
        >>> env = GridWorld(num_envs=16, start_anywhere=True)
        >>> actor = make_actor(env, head="q", seed=0)
        >>> run = DQN(env, actor, 20_000, seed=0, gamma=0.9, progress=False).train()
        >>> round(evaluate(GridWorld(), actor, episodes=1).item(), 2)
        0.65
    """

    _: KW_ONLY
    gamma: Fraction = 0.995
    n_step: Count = 8
    steps_per_update: NonNegative = 8.0
    explore_share: Fraction = 0.1
    final_epsilon: Fraction = 0.02

    algorithm = "DQN"
    heads = ("q",)

    def explore(self, share_done: float) -> None:
        """Lower ε as training goes on."""
        since = max(0, share_done - self.warmup_steps / self.total_steps)
        left = max(0, 1 - since / self.explore_share) if self.explore_share else 0
        extra = 0 if self.is_fine_tuning else (1 - self.final_epsilon) * left
        self.actor.last_layer.epsilon.fill_(self.final_epsilon + extra)


train_dqn = as_function(DQN)
