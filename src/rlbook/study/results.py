"""A study's folder, and what is read back from it.

``study.json`` has the ``format`` and ``version``, the ``function`` that was run, and
the ``settings`` of each label, in order. ``runs/<number of the label>_<seed>.json`` has
what one run returned. A curve's NaN is written as ``NaN``, as Python's ``json`` does.
"""

import json
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rlbook.core.checks import check_choice
from rlbook.core.files import PathLike, full_path
from rlbook.core.stored import check_version
from rlbook.stats import interval, iqm

FORMAT, VERSION = "rlbook study", 1
MARKDOWN = {x: "\\" + x for x in "\\`*_[]<>|$&"} | {"\n": " "}
LATEX = {x: "\\" + x for x in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


@dataclass(frozen=True, repr=False)
class Study:
    """The runs that have finished. Print it for a table.

    ``study["score"]`` is ``{label: [that entry, for each seed]}``, which is what
    ``viz.plot_intervals`` and ``viz.plot_curves`` take.

    Attributes:
        settings: Each label's.
        results: What each run returned, as ``results[label][seed][name]``.
    """

    settings: dict[str, dict[str, Any]]
    results: dict[str, dict[int, dict[str, Any]]]

    def __getitem__(self, name: str) -> dict[str, list[Any]]:
        for runs in self.results.values():
            for result in runs.values():
                check_choice("result", name, result)
        return {
            label: [result[name] for result in runs.values()]
            for label, runs in self.results.items()
            if runs
        }

    def table(self, *names: str, latex: bool = False) -> str:
        """Return a table in Markdown or LaTeX, with a row for each label.

        A cell has the IQM over the seeds and its 95% interval, as in ``rlbook.stats``.
        With no ``names``, each result that is a single number has a column.
        """
        every = [result for runs in self.results.values() for result in runs.values()]
        shown = names or [
            name
            for name in (every[0] if every else ())
            if all(isinstance(result.get(name), Real) for result in every)
        ]
        columns = [self[name] for name in shown]
        rows = [["", "seeds", *shown]]
        for label, runs in self.results.items():
            cells = [_summary(column.get(label, [])) for column in columns]
            rows.append([label, str(len(runs)), *cells])
        return _latex(rows) if latex else _markdown(rows)

    def __repr__(self) -> str:
        return self.table()


def load_study(folder: PathLike) -> Study:
    """Return what :func:`run_study` has finished so far. This runs no code of yours."""
    folder = full_path(folder)
    settings = read_plan(folder)["settings"]
    results = {}
    for number, label in enumerate(settings):
        files = folder.glob(f"runs/{number}_*.json")
        seeds = sorted(int(file.stem.split("_")[1]) for file in files)
        results[label] = {x: _read(run_file(folder, number, x)) for x in seeds}
    return Study(settings, results)


def run_file(folder: Path, number: int, seed: int) -> Path:
    """Return where a run's result goes."""
    return folder / "runs" / f"{number}_{seed}.json"


def read_plan(folder: Path) -> dict[str, Any]:
    """Return the contents of ``study.json``."""
    plan = _read(path := folder / "study.json")
    if not isinstance(plan, dict) or plan.get("format") != FORMAT:
        raise ValueError(f"{path} is not an {FORMAT}.")
    check_version(path, plan["version"], VERSION)
    return plan


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _summary(scores: list[float]) -> str:
    if missing := np.count_nonzero(~np.isfinite(np.array(scores, float))):
        return f"{missing} not finite"
    if len(scores) < 2:
        return "".join(map(_figures, scores))
    return "{} ({} to {})".format(*map(_figures, [iqm(scores), *interval(scores)]))


def _figures(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def _markdown(rows: list[list[str]]) -> str:
    rows = [[x.translate(str.maketrans(MARKDOWN)) for x in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _latex(rows: list[list[str]]) -> str:
    rows = [[x.translate(str.maketrans(LATEX)) for x in row] for row in rows]
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, head, r"\hline", *body, r"\end{tabular}"])
