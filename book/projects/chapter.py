"""Use a chapter's functions and classes without running its experiments."""

import ast
import json
from pathlib import Path
from typing import Any

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def definitions(chapter: str, names: list[str]) -> dict[str, Any]:
    """Define these names as the chapter does, with the chapter's own imports."""
    scope: dict[str, Any] = {"__name__": __name__}
    for cell in json.loads((NOTEBOOKS / f"{chapter}.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            for node in ast.parse("".join(cell["source"])).body:
                is_import = isinstance(node, ast.Import | ast.ImportFrom)
                if is_import or getattr(node, "name", None) in names:
                    exec(ast.unparse(node), scope)
    return {name: scope[name] for name in names}
