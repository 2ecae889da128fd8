"""Versioned files of tensors and plain values, which run no code when they load."""

import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rlbook.core.files import PathLike, atomic_write
from rlbook.core.migrations import upgrade

FOLDER = 0x10  # Among the attributes of a zip entry.


@dataclass(frozen=True)
class Format:
    """A kind of file: a ``torch.save`` of a dict with ``format`` and ``version``."""

    name: str
    version: int

    def write(self, contents: dict[str, Any], path: PathLike) -> None:
        """Write a file atomically."""
        with atomic_write(path) as scratch:
            torch.save(
                {"format": self.name, "version": self.version} | contents, scratch
            )

    def read(self, path: PathLike, *, mapped: bool = False) -> dict[str, Any]:
        """Read any version as the newest. If ``mapped``, tensors stay on the disk."""
        path = Path(path).expanduser()
        with path.open("rb") as file:
            try:
                # torch.load ignores the checksums, and would load flipped bits. It also
                # fills an entry that is marked as a folder with whatever was in memory.
                archive = zipfile.ZipFile(file)
                marks = (entry.external_attr & FOLDER for entry in archive.infolist())
                if archive.testzip() or any(marks):
                    raise zipfile.BadZipFile("an entry is damaged")
                contents = torch.load(path, "cpu", weights_only=True, mmap=mapped)
            except pickle.UnpicklingError as error:
                raise ValueError(
                    f"{path} holds Python objects, so it is not an {self.name}."
                ) from error
            except Exception as error:  # Damage surfaces as any of a dozen kinds.
                raise ValueError(
                    f"{path} is truncated, damaged or not an {self.name}."
                ) from error
        if not isinstance(contents, dict) or contents.get("format") != self.name:
            raise ValueError(f"{path} is not an {self.name}.")
        check_version(path, contents["version"], self.version)
        return upgrade(contents)


def check_version(path: Path, found: int, newest: int) -> None:
    """Refuse a file from a later release."""
    if found > newest:
        raise ValueError(
            f"{path} has the newer format {found}, and this rlbook reads up to "
            f"{newest}. Upgrade rlbook."
        )
