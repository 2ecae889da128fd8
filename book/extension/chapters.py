"""Test the chapters with nbmake, and keep their outputs for the book.

    python -m book.extension.chapters [--all] [--seed N] [--pretend-gpu] [NOTEBOOK ...]

Each chapter runs as a copy, alone in an empty folder, with some cells added: warnings
become errors, each exercise must fail as printed and pass with its solution, the main
claim must fail under its control, the folder must stay untouched, and the memory used
must stay within bounds. The outputs then go into the cache that Jupyter Book reads, so
no chapter runs twice. With another seed, or on the pretend GPU of
``tests/pretend_gpu.py``, they are only tested.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import nbformat
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from book.extension.cache import ROOT, chapter_cache
from book.extension.controls import REMEMBER, Control, read_controls
from book.extension.folders import CHECK_FOLDER, NOTE_FOLDER

STRICT = """
import warnings
warnings.simplefilter("error")
warnings.filterwarnings("ignore", "builtin type [Ss]wig")  # Raised, it crashes Box2D.
"""
# A GPU's driver alone maps more than the limit, and only Linux counts in kilobytes.
MEMORY = """
if sys.platform == "linux" and device.type == "cpu":
    import resource
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    assert peak < 2, f"The chapter used {peak:.1f} GB."
"""
PRETEND = f"""
import os, runpy
os.environ["RLBOOK_DEVICE"] = "cuda"
pretence = runpy.run_path({str(ROOT / "tests/pretend_gpu.py")!r})["pretend_gpu"]()
pretence.__enter__()
"""


def exercises(notebook: NotebookNode) -> list[tuple[str, str]]:
    """Return the code of each check, and of the folded solution that follows it."""
    return [
        (cell.source, "\n".join(re.findall(r"```python\n(.*?)```", after.source, re.S)))
        for cell, after in zip(notebook.cells, notebook.cells[1:], strict=False)
        if "check" in cell.metadata.get("tags", [])
    ]


def with_tests(notebook: NotebookNode, control: Control | None) -> list[NotebookNode]:
    """Return a chapter's cells, among the added ones."""
    cells, added = list(notebook.cells), []
    for check, solution in exercises(notebook):
        name = re.findall(r"def (check_\w+)", check)[0]
        added += [f"assert not {name}.passed, 'The starter passes.'", solution, check]
        added += [f"assert {name}.passed, 'The solution fails.'"]
    if control:
        added.append(control.code(cells))
        cells.insert(control.span(cells).start, new_code_cell(REMEMBER))
    ending = [new_code_cell(code) for code in [*added, CHECK_FOLDER, MEMORY]]
    return [new_code_cell(STRICT + NOTE_FOLDER), *cells, *ending]


def on_pretend_gpu(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Return cells that run on the pretend GPU, without any that need a real one."""
    kept = [cell for cell in cells if "torch.cuda.CUDAGraph" not in cell.source]
    return [new_code_cell(PRETEND), *kept]


def has_passed(ran: NotebookNode) -> bool:
    """Say whether a copy got through its last cell."""
    return bool(ran.cells[-1].execution_count) and not ran.cells[-1].outputs


def main() -> int:
    """Run the chapters that have changed, or those asked for, two at a time."""
    parser = argparse.ArgumentParser(
        description="Test chapters and cache their outputs."
    )
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--all", action="store_true", help="also run cached chapters")
    parser.add_argument("--seed", type=int, default=0, help="test with another SEED")
    parser.add_argument(
        "--pretend-gpu", action="store_true", help="test with CUDA's rules, on a CPU"
    )
    options = parser.parse_args()
    only_testing = options.seed or options.pretend_gpu

    with tempfile.TemporaryDirectory() as scratch:
        cache = get_cache(
            Path(scratch, ".cache") if only_testing else chapter_cache(ROOT)
        )
        copies = {}
        for path in options.notebooks or sorted(ROOT.glob("notebooks/*.ipynb")):
            notebook = nbformat.read(path, as_version=4)
            for cell in notebook.cells:
                cell.source = cell.source.replace("SEED = 0", f"SEED = {options.seed}")
            try:
                record = cache.match_cache_notebook(notebook)
            except KeyError:
                pass
            else:
                if not options.all:
                    continue
                cache.remove_cache(record.pk)
            copy = Path(scratch, path.stem, path.name)
            copy.parent.mkdir()
            cells = with_tests(notebook, read_controls().get(path.stem))
            if options.pretend_gpu:
                cells = on_pretend_gpu(cells)
            nbformat.write(NotebookNode(notebook | {"cells": cells}), copy)
            copies[copy] = path, notebook
        if not copies:
            print("Every chapter's outputs are up to date.")
            return 0

        command = [sys.executable, "-m", "pytest", "--nbmake", "--overwrite", "-v"]
        command += ["--durations=0", "-n2", "--maxschedchunk=1"]
        # For each cell. The pretend GPU looks at every call, which is far slower.
        command += [f"--nbmake-timeout={3600 if options.pretend_gpu else 600}"]
        status = subprocess.run(command, cwd=scratch).returncode
        if only_testing:
            return status

        for copy, (path, notebook) in copies.items():
            ran = nbformat.read(copy, as_version=4)
            if not has_passed(ran):
                continue
            own = {cell.id for cell in notebook.cells}
            ran.cells = [cell for cell in ran.cells if cell.id in own]
            # Timestamps would spoil the key, so only their span is kept.
            stamps = [
                datetime.fromisoformat(stamp)
                for cell in ran.cells
                for stamp in cell.metadata.pop("execution", {}).values()
            ]
            data = {"execution_seconds": (max(stamps) - min(stamps)).total_seconds()}
            bundle = CacheBundleIn(ran, str(path), data=data)
            cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
