"""Links from each entry of the reference to the recipes that use it."""

import json
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment


def list_recipes(
    app: Sphinx, what: str, name: str, obj: Any, options: Any, lines: list[str]
) -> None:
    """End a docstring with the recipes in which sphinx-gallery found its name."""
    index = Path(app.srcdir, "book/gallery/uses/backreferences_all.json")
    uses = json.loads(index.read_text()).get(name, [])
    if uses and what in ("function", "class"):
        pages = sorted({Path(use[0]).stem for use in uses})
        links = " · ".join(f":doc:`/book/gallery/{page}`" for page in pages)
        lines += ["", f"**Recipes:** {links}", ""]


def reread_pages(app: Sphinx, env: BuildEnvironment, *_: Any) -> list[str]:
    """Always read the reference again, since Sphinx cannot see it depend on recipes."""
    return [name for name in env.found_docs if name.startswith("book/reference/")]
