"""Report, as Markdown, which of pytest-benchmark's times a change has moved.

    python -m benchmarks.changes --base A.json [...] --head B.json [...]

A time is the best over all rounds and files, since noise only ever adds to it.
"""

import argparse
import json
from pathlib import Path

from benchmarks.timing import duration

THRESHOLD = 0.05


def best_times(paths):
    best = {}
    for path in paths:
        # pytest-benchmark leaves an empty file when nothing could run.
        for entry in json.loads(path.read_text() or "{}").get("benchmarks", []):
            name, time = entry["name"].removeprefix("test_"), entry["stats"]["min"]
            best[name] = min(time, best.get(name, time))
    return best


def report(base, head):
    shared = sorted(base.keys() & head.keys(), key=lambda name: base[name] / head[name])
    rows = [
        f"| `{name}` | {duration(base[name])} | {duration(head[name])} | "
        f"{abs(change):.0%} {'slower' if change > 0 else 'faster'} |"
        for name in shared
        if abs(change := head[name] / base[name] - 1) > THRESHOLD
    ]
    lines = [f"{len(rows)} of {len(shared)} times moved by more than {THRESHOLD:.0%}."]
    if rows:
        lines += [
            "",
            "| Benchmark | Base | Head | Change |",
            "|---|---|---|---|",
            *rows,
        ]
    if alone := sorted(base.keys() ^ head.keys()):
        lines += ["", f"Measured on one side only: `{'`, `'.join(alone)}`."]
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for side in ("--base", "--head"):
        parser.add_argument(side, nargs="+", type=Path, required=True)
    files = parser.parse_args()
    print(report(best_times(files.base), best_times(files.head)))
