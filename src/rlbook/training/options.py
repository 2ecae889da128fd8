"""The keyword arguments that every trainer takes."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch

from rlbook.core.checks import check_choice
from rlbook.core.files import PathLike
from rlbook.training.run import Run

MODES = [False, True, "reduce-overhead", "max-autotune"]


@dataclass(frozen=True)
class Options:
    """How to run one call of a trainer. Unlike its settings, these are not saved."""

    seed: int | None = None
    """Decides the env, the critic and the sampling. By default it is drawn from the
    env's generator."""
    progress: bool = True
    """Whether to show a progress bar."""
    checkpoint: PathLike | None = None
    """A file to save the run to: every 30 seconds, when interrupted, and at the end.
    A run that starts afresh first copies any file there to the same name plus
    ``.bak``."""
    resume: Run | PathLike | None = None
    """A run, or its file, to go on from with its weights, seed and settings. In a
    tensor env, a paused run ends exactly as if it had never stopped. A Gymnasium env
    cannot be saved, so it starts new episodes. Give the same file as ``checkpoint``,
    and one call starts the run if the file is missing and resumes it if not."""
    pause_at: int | None = None
    """Return after the batch that reaches this many steps."""
    compile: bool | str = False
    """Pass the loss through ``torch.compile``, which on a CPU needs a C++ compiler.
    The first updates then take many seconds, and more with memory, so it pays only
    in long runs. A string is the mode: ``"reduce-overhead"`` adds CUDA graphs on a
    GPU."""

    def __post_init__(self) -> None:
        for name, path in [("checkpoint", self.checkpoint), ("resume", self.resume)]:
            if path is None or (name == "resume" and isinstance(path, Run)):
                continue
            is_path = isinstance(path, str | os.PathLike)
            if not is_path or str(path).endswith("/") or _file(path).is_dir():
                raise ValueError(
                    f"{name} must name a file, like 'run.pt'; got {path!r}."
                )

    @classmethod
    def split(cls, given: dict[str, Any], kind: Any) -> tuple[Self, dict[str, Any]]:
        """Sort keyword arguments into options, and settings of this ``kind``."""
        own = [field.name for field in fields(cls)]
        for name in given:
            check_choice("setting", name, [*(f.name for f in fields(kind)), *own])
        check_choice("compile", given.get("compile", False), MODES)
        settings = {name: x for name, x in given.items() if name not in own}
        return cls(**{name: given[name] for name in own if name in given}), settings

    def to_resume(self) -> Run | PathLike | None:
        """Return what to go on from. If nothing, keep the checkpoint's file safe."""
        if self.checkpoint is None or isinstance(self.resume, Run):
            return self.resume
        file = _file(self.checkpoint)
        if self.resume is None and file.exists():
            shutil.copyfile(file, f"{file}.bak")
        is_first_call = self.resume and _file(self.resume) == file and not file.exists()
        return None if is_first_call else self.resume

    def compiled(self, loss: Callable[..., Any]) -> Callable[..., Any]:
        """Return ``loss``, compiled if that was asked for."""
        if not self.compile:
            return loss
        mode = self.compile if isinstance(self.compile, str) else None
        return torch.compile(loss, mode=mode)


def _file(path: Any) -> Path:
    return Path(path).expanduser().resolve()
