"""Running what a study's folder still lacks."""

import ast
import inspect
import json
import os
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from joblib import Parallel, delayed, parallel_config
from torch import Tensor
from tqdm import tqdm

from rlbook.core.checks import as_count
from rlbook.core.device import CPU
from rlbook.core.digest import digest
from rlbook.core.files import PathLike, atomic_write, full_path
from rlbook.core.random import seeded
from rlbook.core.threads import one_thread
from rlbook.stats import MAX_SEEDS
from rlbook.study.results import (
    FORMAT,
    VERSION,
    Study,
    load_study,
    read_plan,
    run_file,
)

Settings = Mapping[str, Mapping[str, Any]]


def run_study(
    function: Callable[..., Any],
    settings: Settings,
    seeds: int | Iterable[int],
    folder: PathLike,
    *,
    workers: int | None = None,
    progress: bool = True,
) -> Study:
    """Call ``function(seed=seed, **settings[label])`` for each label and each seed.

    Each result is written to ``folder`` as it comes, so after a kill, the same call
    runs only what is missing. A later call may add labels and seeds. It is refused if a
    label's settings have changed, or the function's own code, or a number or a text
    that it reads from outside. A change in a function that it calls is not seen.

    Args:
        function: Does one run, and returns a score, or a dict of results such as
            ``{"score": 480.0, "curves": run.curves}``. It has one of PyTorch's threads,
            and PyTorch's global generator is seeded for it. It may be from a notebook.
        settings: ``{label: {name: value}}``. Values are numbers, texts, or lists and
            dicts of them. For a class or a function, give a name to look it up by.
        seeds: A list of them, or how many, counting from 0. A thousand at most.
        folder: Where the results are kept.
        workers: How many processes to use: by default, one for each core. With 1, the
            runs take place in this process, where a debugger can follow them.
        progress: Whether to count the runs on a bar.

    Returns:
        The runs that were asked for, whatever else the folder holds.

    Raises:
        RuntimeError: If any run raised an error, once all the others have finished.

    Example:
        >>> def product(seed, factor):
        ...     return factor * seed
        >>> settings = {"double": {"factor": 2}}
        >>> run_study(product, settings, 3, "study", workers=1, progress=False)["score"]
        {'double': [0, 2, 4]}
    """
    seeds, folder = _read_seeds(seeds), full_path(folder)
    jobs = -1 if workers is None else as_count("workers", workers)
    plan: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    plan["function"] = _describe(function)
    plan["settings"] = _read_settings(function, settings)

    folder.mkdir(parents=True, exist_ok=True)
    with _lock(folder):
        labels = list(_agree(plan, folder)["settings"])
        missing = [
            delayed(_attempt)(function, label, settings[label], seed, file)
            for seed in seeds  # Labels take turns, so a part of a study is a fair one.
            for label in settings
            if not (file := run_file(folder, labels.index(label), seed)).exists()
        ]
        with parallel_config("loky", inner_max_num_threads=1):
            pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
            finished = pool(missing) if missing else []
            bar = tqdm(finished, total=len(missing), unit="run", disable=not progress)
            faults = [fault for fault in bar if fault]
    if faults:
        raise RuntimeError(
            f"{len(faults)} of {len(missing)} runs failed. The others are kept in "
            f"{folder}, and the same call tries these again. The first was {faults[0]}"
        )
    found = load_study(folder).results
    results = {
        label: {seed: found[label][seed] for seed in seeds} for label in settings
    }
    return Study(plan["settings"], results)


def _attempt(
    function: Callable[..., Any],
    label: str,
    settings: Mapping[str, Any],
    seed: int,
    file: Path,
) -> str | None:
    """Do one run and write its result. If that fails, return what went wrong."""
    try:
        with one_thread(), seeded(seed, CPU):
            result = function(seed=seed, **settings)
        if result is None:
            raise TypeError(f"{function.__name__} must return a score, or a dict.")
        _write(dict(result) if isinstance(result, Mapping) else {"score": result}, file)
    except Exception:
        return f"{label!r}, with seed {seed}:\n\n{traceback.format_exc()}"
    return None


