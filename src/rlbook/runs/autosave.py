"""Keeping a run's checkpoint current, and other runs out of it."""

import math
import shutil
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from rlbook.core.digest import digest
from rlbook.core.files import FileInUse, PathLike, atomic_write, full_path
from rlbook.core.interrupt import postponing_interrupt
from rlbook.runs.run import FORMAT, Run

LAST_TRIES = 20  # A quarter of a second apart, while another program holds the file.


class Autosave:
    """Owns the file at ``path`` from now until :meth:`close`."""

    def __init__(self, run: Run, path: PathLike) -> None:
        self.run, self.file = run, full_path(path)
        self.saved_at, self.is_ours = -math.inf, False
        name = Path(tempfile.gettempdir(), f"rlbook-{digest(str(self.file))}.lock")
        self.lock = FileLock(name, timeout=0, thread_local=False)
        try:
            self.lock.acquire()
        except Timeout:
            raise RuntimeError(
                f"Another run is saving to {self.file}, or its loop is still open. "
                "Give each run its own checkpoint. Under torchrun, pass "
                "distributed=True to make them one run."
            ) from None

    def after_round(self, every: float) -> None:
        """Save, if the last save is ``every`` seconds old."""
        if time.monotonic() >= self.saved_at + every:
            with suppress(FileInUse):  # The next round tries again.
                self._save()

    def close(self) -> None:
        """Save for the last time, unless the run holds half of a round."""
        try:
            if not self.run.fault:
                with postponing_interrupt():
                    self._save(LAST_TRIES)
        finally:
            self.lock.release()

    def _save(self, tries: int = 1) -> None:
        contents = self.run.pack()
        try:
            if not self.is_ours and self.file.exists() and not self._holds_our_past():
                self._back_up()
            self.is_ours = True
            FORMAT.write(contents, self.file)
        except FileInUse:
            if tries == 1:
                raise
            time.sleep(0.25)
            self._save(tries - 1)
        self.saved_at = time.monotonic()

    def _holds_our_past(self) -> bool:
        """Go by the clock, since no two runs take the same time over their rounds."""
        try:
            curves = FORMAT.read(self.file, mapped=True)["run"]["curves"]
        except (KeyError, ValueError):  # It is no checkpoint of a run.
            return False
        theirs = curves.get("seconds", [])
        return theirs == self.run.curves.get("seconds", [])[: len(theirs)]

    def _back_up(self) -> None:
        names = (Path(f"{self.file}.bak{n if n > 1 else ''}") for n in count(1))
        with atomic_write(next(x for x in names if not x.exists())) as scratch:
            shutil.copy(self.file, scratch)
