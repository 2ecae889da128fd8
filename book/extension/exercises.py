"""Tests of the exercises: the starter fails, the solution passes, and hints fit.

An entry of ``book/wrong_answers.toml`` names an exercise's ``check``, and spoils its
solution by an edit from ``old`` to ``new``. The verdict must then contain ``hint``.
"""

import re
import tomllib
from dataclasses import dataclass

from nbformat import NotebookNode

from book.extension.cache import ROOT


@dataclass(frozen=True)
class WrongAnswer:
    """One entry of the file."""

    check: str
    old: str
    new: str
    hint: str


@dataclass(frozen=True)
class Exercise:
    """The code of a check, and of the folded solution that follows it."""

    check: str
    solution: str

    @property
    def name(self) -> str:
        """The name of the function that marks it."""
        return str(re.findall(r"def (check_\w+)", self.check)[0])

    def tests(self, wrong_answers: list[WrongAnswer]) -> list[str]:
        """Return code to run after the chapter, a cell at a time."""
        name = self.name
        cells = [f"assert not {name}.passed, 'The starter passes.'"]
        for wrong in (x for x in wrong_answers if x.check == name):
            if self.solution.count(wrong.old) != 1:
                raise ValueError(f"{name}'s solution must have {wrong.old!r} once.")
            cells += [self.solution.replace(wrong.old, wrong.new), self.check]
            cells += [f"assert {wrong.hint!r} in {name}.verdict, {name}.verdict"]
        cells += [self.solution, self.check]
        return [*cells, f"assert {name}.passed, {name}.verdict"]


def exercises(notebook: NotebookNode) -> list[Exercise]:
    """Return a notebook's exercises."""
    return [
        Exercise(
            cell.source,
            "\n".join(re.findall(r"```python\n(.*?)```", after.source, re.S)),
        )
        for cell, after in zip(notebook.cells, notebook.cells[1:], strict=False)
        if "check" in cell.metadata.get("tags", [])
    ]


def read_wrong_answers(chapter: str) -> list[WrongAnswer]:
    """Return the wrong answers for the notebook with that name."""
    entries = tomllib.loads((ROOT / "book/wrong_answers.toml").read_text("utf-8"))
    return [WrongAnswer(**entry) for entry in entries.get(chapter, [])]
