"""Keeping a run's checkpoint current, and other runs out of it."""

import atexit
import shutil
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlbook.core.digest import digest
from rlbook.core.files import FileInUse, PathLike, atomic_write, full_path
from rlbook.core.interrupt import postponing_interrupt
from rlbook.runs.run import FORMAT, Run

# Python does not tell an iterator that its loop was left, and ignores an error in its
# clean-up. So these are saved again before their file is read, and when Python exits.
UNFINISHED: dict[Path, "Autosave"] = {}


class Autosave:
    """Owns the file at ``path`` from now until :meth:`close`."""

    def __init__(self, run: Run, path: PathLike) -> None:
        self.run, self.file = run, full_path(path)
        self.saved_steps, self.stamp = -1, 0
        self.saved_at, self.seconds = -float("inf"), 0.0  # Seconds spent on saving.
        other = UNFINISHED.get(self.file)
        if other and (not other.lock.is_locked or self._grew_from(other.run.lineage)):
            other.close()
        name = Path(tempfile.gettempdir(), f"rlbook-{digest(str(self.file))}.lock")
        self.lock: Any = FileLock(name, timeout=0, thread_local=False)
        try:
            self.lock.acquire()
        except Timeout:
            raise self._taken() from None
        UNFINISHED[self.file] = self

    def after_round(self, every: float, is_watched: bool) -> None:
        """Save if that is due or, where a loop's body may break, if it is cheap."""
        if UNFINISHED.get(self.file) is not self:
            raise self._taken()
        is_cheap = self.seconds < 1 + self.run.curves["seconds"][-1] / 20
        if time.monotonic() > self.saved_at + every or (is_watched and is_cheap):
            with suppress(FileInUse):  # The next round tries again.
                self.save()

    def close(self, retry_later: bool = False) -> None:
        """Save for the last time. Half a round is never saved."""
        if UNFINISHED.get(self.file) is not self:
            return
        try:
            with postponing_interrupt():
                if self.run.is_whole:
                    self.save(tries=20)
                retry_later = False
        finally:
            self.lock.release()
            if not retry_later:
                del UNFINISHED[self.file]

    def save(self, tries: int = 1) -> None:
        """Write the checkpoint, having first copied any earlier run out of its way."""
        started, file, contents = time.monotonic(), self.file, self.run.pack()
        if file.exists() and file.stat().st_mtime_ns != self.stamp:
            theirs = None
            with suppress(KeyError, ValueError):  # It is no checkpoint of a run.
                theirs = FORMAT.read(file, mapped=True)["run"]["lineage"]
            if theirs is None or not self._grew_from(theirs):
                if theirs and self.saved_steps >= 0:  # A run on another machine.
                    raise self._taken()
                names = (Path(f"{file}.bak{n if n > 1 else ''}") for n in count(1))
                with atomic_write(next(x for x in names if not x.exists())) as scratch:
                    shutil.copy(file, scratch)
            self.stamp = file.stat().st_mtime_ns
        try:
            FORMAT.write(contents, file)
        except FileInUse:
            if tries == 1:
                raise
            time.sleep(0.25)
            return self.save(tries - 1)
        self.saved_steps, self.stamp = self.run.steps, file.stat().st_mtime_ns
        self.saved_at = time.monotonic()
        self.seconds += self.saved_at - started

    def _grew_from(self, lineage: dict[str, int]) -> bool:
        return all(n <= self.run.lineage.get(name, -1) for name, n in lineage.items())

    def _taken(self) -> RuntimeError:
        return RuntimeError(
            f"Another run is saving to {self.file}. Give each run its own checkpoint. "
            "Under torchrun, pass distributed=True to make them one run."
        )


def catch_up(path: PathLike) -> None:
    """Bring a file up to date, if a run in this process is ahead of it."""
    saver = UNFINISHED.get(full_path(path))
    if saver and not saver.lock.is_locked:
        saver.close()
    elif saver and saver.run.is_whole and saver.saved_steps != saver.run.steps:
        saver.save()


@atexit.register
def _close_all() -> None:
    for saver in list(UNFINISHED.values()):
        saver.close()