def _agree(plan: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Add a plan to the folder's, unless a finished run was made by another."""
    if (folder / "study.json").exists():
        old = load_study(folder)
        finished = [label for label, runs in old.results.items() if runs]
        advice = f"{folder} has results from before. Give another folder"
        if finished and (before := read_plan(folder)["function"]) != plan["function"]:
            change = _change(before, plan["function"])
            raise ValueError(f"The function has changed: {change}. {advice}.")
        for label in plan["settings"].keys() & finished:
            if change := _change(old.settings[label], plan["settings"][label]):
                raise ValueError(
                    f"The settings of {label!r} have changed: {change}. {advice}, or "
                    "another label."
                )
        plan = plan | {"settings": old.settings | plan["settings"]}
    elif any(folder.glob("runs/*")):
        raise ValueError(f"{folder} has runs, but no study.json. Give another folder.")
    _write(plan, folder / "study.json")
    return plan


def _change(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Say which entries differ. As JSON, NaN equals itself, and True is not 1."""

    def shown(entries: dict[str, Any], name: str) -> str:
        is_set = name in entries
        return json.dumps(entries[name], sort_keys=True) if is_set else "not set"

    return "; ".join(
        f"{name} was {shown(before, name)}, and is {shown(now, name)}"
        for name in before | now
        if shown(before, name) != shown(now, name)
    )


def _describe(function: Callable[..., Any]) -> dict[str, Any]:
    """Return a hash of a function's code, and the constants that it reads."""
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise TypeError(
            f"A study needs a function that is made by def; got {function!r}. Pass "
            "its other arguments as settings."
        )
    try:
        code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except OSError:  # It was typed at a prompt that keeps no source.
        code = function.__name__
    outside = inspect.getclosurevars(function)
    values = {**outside.globals, **outside.nonlocals}
    for name, parameter in inspect.signature(function).parameters.items():
        values[f"the default of {name}"] = parameter.default
    constants = {
        name: x
        for name, x in values.items()
        if isinstance(x, int | float | str) and x == x
    }
    return {"its code": digest(code)[:12]} | constants


def _read_settings(function: Callable[..., Any], settings: Settings) -> dict[str, Any]:
    """Return the settings as they will be stored, if the function takes them."""
    items = settings.items() if isinstance(settings, Mapping) else ()
    if not items or not all(
        type(k) is str and isinstance(x, Mapping) for k, x in items
    ):
        raise TypeError(
            "settings must have a dict for each label, such as "
            f"{{'fast': {{'learning_rate': 0.01}}}}; got {settings!r}."
        )
    stored = {}
    for label, values in items:
        try:
            inspect.signature(function).bind(seed=0, **values)
            stored[label] = json.loads(json.dumps(dict(values), default=_plain))
        except TypeError as error:
            raise TypeError(
                f"{function.__name__}(seed=..., **settings[{label!r}]) will not do: "
                f"{error}"
            ) from None
    return stored


def _read_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(as_count("seeds", seeds, MAX_SEEDS)))
    first = islice(seeds, MAX_SEEDS + 1)
    listed = [_plain(x) if isinstance(x, Tensor) else x for x in first]
    as_count("The number of seeds", len(listed), MAX_SEEDS)
    if not all(isinstance(x, Integral) for x in listed) or len({*listed}) < len(listed):
        raise ValueError(f"seeds must be different whole numbers; got {listed}.")
    return [int(x) for x in listed]


def _lock(folder: Path) -> Any:
    try:
        return FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise RuntimeError(f"Another study is running in {folder}.") from None


def _write(contents: dict[str, Any], path: Path) -> None:
    text = json.dumps(contents, default=_plain)
    with atomic_write(path) as scratch:
        scratch.write_text(text)


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(
        f"a study stores numbers, texts, arrays, lists and dicts, and not {value!r}."
    )
