"""One tensor for each key, in memory, on a device or in files."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from tensordict import MemoryMappedTensor, TensorDict
from torch import Tensor

from rlbook.core.files import PathLike
from rlbook.core.spaces import Key
from rlbook.replay.frames import FrameColumn, Frames

# Only some policies write these. They are NaN in the steps of those that do not.
OPTIONAL = ("log_prob", "raw_action")
LARGE = 1024  # Bytes in a row. Smaller ones are quicker to store twice.
PIECE = 2**25  # Bytes. Memory of this size goes back to the system when it is freed.


class Storage:
    """Columns of ``capacity`` rows, which take their shapes from the first write."""

    def __init__(
        self, capacity: int, device: torch.device, folder: PathLike | None
    ) -> None:
        self.capacity, self.device = capacity, device
        self.columns: dict[Key, Tensor] = {}
        self.framed: dict[Key, FrameColumn] = {}
        self.frames: dict[Key, Frames] = {}  # For each large part of the observation.
        self.folder = None
        if folder is not None:
            if device.type != "cpu":
                raise ValueError(f"A folder is on the CPU, so drop device={device}.")
            Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
            # Its own subfolder, so that it can never overwrite anything.
            self.folder = tempfile.mkdtemp(
                prefix="replay-", dir=Path(folder).expanduser().resolve()
            )
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def prepare(self, rows: dict[Key, Tensor], used: int) -> None:
        """Make any columns that are missing, or refuse rows that do not fit."""
        for key in [*self.columns, *self.framed, *rows] if self.columns else ():
            mine, theirs = _kind(self.column(key)), _kind(rows.get(key))
            if mine != theirs and not (
                key[0] in OPTIONAL and "absent" in (mine, theirs)
            ):
                raise ValueError(
                    f"{'.'.join(key)} is {mine} in the buffer, and {theirs} in this "
                    "data. A buffer holds one layout: use data.select or data.exclude."
                )
        new = {key: x for key, x in rows.items() if self.column(key) is None}
        large = [key for key, x in new.items() if _row_bytes(x) >= LARGE]
        sources = {key: source for key in large if (source := _source(key, new))}
        examples = {key: _frames(key, new) for key in set(sources.values())}
        self._add({k: x for k, x in new.items() if k not in sources}, examples, used)
        for key, source in sources.items():
            self._point(key, source, new[key].shape[1:])

    def _add(
        self, plain: dict[Key, Tensor], frames: dict[Key, Tensor], used: int = 0
    ) -> None:
        """Make plain columns and stores of frames, from an example of each."""
        if examples := [*plain.values(), *frames.values()]:
            self._check_room(sum(map(_row_bytes, examples)))
        for key, example in plain.items():
            self.columns[key] = self._empty(example, self.capacity)
            if used:
                self.columns[key][:used] = torch.nan
        for key, example in frames.items():
            self.frames[key] = Frames(example, self.capacity, self._empty)

    def _point(self, key: Key, source: Key, shape: Sequence[int]) -> None:
        frames = self.frames[source]
        depth = math.prod(shape) // frames.main[0].numel()
        self.framed[key] = FrameColumn(frames, (self.capacity, *shape), depth)

    def write(self, start: int, rows: dict[Key, Tensor], count: int) -> None:
        """Write ``count`` rows from ``start`` on, going round the end if need be."""
        fits = min(count, self.capacity - start)
        for key, column in self.columns.items():
            given = rows.get(key)
            column[start : start + fits] = torch.nan if given is None else given[:fits]
            if fits < count:
                column[: count - fits] = torch.nan if given is None else given[fits:]
        for key, framed in self.framed.items():
            framed.write(np.arange(start, start + count) % self.capacity, rows[key])

    def column(self, key: Key) -> Tensor | FrameColumn | None:
        """Return the column of either kind under ``key``, if there is one."""
        return self.columns.get(key, self.framed.get(key))

    def read(self, index: Tensor) -> TensorDict:
        """Return a copy of the rows at ``index``, whose shape becomes the batch's."""
        flat, nested = index.flatten().to(self.device), {}  # type: ignore[var-annotated]
        for (*path, name), column in (self.columns | self.framed).items():
            level = nested
            for part in path:
                level = level.setdefault(part, {})
            rows = column.index_select(0, flat)
            if index.ndim != 1:  # Even a view that changes nothing takes time.
                rows = rows.view((*index.shape, *rows.shape[1:]))
            level[name] = rows
        return TensorDict(nested, batch_size=index.shape)

    def pack(self, count: int) -> dict[str, Any]:
        """Return the first ``count`` rows for a file, without copying them."""
        columns = {key: _pieces(x[:count]) for key, x in self.columns.items()}
        frames = {
            key: [piece for part in x.filled() if len(part) for piece in _pieces(part)]
            for key, x in self.frames.items()
        }
        framed = {
            key: {"places": torch.from_numpy(x.places[:count]), "shape": x.shape[1:]}
            for key, x in self.framed.items()
        }
        return {"columns": columns, "frames": frames, "framed": framed}

    def unpack(self, saved: dict[str, Any]) -> None:
        """Hold what :meth:`pack` gave. Each piece is let go once it has been copied."""
        self.columns, self.framed, self.frames = {}, {}, {}
        plain = {key: pieces[0] for key, pieces in saved["columns"].items()}
        self._add(plain, {key: pieces[0] for key, pieces in saved["frames"].items()})
        for key, pieces in saved["columns"].items():
            column = self.columns[key]
            while pieces:
                column[: len(pieces[0])] = pieces[0]
                column = column[len(pieces.pop(0)) :]
        pointers: dict[Key, list[np.ndarray]] = {key: [] for key in self.frames}
        for key, part in saved["framed"].items():
            self._point(key, _shown(key), part["shape"])
            self.framed[key].places[: len(part["places"])] = part["places"].numpy()
            pointers[_shown(key)].append(part["places"].numpy())
        for key, frames in self.frames.items():
            frames.refill(saved["frames"][key], pointers[key])

    def _empty(self, example: Tensor, count: int) -> Tensor:
        shape = (count, *example.shape[1:])
        if self.folder is None:
            return torch.empty(shape, dtype=example.dtype, device=self.device)
        path = Path(self.folder, f"{len(list(Path(self.folder).iterdir()))}.bin")
        mapped = MemoryMappedTensor.empty(
            shape, dtype=example.dtype, device="cpu", filename=path
        )
        return mapped.as_subclass(Tensor)

    def _check_room(self, row_bytes: int) -> None:
        if self.folder is not None:
            place, free = "on that disk", shutil.disk_usage(self.folder).free
        elif self.device.type == "cuda":
            place, free = f"on {self.device}", torch.cuda.mem_get_info(self.device)[0]
        else:
            place, free = "in memory", psutil.virtual_memory().available
        if (needed := row_bytes * self.capacity) > free:
            raise MemoryError(
                f"{self.capacity:,} transitions of {row_bytes:,} bytes need "
                f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free {place}. "
                "Lower the capacity, or pass folder= on a disk with room."
            )


