"""One tensor for each key, in memory, on a device or in files."""

import math
import shutil
import tempfile
import weakref
from pathlib import Path

import psutil
import torch
from tensordict import MemoryMappedTensor, TensorDict
from torch import Tensor

from rlbook.core.files import PathLike
from rlbook.core.spaces import Key

# Only some policies write these. They are NaN in the steps of those that do not.
OPTIONAL = ("log_prob", "raw_action")


class Storage:
    """Columns of ``capacity`` rows, which take their shapes from the first write."""

    def __init__(
        self, capacity: int, device: torch.device, folder: PathLike | None
    ) -> None:
        self.capacity, self.device = capacity, device
        self.columns: dict[Key, Tensor] = {}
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
        for key in self.columns | rows if self.columns else ():
            mine, theirs = (_kind(side.get(key)) for side in (self.columns, rows))
            if mine != theirs and not (
                key[0] in OPTIONAL and "absent" in (mine, theirs)
            ):
                raise ValueError(
                    f"{'.'.join(key)} is {mine} in the buffer, and {theirs} in this "
                    "data. A buffer holds one layout: use data.select or data.exclude."
                )
        if new := {key: x for key, x in rows.items() if key not in self.columns}:
            self._check_room(
                sum(math.prod(x.shape[1:]) * x.itemsize for x in new.values())
            )
        for key, example in new.items():
            self.columns[key] = self._empty(example)
            if used:
                self.columns[key][:used] = torch.nan

    def write(self, start: int, rows: dict[Key, Tensor], count: int) -> None:
        """Write ``count`` rows from ``start`` on, going round the end if need be."""
        fits = min(count, self.capacity - start)
        for key, column in self.columns.items():
            given = rows.get(key)
            column[start : start + fits] = torch.nan if given is None else given[:fits]
            if fits < count:
                column[: count - fits] = torch.nan if given is None else given[fits:]

    def read(self, index: Tensor) -> TensorDict:
        """Return a copy of the rows at a flat ``index``."""
        index, nested = index.to(self.device), {}  # type: ignore[var-annotated]
        for (*path, name), column in self.columns.items():
            level = nested
            for part in path:
                level = level.setdefault(part, {})
            level[name] = column.index_select(0, index)
        return TensorDict(nested, batch_size=index.shape)

    def head(self, count: int) -> dict[Key, Tensor]:
        """Return the first rows, without a copy, as tensors that own no other rows."""
        # torch.save writes all the memory behind a slice, but NumPy forgets the rest.
        return {
            key: torch.from_numpy(x[:count].cpu().view(torch.uint8).numpy()).view(
                x.dtype
            )
            for key, x in self.columns.items()
        }

    def _empty(self, example: Tensor) -> Tensor:
        shape = (self.capacity, *example.shape[1:])
        if self.folder is None:
            return torch.empty(shape, dtype=example.dtype, device=self.device)
        path = Path(self.folder, f"{len(self.columns)}.bin")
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


def _kind(column: Tensor | None) -> str:
    return "absent" if column is None else f"{column.dtype} {list(column.shape[1:])}"
