"""Run benchmarks, and rewrite their sections of the book's page of figures.

    python -m benchmarks [NAME ...]

A benchmark is a module here with a ``run()`` that returns the rows of a table. Its
docstring is its title and method. The long ones go on from where they were stopped.
"""

import argparse
import importlib
import os
import platform
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.timing import STUDIES

HERE = Path(__file__).parent
NAMES = sorted(
    p.stem for p in HERE.glob("*.py") if "\ndef run(" in p.read_text("utf-8")
)


def hardware(packages, cores):
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in ["torch", *packages])
    cpu = model[1] if model else platform.machine()
    return f"{cores} of {cpu}; Python {platform.python_version()}, {versions}."


def section(module, rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in names] for row in rows]
    lines = [names, ["---"] * len(names), *cells]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    title, method = module.__doc__.strip().split("\n\n", 1)
    footer = hardware(module.PACKAGES, getattr(module, "USES", "One core"))
    return f"## {title.removesuffix('.')}\n\n{method}\n\n{table}\n\n*{footer}*\n"


def main():
    parser = argparse.ArgumentParser(description="Measure, and rewrite the figures.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"unknown benchmark {sorted(unknown)}; choose from {NAMES}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        text = section(module, module.run())
        print(text, flush=True)
        (HERE.parent / "book" / "figures" / f"{name}.md").write_text(text, "utf-8")
        shutil.rmtree(STUDIES / module.__name__, ignore_errors=True)  # It is finished.


if __name__ == "__main__":
    main()