def _kind(column: Tensor | FrameColumn | None) -> str:
    return "absent" if column is None else f"{column.dtype} {list(column.shape[1:])}"


def _row_bytes(column: Tensor) -> int:
    return math.prod(column.shape[1:]) * column.itemsize


def _shown(key: Key) -> Key:
    """Return the part of the observation that a column would be a copy of."""
    root, *rest = key[1:] if key[0] == "next" and key[1:] else key
    return ("observation", *rest) if root in ("observation", "frames") else ()


def _source(key: Key, rows: dict[Key, Tensor]) -> Key | None:
    """Return that part, if the rows have it and it is of this column's kind."""
    return _shown(key) if _kind(rows.get(_shown(key))) == _kind(rows[key]) else None


def _frames(key: Key, rows: dict[Key, Tensor]) -> Tensor:
    """Return a frame for each row: its newest, if each step shifts a stack by one."""
    now, after = rows[key], rows.get(("next", *key))
    if _kind(after) != _kind(now) or _row_bytes(now) < LARGE * now.shape[1]:
        return now
    assert after is not None
    shifts = (now[:, 1:] == after[:, :-1]).flatten(1).all(1)
    # Most, since Atari's envs may start a new stack when a game or a life ends.
    return now[:, -1] if now.ndim > 2 and shifts.float().mean() > 0.5 else now


def _pieces(column: Tensor) -> list[Tensor]:
    """Split a column, without a copy, into tensors that own no other rows."""
    # torch.save writes all the memory behind a slice, but NumPy forgets the rest.
    return [
        torch.from_numpy(x.cpu().view(torch.uint8).numpy()).view(x.dtype)
        for x in column.split(PIECE // max(1, _row_bytes(column)) + 1)
    ]
