"""Writing a file so that a crash never leaves half of one."""

import os
import platform
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

PathLike = str | os.PathLike[str]


class FileInUse(PermissionError):
    """A file cannot be replaced just now, as on Windows while a program reads it."""


def full_path(path: PathLike) -> Path:
    """Return the file that ``path`` stands for, through ``~`` and any links."""
    return Path(path).expanduser().resolve()


def check_is_file(name: str, path: Any) -> None:
    """Refuse a folder, or what is no path at all."""
    is_path = isinstance(path, str | os.PathLike)
    if not is_path or str(path).endswith("/") or full_path(path).is_dir():
        raise ValueError(f"{name} must name a file, like 'run.pt'; got {path!r}.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, whose file replaces ``path`` if the block succeeds.

    The new file has the permissions of the old one.
    """
    target = full_path(path)
    # Beside the target, because a rename is atomic only within one file system.
    owner = f"{os.getpid()}@{platform.node()}@{secrets.token_hex(4)}"
    scratch = target.parent / f".writing-{owner}" / Path(path).name
    is_written = False
    try:
        _remove_abandoned(scratch)
        scratch.parent.mkdir(0o700, parents=True)
        try:
            yield scratch
        except RuntimeError:  # PyTorch hides a full disk. One more write tells.
            with scratch.open("ab") as file:
                file.write(bytes(2**20))
            raise
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        is_written = True
        scratch.replace(target)
    except OSError as error:
        message = f"Could not write {path}: {error.strerror or error}"
        kind = (
            FileInUse if is_written and isinstance(error, PermissionError) else OSError
        )
        raise kind(error.errno, f"{message}. Any older file is intact.") from error
    finally:
        shutil.rmtree(scratch.parent, ignore_errors=True)


def _remove_abandoned(scratch: Path) -> None:
    """Remove the scratch folders of writers that were killed."""
    for folder in scratch.parents[1].glob(".writing-*"):
        pid, *machine = folder.name.removeprefix(".writing-").split("@")
        # Whether a writer on another machine still runs cannot be seen from here.
        is_ours = platform.node() in machine or (folder / scratch.name).exists()
        if is_ours and not (machine and pid.isdigit() and psutil.pid_exists(int(pid))):
            shutil.rmtree(folder, ignore_errors=True)
