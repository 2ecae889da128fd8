"""A ring of transitions.

Transitions are numbered in the order that they arrive, a step of every env at a
time, and number ``n`` lives in row ``n % capacity``.
"""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict
from torch import Tensor

from rlbook.core.checks import as_count, as_non_negative, check_fraction
from rlbook.core.device import Device, get_device
from rlbook.core.files import PathLike
from rlbook.core.spaces import Key, flatten
from rlbook.core.stored import Format
from rlbook.replay.arrays import Log, transitions
from rlbook.replay.storage import Storage
from rlbook.replay.sumtree import SumTree

FORMAT = Format("rlbook replay buffer", version=4)
MIN_PRIORITY = 1e-6  # So that every transition can still be drawn.
ENDS = [("next", flag) for flag in ("terminated", "truncated", "done")]


class ReplayBuffer:
    """Keeps the newest ``capacity`` transitions. ``buffer[0]`` is the oldest.

    An observation of 1 KB or more is stored once, even where it recurs as a next
    observation. So is each frame of that size in a stack along the first axis.

    Args:
        capacity: How many transitions it holds.
        device: Where they are kept and sampled to, as for an env.
        folder: Keep them in memory-mapped working files under this folder, for data
            that is larger than memory. The files go when the buffer does: use
            :meth:`save` to keep it.
        prioritized: Sample in proportion to ``priority ** alpha`` (Schaul et al.,
            2015). A new transition gets the highest priority seen so far.
        alpha: At 0 sampling is uniform, and at 1 proportional.
        seed: Makes sampling repeatable.

    Example:
        >>> from rlbook.collect import rollout
        >>> from rlbook.envs import CartPole
        >>> buffer = ReplayBuffer(capacity=1000)
        >>> buffer.extend(rollout(CartPole(num_envs=8), steps=50))
        >>> len(buffer), buffer.sample(32)["observation"].shape
        (400, torch.Size([32, 4]))
    """

    def __init__(
        self,
        capacity: int,
        *,
        device: Device = None,
        folder: PathLike | None = None,
        prioritized: bool = False,
        alpha: float = 0.6,
        seed: int | None = None,
    ) -> None:
        check_fraction(alpha=alpha)
        self.capacity = as_count("capacity", capacity)
        self.device = get_device(device or ("cpu" if folder is not None else None))
        self.prioritized, self.alpha = bool(prioritized), float(alpha)
        self._storage = Storage(self.capacity, self.device, folder)
        self._rng = np.random.default_rng(seed)
        self._written, self._last_width, self._top_weight = 0, 0, 1.0
        self._folder, self._grows = folder, False

    @classmethod
    def from_arrays(
        cls,
        spaces: Any,
        observations: Any,
        actions: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
        *,
        next_observations: Any = None,
        action_masks: Any = None,
        time_axis: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
        capacity: int | None = None,
        **options: Any,
    ) -> "ReplayBuffer":
        """Make a buffer that holds logged steps, checked against their spaces.

        Each array has the steps in order, in the env's own terms and in any dtype. For
        a Dict or Tuple space, give a dict or tuple of arrays. Or give, for each
        argument, a list with an entry for each episode, as Minari's come.

        Args:
            spaces: Anything with an ``observation_space`` and an ``action_space``: a
                :class:`~rlbook.envs.Spaces`, a Minari dataset or an env.
            observations: One for each step, and at best also the one that ends each
                episode. Without that or ``next_observations``, the last step of an
                episode that did not terminate has no successor, and is left out.
            actions: What was done.
            rewards: What each step paid.
            terminated: Whether the task ended with that step.
            truncated: Whether the episode was cut off after it.
            next_observations: What followed each step, if that was logged.
            action_masks: The legal actions for each of ``observations``, unless they
                are an entry of those.
            time_axis: For the log of a vector env: 0 if each array is ``[time, envs]``,
                and 1 if it is ``[envs, time]``.
            autoreset_mode: That of the vector env. In Gymnasium's default,
                ``"NextStep"``, the step after an end only resets, and is left out.
                It must be given if the log could be of that kind.
            capacity: Room for the logs and what follows them. By default the buffer
                grows as it is extended, and drops nothing.
            **options: As for the class, such as ``folder``.

        Example:
            >>> from gymnasium.spaces import Discrete
            >>> from rlbook.envs import Spaces
            >>> spaces = Spaces(Discrete(9), Discrete(2))
            >>> logs = [4, 5, 6], [1, 1], [0.0, 1.0], [False, True], [False, False]
            >>> ReplayBuffer.from_arrays(spaces, *logs)[:]["next", "observation"]
            tensor([5, 6])
        """
        steps = actions, rewards, terminated, truncated
        log = Log(*steps, observations, next_observations, action_masks)
        data = transitions(spaces, log, time_axis, autoreset_mode)
        buffer = cls(len(data) if capacity is None else capacity, **options)
        if buffer.capacity < len(data):
            raise ValueError(
                f"capacity={capacity} has no room for {len(data):,} steps."
            )
        buffer._grows = capacity is None
        buffer.extend(data)
        return buffer

    @cached_property
    def _tree(self) -> SumTree:
        return SumTree(self.capacity)

    @cached_property
    def _hops(self) -> np.ndarray:
        """How many rows on each transition's successor is, or 0 if it has none here."""
        return np.zeros(self.capacity, np.int32)

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def __getitem__(self, index: Any) -> TensorDict:
        held = range(self._written - len(self), self._written)
        if isinstance(index, slice):
            chosen = held[index]
            return self._read(np.arange(chosen.start, chosen.stop, chosen.step))
        index = torch.as_tensor(index, device="cpu").numpy()
        if (
            index.dtype.kind != "i"
            or ((index < -len(self)) | (index >= len(self))).any()
        ):
            raise IndexError(f"Expected integers below {len(self)}; got {index}.")
        return self._read(held.start + index.astype(np.int64) % len(self))

    def extend(self, data: TensorDict) -> None:
        """Add a rollout, ``[num_envs, steps]``, or one row of transitions.

        Raises:
            MemoryError: At the first call, if a full buffer would not fit.
            ValueError: If its keys or shapes are not those of the earlier data.
        """
        if not isinstance(data, TensorDict) or data.ndim not in (1, 2):
            raise ValueError("Expected a TensorDict of [num_envs, steps] or [steps].")
        if not (count := data.numel() * all(data.shape)):
            return
        width = len(data) if data.ndim == 2 else 1
        rows = {
            key: (x.transpose(0, 1).flatten(0, 1) if data.ndim == 2 else x).detach()
            for key, x in flatten(data).items()
        }
        self._storage.prepare(rows, len(self))
        if self._grows and len(self) + count > self.capacity:
            self._enlarge(max(len(self) + count, self.capacity * 3 // 2))
        numbers, hops = self._link(rows, width, count)
        kept = min(count, self.capacity)
        start = (self._written + count - kept) % self.capacity
        newest = {key: x[-kept:] for key, x in rows.items()}
        self._storage.write(start, newest, kept)
        self._written, self._last_width = self._written + count, width
        self._hops[numbers[-self.capacity :] % self.capacity] = hops[-self.capacity :]
        if self.prioritized:
            self._tree.set(numbers[-kept:] % self.capacity, self._top_weight)

    def _enlarge(self, capacity: int) -> None:
        larger = ReplayBuffer(capacity, device=self.device, folder=self._folder)
        larger.load_state_dict(self.state_dict() | {"capacity": capacity})
        vars(self).update(vars(larger))

    def _link(
        self, rows: dict[Key, Tensor], width: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find which new transitions, or last ones before them, have a successor."""
        ends = [("next", *key) for key in rows if key[0] == "observation"] + ENDS
        before = width if width == self._last_width <= len(self) else 0
        numbers = np.arange(self._written - before, self._written + count)
        tail = torch.from_numpy(numbers[:before] % self.capacity).to(self.device)
        goes_on = np.arange(before + count) < before + count - width
        for key in filter(rows.__contains__, ends):
            column: Any = self._storage.column(key)
            old = column.index_select(0, tail).to(rows[key].device)
            left = torch.cat([old, rows[key][: count - width]])
            if key in ENDS:
                follows = ~left.bool()
            else:  # An unrelated rollout does not go on from where this one stopped.
                follows = left == rows[key[1:]][width - before :]
            follows = follows.unsqueeze(-1).flatten(1).all(1)
            goes_on[: len(left)] &= follows.numpy(force=True)
        if ("is_init",) in rows:
            starts = rows["is_init",][width - before :].numpy(force=True)
            goes_on[: len(starts)] &= starts == 0
        return numbers, width * goes_on

    def sample(self, count: int, *, beta: float = 0.4) -> TensorDict:
        """Draw ``count`` transitions, with replacement.

        A prioritized buffer adds ``index``, for :meth:`update_priorities`, and the
        importance ``weight``: ``probability ** -beta``, scaled so that the batch's
        largest is 1. At ``beta=1``, weighting a loss by it undoes the priorities' bias.
        """
        rows = self._choose(self._check_request("count", count))
        return self._add(self._read(rows), self._importance(rows, rows, beta))

    def sample_windows(
        self,
        count: int,
        length: int,
        *,
        beta: float = 0.4,
        balance: bool = False,
        recency: float = 0.0,
    ) -> TensorDict:
        """Draw as :meth:`sample` does, and add what followed: ``[count, length]``.

        A window ends with its episode, or with the data. From there on it repeats its
        last step, ``valid`` is false, and ``next.done`` is true. So it suits
        :func:`~rlbook.returns.n_step`, and its last column is always a real step.

        Args:
            count: How many windows.
            length: How many steps each has.
            beta: As for :meth:`sample`. A window's steps share the first one's weight.
            balance: Start more windows at the start of an episode, so that early steps
                are in about as many as later ones. That suits a recurrent network.
            recency: Unless there are priorities, draw each step in proportion to this
                power of its place, counted from the oldest. 0 is uniform. At 2, half of
                the draws come from the newest fifth.
        """
        starts = self.window_starts(count, length, balance, recency)
        return self.windows(starts, length, beta)

    def window_starts(
        self, count: int, length: int, balance: bool, recency: float = 0.0
    ) -> np.ndarray:
        """Draw the rows at which windows start.

        :meta private:
        """
        count, length = self._check_request("count", count), as_count("length", length)
        recency = as_non_negative("recency", recency)
        firsts = self._storage.columns.get(("is_init",))
        if not balance or firsts is None or self.prioritized:
            return self._choose(count, recency)
        starts = self._draw(count * length, recency)
        odds = np.where(firsts[torch.from_numpy(starts)].numpy(force=True), length, 1)
        return self._rng.choice(starts, count, p=odds / odds.sum())

    def windows(self, starts: np.ndarray, length: int, beta: float = 0.4) -> TensorDict:
        """Return the windows that start at these rows.

        :meta private:
        """
        rows = self._follow(starts, int(length))
        is_last = self._hops[rows] == 0
        more = {"valid": is_last.cumsum(1) - is_last == 0, ("next", "done"): is_last}
        more |= self._importance(rows, rows[:, :1], beta)
        return self._add(self._read(rows), more)

    def histories(
        self, ends: np.ndarray, most: int, piece: int
    ) -> Iterator[TensorDict]:
        """Yield, ``piece`` steps at a time, the episodes up to and with these rows.

        A short one is padded at its front, with steps that are all ``is_init``.

        :meta private:
        """
        earlier = np.arange(len(self))
        linked = np.flatnonzero(self._hops[: len(self)])
        earlier[(linked + self._hops[linked]) % self.capacity] = linked
        path = [ends]
        while len(path) <= most and (earlier[path[-1]] != path[-1]).any():
            path.append(earlier[path[-1]])
        every = np.stack(path[::-1], axis=1)
        for rows in np.array_split(every, math.ceil(len(path) / piece), axis=1):
            yield self._add(self._read(rows), {"is_init": earlier[rows] == rows})

    def _choose(self, count: int, recency: float = 0.0) -> np.ndarray:
        if self.prioritized:
            return self._tree.find(self._rng.random(count))
        return self._draw(count, recency)

    def _importance(
        self, rows: np.ndarray, drawn: np.ndarray, beta: float
    ) -> dict[Any, np.ndarray]:
        if not self.prioritized:
            return {}
        check_fraction(beta=beta)
        weights = self._tree.weights[drawn] * np.ones(rows.shape, np.float32)
        return {
            "index": self._written - 1 - (self._written - 1 - rows) % self.capacity,
            "weight": (weights.min() / weights) ** np.float32(beta),
        }

    def _add(self, data: TensorDict, entries: dict[Any, np.ndarray]) -> TensorDict:
        for key, array in entries.items():
            data.set(key, torch.from_numpy(array).to(self.device))
        return data

    def update_priorities(self, index: Any, priority: Any) -> None:
        """Set the priorities of a batch's ``index``, skipping any since overwritten."""
        if not self.prioritized:
            raise ValueError("Make the buffer with prioritized=True to use priorities.")
        index, priority = (
            torch.as_tensor(x, device="cpu").numpy(force=True)
            for x in (index, priority)
        )
        if index.shape != priority.shape or index.dtype.kind != "i":
            raise ValueError(
                f"Expected an integer index and a priority of one shape; got "
                f"{list(index.shape)} and {list(priority.shape)}."
            )
        if not ((priority >= 0) & (priority < 1e30)).all():
            raise ValueError("A priority is negative, NaN or infinite. Use abs(error).")
        if ((index < 0) | (index >= self._written)).any():
            raise IndexError("Expected the index of a batch from this buffer.")
        is_held = index >= self._written - len(self)
        weights = priority[is_held].clip(MIN_PRIORITY) ** self.alpha
        self._tree.set(index[is_held].astype(np.int64) % self.capacity, weights)
        self._top_weight = float(weights.max(initial=self._top_weight))

    def epoch(self, batch_size: int) -> Iterator[TensorDict]:
        """Yield every transition once, in shuffled batches. The last may be smaller."""
        size = self._check_request("batch_size", batch_size)
        order = torch.from_numpy(self._rng.permutation(len(self)))
        return map(self._storage.read, order.split(size))

    def _follow(self, starts: np.ndarray, length: int) -> np.ndarray:
        """Return each start's row and its successors'. One with none is repeated."""
        rows = [starts]
        while len(rows) < length:
            rows.append((rows[-1] + self._hops[rows[-1]]) % self.capacity)
        return np.stack(rows, axis=1)

    def reseed(self, seed: int) -> None:
        """Draw from a new generator.

        :meta private:
        """
        self._rng = np.random.default_rng(seed)

    def column(self, *key: str) -> Tensor | None:
        """Return one small entry of every transition, oldest first, if they have it.

        :meta private:
        """
        column = self._storage.columns.get(key)
        return None if column is None else column[: len(self)].roll(-self._written, 0)

    @property
    def fingerprint(self) -> list[Any]:
        """A part of the contents that tells one dataset from another.

        :meta private:
        """
        some = self[:: math.ceil(len(self) / 256)].to_dict() if len(self) else {}
        return [len(self), some, self.column("next", "reward"), self.column("action")]

    def _draw(self, count: int, recency: float = 0.0) -> np.ndarray:
        if not recency:
            return (self._rng.random(count) * len(self)).astype(np.int64)
        ages = (1 - self._rng.power(1 + recency, count)) * len(self)
        return (self._written - 1 - ages.astype(np.int64) % len(self)) % self.capacity

    def _read(self, numbers: np.ndarray) -> TensorDict:
        return self._storage.read(torch.from_numpy(np.asarray(numbers % self.capacity)))

    def _check_request(self, name: str, count: int) -> int:
        if not self._written:
            raise ValueError("The buffer is empty. Call extend before sampling.")
        return as_count(name, count)

    def save(self, path: PathLike) -> None:
        """Write everything to one file, atomically, the state of sampling included."""
        FORMAT.write(self.state_dict(), path)

    @classmethod
    def load(
        cls, path: PathLike, *, device: Device = None, folder: PathLike | None = None
    ) -> "ReplayBuffer":
        """Read a file of :meth:`save`, running no code from it.

        With ``folder``, the data goes from disk to disk, so it need not fit in memory.
        """
        saved = FORMAT.read(path, mapped=folder is not None)
        buffer = cls(saved["capacity"], device=device, folder=folder)
        buffer.load_state_dict(saved)
        return buffer

    def state_dict(self) -> dict[str, Any]:
        """Return all that a file holds, without copying the data.

        :meta private:
        """
        size = len(self)
        weights = self._tree.weights[:size] if self.prioritized and size else np.ones(0)
        options = {"prioritized": self.prioritized, "alpha": self.alpha}
        return self._storage.pack(size) | {
            "capacity": self.capacity,
            "options": options | {"grows": self._grows},
            "counters": [self._written, self._last_width, self._top_weight],
            "random": json.dumps(self._rng.bit_generator.state),
            "hops": torch.from_numpy(self._hops[:size] if size else np.ones(0)),
            "weights": torch.from_numpy(weights),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Become the buffer that gave ``saved``, which is used up.

        :meta private:
        """
        if self._grows and saved["capacity"] > self.capacity:
            self._enlarge(saved["capacity"])
        if saved["capacity"] != self.capacity:
            raise ValueError(
                f"The saved buffer holds {saved['capacity']:,} transitions, and this "
                f"one {self.capacity:,}. Keep the capacity when you resume."
            )
        names = "prioritized", "alpha", "grows"
        self.prioritized, self.alpha, self._grows = map(saved["options"].get, names)
        self._written, self._last_width, self._top_weight = saved["counters"]
        self._rng.bit_generator.state = json.loads(saved["random"])
        self._storage.unpack(saved)
        if size := len(self):
            self._hops[:size] = saved["hops"].numpy()
            if self.prioritized:
                self._tree.set(np.arange(size), saved["weights"].numpy())

    def __repr__(self) -> str:
        return f"ReplayBuffer({len(self):,} of {self.capacity:,})"
