"""One tensor for each key, in memory, on a device or in files."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from tensordict import MemoryMappedTensor, TensorDict
from torch import Tensor

from rlbook.core.files import PathLike
from rlbook.core.spaces import Key
from rlbook.replay.repeats import Repeats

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
        self.repeats: dict[Key, Repeats] = {}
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
        for key in [*self.columns, *self.repeats, *rows] if self.columns else ():
            mine, theirs = _kind(self.column(key)), _kind(rows.get(key))
            if mine != theirs and not (
                key[0] in OPTIONAL and "absent" in (mine, theirs)
            ):
                raise ValueError(
                    f"{'.'.join(key)} is {mine} in the buffer, and {theirs} in this "
                    "data. A buffer holds one layout: use data.select or data.exclude."
                )
        self._add({k: x for k, x in rows.items() if self.column(k) is None}, used)

    def _add(
        self, new: dict[Key, Tensor], used: int, repeating: Container[Key] | None = None
    ) -> None:
        sources = {
            key: source
            for key, x in new.items()
            if (source := _source(key, new))
            and (_row_bytes(x) >= LARGE if repeating is None else key in repeating)
        }
        if plain := {key: x for key, x in new.items() if key not in sources}:
            self._check_room(sum(map(_row_bytes, plain.values())))
        for key, example in plain.items():
            self.columns[key] = self._empty(example, self.capacity)
            if used:
                self.columns[key][:used] = torch.nan
        for key, source in sources.items():
            self.repeats[key] = Repeats(self.columns[source], self._empty)

    def write(
        self, start: int, rows: dict[Key, Tensor], count: int, width: int
    ) -> None:
        """Write ``count`` rows from ``start`` on, going round the end if need be.

        Each env's steps are ``width`` rows apart.
        """
        fits = min(count, self.capacity - start)
        for key, column in self.columns.items():
            given = rows.get(key)
            column[start : start + fits] = torch.nan if given is None else given[:fits]
            if fits < count:
                column[: count - fits] = torch.nan if given is None else given[fits:]
        for key, repeats in self.repeats.items():
            places = np.arange(start, start + count) % self.capacity
            repeats.write(places, rows[key], lag=width if key[0] == "next" else 0)

    def column(self, key: Key) -> Tensor | Repeats | None:
        """Return the column of either kind under ``key``, if there is one."""
        return self.columns.get(key, self.repeats.get(key))

    def read(self, index: Tensor) -> TensorDict:
        """Return a copy of the rows at ``index``, whose shape becomes the batch's."""
        flat, nested = index.flatten().to(self.device), {}  # type: ignore[var-annotated]
        for (*path, name), column in (self.columns | self.repeats).items():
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
        held = {key: x[:count] for key, x in self.columns.items()}
        held |= {key: x.spare[: x.used] for key, x in self.repeats.items()}
        where = {k: torch.from_numpy(x.where[:count]) for k, x in self.repeats.items()}
        return {"columns": {key: _pieces(x) for key, x in held.items()}, "where": where}

    def unpack(self, saved: dict[str, Any]) -> None:
        """Hold what :meth:`pack` gave. Each piece is let go once it has been copied."""
        self.columns, self.repeats = {}, {}
        self._add({key: x[0] for key, x in saved["columns"].items()}, 0, saved["where"])
        for key, where in saved["where"].items():
            repeats = self.repeats[key]
            repeats.where[: len(where)] = where.numpy()
            slots = repeats.take(sum(map(len, saved["columns"][key])))
            repeats.free = np.setdiff1d(slots, ~where.numpy()).tolist()
        for key, pieces in saved["columns"].items():
            column = (
                self.repeats[key].spare if key in self.repeats else self.columns[key]
            )
            while pieces:
                column[: len(pieces[0])] = pieces[0]
                column = column[len(pieces.pop(0)) :]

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


def _kind(column: Tensor | Repeats | None) -> str:
    return "absent" if column is None else f"{column.dtype} {list(column.shape[1:])}"


def _row_bytes(column: Tensor) -> int:
    return math.prod(column.shape[1:]) * column.itemsize


def _source(key: Key, rows: dict[Key, Tensor]) -> Key | None:
    """Return the part of the observation that a column is likely to repeat."""
    root, *rest = key[1:] if key[0] == "next" and key[1:] else key
    source = ("observation", *rest)
    is_like = key != source and _kind(rows.get(source)) == _kind(rows[key])
    return source if is_like and root in ("observation", "frames") else None


def _pieces(column: Tensor) -> list[Tensor]:
    """Split a column, without a copy, into tensors that own no other rows."""
    # torch.save writes all the memory behind a slice, but NumPy forgets the rest.
    return [
        torch.from_numpy(x.cpu().view(torch.uint8).numpy()).view(x.dtype)
        for x in column.split(PIECE // max(1, _row_bytes(column)) + 1)
    ]
