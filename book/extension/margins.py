"""Report how near each claim came to its mark, over the seeds that have been run.

    python -m book.extension.margins [NOTEBOOK ...]

Each run of a chapter by ``book.extension.chapters`` leaves a record. Those of the
present code count. A claim's room is how far its number lay on the right side of its
mark. The report gives the mean room in standard deviations over the seeds, least first,
and the number that a control gave. It fails if any claim has less than four.
"""

import argparse
import hashlib
import json
import math
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import nbformat

from book.extension.cache import ROOT

ENOUGH = 4  # Standard deviations.
RECORDS = ROOT / ".cache" / "claims"
RECORD = """
import json, logging
class ClaimRecorder(logging.Handler):
    stage, lines = "chapter", []
    def emit(self, record):
        self.lines.append(record.facts | {{"claim": record.msg, "stage": self.stage}})
        with open({path!r}, "w") as file:
            json.dump(self.lines, file)
logging.getLogger("rlbook.claims").addHandler(ClaimRecorder())
logging.getLogger("rlbook.claims").setLevel(logging.DEBUG)
logging.getLogger("rlbook.claims").propagate = False
"""
STAGE = "ClaimRecorder.stage = {!r}"

Facts = dict[str, Any]


def records_of(notebook: Path) -> Path:
    """Return the folder for a notebook's records, which an edit to its code changes."""
    cells = nbformat.read(notebook, as_version=4).cells
    code = "".join(cell.source for cell in cells if cell.cell_type == "code")
    return RECORDS / notebook.stem / hashlib.sha256(code.encode()).hexdigest()[:16]


def recorder(notebook: Path, seed: int) -> str:
    """Return code that records every claim that comes after it."""
    (folder := records_of(notebook)).mkdir(parents=True, exist_ok=True)
    return RECORD.format(path=str(folder / f"{seed}.json"))


def room(facts: Facts) -> float:
    """Return how far a number lay on the right side of its mark."""
    gap = float(facts["value"] - facts["mark"])
    if math.isnan(gap):
        return -math.inf
    return gap if facts["relation"] == "above" else -gap


@dataclass
class Margin:
    """One side of one claim: its closest call in each seed, and in each control."""

    seeds: list[Facts]
    controls: list[Facts]

    @property
    def deviations(self) -> float:
        """The mean room over the seeds, in standard deviations."""
        rooms = [room(facts) for facts in self.seeds]
        if -math.inf in rooms:
            return -math.inf
        if len(set(rooms)) == 1 or math.inf in rooms:
            return math.inf if min(rooms) >= 0 else -math.inf
        return mean(rooms) / stdev(rooms)

    def __str__(self) -> str:
        closest = min(self.seeds, key=room)
        values = [facts["value"] for facts in self.seeds]
        text = (
            f"{self.deviations:5.1f} sd  {closest['claim']}: {min(values):.4g} to "
            f"{max(values):.4g}, wanted {closest['relation']} {closest['mark']:.4g}"
        )
        if self.controls:
            text += (
                f"; at best {max(self.controls, key=room)['value']:.4g} in a control"
            )
        return text


def margins(runs: list[list[Facts]]) -> list[Margin]:
    """Return each claim's margin, the narrowest first, from the records of runs."""
    found: dict[tuple[str, str], Margin] = defaultdict(lambda: Margin([], []))
    for run in runs:
        closest = {
            (x["claim"], x["relation"], x["stage"]): x
            for x in sorted(run, key=room, reverse=True)
        }
        for (claim, relation, stage), facts in closest.items():
            if stage == "chapter":
                found[claim, relation].seeds.append(facts)
            elif stage.startswith("control"):
                found[claim, relation].controls.append(facts)
    return sorted((x for x in found.values() if x.seeds), key=lambda x: x.deviations)


def main() -> int:
    """Print the report."""
    parser = argparse.ArgumentParser(description="Report the room that claims have.")
    parser.add_argument("notebooks", nargs="*", type=Path)
    status = 0
    for path in parser.parse_args().notebooks or sorted(ROOT.glob("notebooks/*.ipynb")):
        runs = [json.loads(x.read_text()) for x in records_of(path).glob("*.json")]
        print(f"{path.stem}, seeds run: {len(runs)}")
        for margin in margins(runs):
            print(margin)
            status |= margin.deviations < ENOUGH
    return status


if __name__ == "__main__":
    sys.exit(main())
