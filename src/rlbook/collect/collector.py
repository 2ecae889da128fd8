"""Gathering experience."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from tensordict import TensorDict
from torch import Tensor

from rlbook.actors import Actor
from rlbook.core.checks import as_count
from rlbook.core.compiler import compiled
from rlbook.core.device import CPU
from rlbook.core.masks import check_some_legal, unchecked_masks
from rlbook.core.random import draw_seed, seeded
from rlbook.core.record import Record
from rlbook.core.spaces import flatten, leaves
from rlbook.core.threads import are_small, one_thread
from rlbook.envs import Env, TensorEnv
from rlbook.envs.base import check_is_env
from rlbook.envs.check import check_bounds
from rlbook.envs.random import RandomPolicy

# An actor, or any function that takes a step's data and returns the action for it.
Policy = Callable[[TensorDict], Any]

MOST = 10_000_000  # Steps in a call, or episodes in an evaluation.
ENVS_TO_COMPILE = 1024  # On a CPU. With fewer, it would seldom repay its own time.
SPIKE = 1e6  # A reward this many times any other is taken for a fault.


def rollout(
    env: Env,
    actor: Policy | None = None,
    steps: int = 128,
    *,
    greedy: bool = False,
    compile: bool = False,
) -> TensorDict:
    """Reset ``env`` and play ``steps`` steps in each env, across episode ends.

    Args:
        env: Where to play. Its seed also decides the actions that are sampled.
        actor: An :class:`~rlbook.actors.Actor`, or a function from a step's data to
            its action. Without one, actions are random and legal.
        steps: How many steps to take in each env: ten million at most.
        greedy: Make an ``Actor`` take its best action instead of sampling.
        compile: See :class:`Collector`.

    Returns:
        The experience, with batch size ``[num_envs, steps]``.

    Example:
        >>> from rlbook.envs import CartPole
        >>> data = rollout(CartPole(num_envs=4, seed=0), steps=10)
        >>> data["next", "reward"].shape
        torch.Size([4, 10])
    """
    return Collector(env, actor, greedy=greedy, compile=compile).play(steps)


class Collector:
    """Like :func:`rollout`, but each call goes on where the last one stopped.

    If something else resets the env in between, such as :func:`evaluate`, the next call
    starts new episodes.

    Steps of a tensor env on a GPU read nothing back until the call's end. With
    ``compile=True``, acting and stepping go through ``torch.compile`` where that pays:
    in a tensor env that is on a GPU, or has 1,024 rows or more.

    Attributes:
        returns: The total rewards of the episodes that ended during the last call.
        lengths: How many steps each of those took.
    """

    def __init__(
        self,
        env: Env,
        actor: Policy | None = None,
        *,
        greedy: bool = False,
        compile: bool = False,
    ) -> None:
        check_is_env(env)
        if actor is not None and not callable(actor):
            raise TypeError(
                f"Expected an actor or a function; got {type(actor).__name__}. From a "
                "run, pass run.actor."
            )
        self.env = env
        self.policy: Any = RandomPolicy(env) if actor is None else actor
        if isinstance(actor, Actor):
            actor.check_fits(env)
            self.policy = partial(actor.__call__, greedy=greedy)
        elif actor is not None and hasattr(actor, "as_policy"):  # An exported one.
            self.policy = actor.as_policy(env)
        self._learner = actor if isinstance(actor, Actor) and not greedy else None
        self._is_small = isinstance(actor, Actor) and are_small([actor], env.num_envs)
        pays = env.device != CPU or env.num_envs >= ENVS_TO_COMPILE
        self._is_compiled = compile and pays and isinstance(env.unwrapped, TensorEnv)
        self.returns = self.lengths = torch.zeros(0, device=env.device)
        # For each measure of an episode, its sum and its count over all calls.
        self.tally: dict[str, np.ndarray] = {}
        self._data: TensorDict | None = None  # What the next step will act on.
        self._resets = -1
        self._totals: dict[str, Tensor] = {}  # In each env's running episode.
        self._shapes = {
            key: (env.num_envs, *(leaf.shape or ()))
            for key, leaf in leaves(env.action_space, ("action",)).items()
        }
        self._discrete = {
            key: leaf
            for key, leaf in leaves(env.observation_space, ("observation",)).items()
            if not isinstance(leaf, Box)
        }

    def collect(self, steps: int) -> TensorDict:
        """Play ``steps`` more steps in each env, and return them."""
        data = self.play(steps)
        self._count_episodes(data["next"])
        return data

    @torch.no_grad()
    def play(self, steps: int) -> TensorDict:
        """Do what :meth:`collect` does, but count no episodes.

        :meta private:
        """
        env, record = self.env, Record(as_count("steps", steps, MOST))
        # Cleared meanwhile, so that an interrupted call leaves nothing stale behind.
        data, self._data = self._data, None
        if data is None or self._resets != env.unwrapped.reset_count:
            data = env.reset()
            self._resets = env.unwrapped.reset_count
            self._totals = {k: torch.zeros_like(x) for k, x in self._totals.items()}
        with one_thread(self._is_small), seeded(draw_seed(env.generator), env.device):
            # No CUDA graph: its next replay would overwrite the steps that we keep.
            step = (
                compiled(self.step, env.device, replay=False)
                if self._is_compiled
                else self.step
            )
            with unchecked_masks(env.device != CPU):
                for _ in range(record.steps):
                    record.add(step(data))
                    data = env.reset_done(data["next"])
            _check_finite(experience := record.whole)
        if "action_mask" in experience and (env.device != CPU or self._is_compiled):
            for key, legal in flatten(experience["action_mask"], ("action",)).items():
                check_some_legal(legal, key)
        for key, leaf in self._discrete.items():  # One-hot, it would be all zeros.
            for shown in (experience[key][:, 0], experience["next"][key]):
                check_bounds(".".join(key), shown, leaf)
        if self._learner is not None and "action_mask" in experience:
            self._learner.needs_mask = True
        self._data = data
        return experience

    def step(self, data: TensorDict) -> TensorDict:
        """Act on ``data``, and add the action and its outcome to it.

        :meta private:
        """
        chosen = self.policy(data)
        if chosen is not None and chosen is not data:
            data["action"] = chosen
        for key, shape in self._shapes.items():
            action = data.get(key, None)
            if action is None or action.shape != shape:
                got = "none" if action is None else f"shape {list(action.shape)}"
                raise ValueError(
                    f"The policy must give {'.'.join(key)} with shape {list(shape)}; "
                    f"got {got}."
                )
        outcome = self.env.step(data)
        if "next" in data:  # The actor's memory.
            outcome.update(data["next"])
        return data.set("next", outcome)

    def _count_episodes(self, after: TensorDict) -> None:
        """Sum up the episodes that ended, including their steps in earlier calls."""
        reward, done, ends = after["reward"], after["done"], {}
        amounts = {"return": reward, "length": torch.ones_like(reward)}
        for key in self.env.unwrapped.info_keys:
            values = after["info", key]
            ends[key] = ends[f"final_{key}"] = values[done]
            if key in self._totals or not values.isnan().all():  # Else it stays NaN.
                amounts[key] = values.nan_to_num()
        totals = dict(self._totals)  # A snapshot may hold the old one.
        for name, amount in amounts.items():
            ends[name], totals[name] = _totals(amount, done, totals.get(name, 0))
        self.returns, self.lengths, self._totals = (
            ends["return"],
            ends["length"],
            totals,
        )
        for name, x in ends.items():
            known = x.numpy(force=True)
            found = np.nansum(known), np.count_nonzero(known == known)
            self.tally[name] = self.tally.get(name, np.zeros(2)) + found

    @property
    def was_disturbed(self) -> bool:
        """Whether something else has reset the env since the last call.

        :meta private:
        """
        return self._data is not None and self._resets != self.env.unwrapped.reset_count

    def snapshot(self) -> dict[str, Any] | None:
        """Return all that the running episodes need, if there are any.

        :meta private:
        """
        if self._data is None:
            return None
        return {
            "env": self._name,
            "made": self.env.fingerprint,
            "worlds": self.env.snapshot_episodes(),
            "data": self._data.to_dict(),
            "totals": self._totals,
        }

    def restore(self, snapshot: dict[str, Any] | None) -> None:
        """Go on from a snapshot if it was taken in such an env, or else start afresh.

        :meta private:
        """
        env, made, self._data = self.env, self.env.fingerprint, None
        if (
            snapshot is not None
            and snapshot["env"] == self._name
            and snapshot["made"] in (made, None)
            and env.restore_episodes(snapshot["worlds"])
        ):
            self._resets = env.unwrapped.reset_count
            data = TensorDict(snapshot["data"], [env.num_envs])
            self._data = data.apply(lambda tensor: tensor.to(env.device))
            self._totals = {k: x.to(env.device) for k, x in snapshot["totals"].items()}

    @cached_property
    def _name(self) -> str:
        return repr(self.env)


def _totals(amount: Tensor, done: Tensor, before: Any) -> tuple[Tensor, Tensor]:
    """Return each ended episode's sum, and each env's sum in its running episode."""
    episode = done.cumsum(1) - done.long()  # Counted from 0 in each row.
    totals = amount.new_zeros(len(amount), amount.shape[1] + 1)
    totals[:, 0] = before
    totals.scatter_add_(1, episode, amount)
    running = totals.gather(1, done.sum(1, keepdim=True)).squeeze(1)
    return totals.gather(1, episode)[done], running


def _check_finite(data: TensorDict) -> None:
    """Name the first NaN or infinity in time, since it will have caused the others."""
    found = []
    order = [("observation",), ("action",), ("next", "observation"), ("next", "reward")]
    for rank, root in enumerate(order):
        for key, value in flatten(data[root], root).items():
            if value.is_floating_point() and not value.sum().isfinite():
                for step, row, *_ in (
                    (~value.isfinite()).transpose(0, 1).nonzero()[:1].tolist()
                ):
                    found.append((step, rank, row, key))
    if found:
        step, _, row, key = min(found)
        source = "policy" if key[0] == "action" else "env"
        raise ValueError(
            f"The {source} gave NaN or infinity in {'.'.join(key)}, in env {row} at "
            f"step {step} of this batch. Nothing has been learned from it."
        )


def largest_reward(reward: Tensor, before: float, steps: int) -> float:
    """Return the size of the largest reward yet, and refuse one out of all proportion.

    Args:
        reward: A batch's rewards, ``[envs, steps]``.
        before: What this returned for the batch before, or 0.
        steps: How many steps came before this batch.
    """
    size = reward.abs()
    if (largest := size.max().item()) > SPIKE:
        usual = before or size[size > 0].median().item()
        if largest > SPIKE * usual:
            place = int(size.T.argmax())
            where = f", in env {place % len(size)}," if len(size) > 1 else ""
            raise ValueError(
                f"Step {steps + place + 1:,}{where} paid a reward of size "
                f"{largest:.3g}, where the others are about {usual:.3g}. Learning from "
                "it would wreck the run. Mend it, or clip the rewards."
            )
    return max(before, largest)
