"""No chapter or recipe may write in the folder that it runs in.

A reader's own files are there, and a fixed name could replace one. A folder's time of
modification also shows a file that was made and then deleted.
"""

from pathlib import Path

from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

from book.extension.cache import ROOT

ADVICE = "wrote in the folder that it ran in. Use a fresh one, from `tempfile`."
RECIPES = ROOT / "book/recipes"  # The gallery runs each recipe in this folder.

# The first and the last cell of a chapter's test.
NOTE_FOLDER = """
import os
folder_at_start = os.getcwd(), os.stat(".").st_mtime_ns
"""
CHECK_FOLDER = f"""
assert folder_at_start == (os.getcwd(), os.stat(".").st_mtime_ns), (
    "The chapter {ADVICE} It now holds " + str(os.listdir())
)
"""

_modified: dict[Path, int] = {}


def note_recipes_folder(app: Sphinx) -> None:
    """Remember the folder as it is before the gallery runs."""
    _modified[RECIPES] = RECIPES.stat().st_mtime_ns


def check_recipes_folder(app: Sphinx) -> None:
    """Fail the build if a recipe has made or deleted a file there."""
    if RECIPES.stat().st_mtime_ns != _modified[RECIPES]:
        # Or the next build would take that recipe from the cache, and pass.
        (RECIPES.parent / "gallery/.key").unlink(missing_ok=True)
        raise ExtensionError(f"A recipe in {RECIPES} {ADVICE}")
