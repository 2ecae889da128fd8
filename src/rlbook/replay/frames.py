"""Large observations, of which each distinct frame is kept once."""

import hashlib
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

Empty = Callable[[Tensor, int], Tensor]  # Makes so many rows like an example's.


class Frames:
    """Frames in numbered slots. A slot is used again once no row points to it.

    A frame recurs as a next observation, and in each stack that it passes through. It
    is recognised by a hash of its bytes, so the order of the rows does not matter.

    Attributes:
        main: The first slots: one for each row of the buffer.
        spare: Those after them, for such frames as an episode's last. It grows.
        users: How many places point to each slot that has ever been filled.
    """

    def __init__(self, example: Tensor, capacity: int, empty: Empty) -> None:
        self.main, self.spare = empty(example, capacity), empty(example, 1)
        self.users: list[int] = []
        self._empty = empty
        self._hashes: list[bytes] = []
        self._slots: dict[bytes, int] = {}
        self._free: list[int] = []

    def add(self, frames: Tensor) -> np.ndarray:
        """Hold these frames, and return their slots."""
        slots, new = [], {}
        for row, digest in enumerate(_hashes(frames)):
            if (slot := self._slots.get(digest)) is None:
                slot = self._take(digest)
                new[slot] = row
            self.users[slot] += 1
            slots.append(slot)
        self._write(np.array(list(new), np.int64), frames[list(new.values())])
        return np.array(slots, np.int32)

    def release(self, slots: np.ndarray) -> None:
        """Let go of these slots, once for each time that they are listed."""
        for slot in slots[slots >= 0].tolist():
            self.users[slot] -= 1
            if not self.users[slot]:
                self._free.append(slot)
                if self._slots.get(self._hashes[slot]) == slot:
                    del self._slots[self._hashes[slot]]

    def read(self, slots: np.ndarray) -> Tensor:
        """Return a copy of the frames in these slots."""
        size = len(self.main)
        found = self.main.index_select(0, self._index(slots.clip(max=size - 1)))
        if len(beyond := np.flatnonzero(slots >= size)):
            found[self._index(beyond)] = self.spare[self._index(slots[beyond] - size)]
        return found

    def filled(self) -> list[Tensor]:
        """Return all slots that have ever been filled, in order and with no copy."""
        count = len(self.users)
        return [self.main[:count], self.spare[: max(0, count - len(self.main))]]

    def refill(self, pieces: list[Tensor], places: list[np.ndarray]) -> None:
        """Hold saved slots, which ``places`` point to. The pieces are used up."""
        while pieces:
            piece = pieces.pop(0)
            slots = [self._take(digest) for digest in _hashes(piece)]
            self._write(np.array(slots, np.int64), piece)
        pointed = np.concatenate([slots.ravel() for slots in places])
        self.users = (np.bincount(pointed, minlength=len(self.users)) + 1).tolist()
        self.release(np.arange(len(self.users)))  # Frees those that nothing points to.

    def _take(self, digest: bytes) -> int:
        if not self._free:
            self._free.append(len(self.users))
            self.users.append(0)
            self._hashes.append(b"")
        slot = self._slots[digest] = self._free.pop()
        self._hashes[slot] = digest
        return slot

    def _write(self, slots: np.ndarray, frames: Tensor) -> None:
        size, frames = len(self.main), frames.to(self.main.device)
        if (needed := len(self.users) - size) > len(self.spare):
            old, self.spare = self.spare, self._empty(self.spare, needed * 3 // 2)
            self.spare[: len(old)] = old
        for store, first in (self.main, 0), (self.spare, size):
            rows = np.flatnonzero((first <= slots) & (slots < first + len(store)))
            store[self._index(slots[rows] - first)] = frames[self._index(rows)]

    def _index(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self.main.device, torch.long)


class FrameColumn:
    """A column whose rows are each ``depth`` frames, which it only points to."""

    def __init__(self, frames: Frames, shape: tuple[int, ...], depth: int) -> None:
        self.frames, self.shape, self.dtype = frames, shape, frames.main.dtype
        self.places = np.full((shape[0], depth), -1, np.int32)

    def write(self, rows: np.ndarray, values: Tensor) -> None:
        """Put ``values`` in these rows."""
        self.frames.release(self.places[rows])
        slots = self.frames.add(values.reshape(-1, *self.frames.main.shape[1:]))
        self.places[rows] = slots.reshape(len(rows), -1)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        """Return a copy of some rows, as a tensor's method of this name does."""
        slots = self.places[index.numpy(force=True)].ravel()
        return self.frames.read(slots).view(len(index), *self.shape[1:])


def _hashes(frames: Tensor) -> list[bytes]:
    rows = frames.cpu().contiguous().flatten(1).view(torch.uint8).numpy()
    return [hashlib.sha256(row).digest()[:16] for row in rows]
