"""Controls, which show that a claim fails when its mechanism is taken out.

An entry of ``book/controls.toml`` has some words of a ``claim``, and an edit from
``old`` to ``new``. When the chapter has run, its variables are put back as they were
at the claim, and the cells from the edit to the claim run again. To save time, an entry
can name the only cells between them that matter, by a text from each in ``through``.
"""

import ast
import tomllib
from dataclasses import dataclass

from nbformat import NotebookNode

from book.extension.cache import ROOT

# The copy is shallow, so an edit must not rely on undoing training that was in place.
REMEMBER = "globals_at_cell_{} = dict(globals())"
RUN = """
globals().update(globals_at_cell_{cell})
class Refuted(Exception): ...
try:
    exec({code!r})
except Refuted:
    pass
else:
    raise AssertionError({complaint!r})
"""
REFUTE = "try: ...\nexcept AssertionError: raise Refuted"


@dataclass(frozen=True)
class Control:
    """One entry of the file. Each text stands in just one of the chapter's cells."""

    claim: str
    old: str
    new: str
    through: list[str] | None = None

    def claims_cell(self, cells: list[NotebookNode]) -> int:
        """Return the number of the cell that holds the claim."""
        return _find(cells, self.claim)

    def code(self, cells: list[NotebookNode]) -> str:
        """Return a cell that passes only if the edit makes the claim fail."""
        first, last = _find(cells, self.old), self.claims_cell(cells)
        if self.through is None:
            between = [i for i in range(first, last) if _computes(cells[i])]
        else:
            between = [_find(cells, text) for text in self.through]
        chosen = [cells[i].source for i in sorted({first, *between, last})]
        source = "\n".join(chosen).replace(self.old, self.new)
        line = source[: source.index(self.claim)].count("\n") + 1
        code = ast.unparse(_OnlyTheClaim(line).visit(ast.parse(source)))
        complaint = f"With {self.new!r} for {self.old!r}, {self.claim!r} still holds."
        return RUN.format(cell=last, code=code, complaint=complaint)


def _computes(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and "figure" not in cell.metadata.get("tags", [])


class _OnlyTheClaim(ast.NodeTransformer):
    """Drops the other claims, and reports this one's failure as ``Refuted``."""

    def __init__(self, line: int) -> None:
        self.line = line

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        checks = ("expect(", "torch.testing.assert_close(")
        return self._guard(node) if ast.unparse(node).startswith(checks) else node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return self._guard(node)

    def _guard(self, node: ast.stmt) -> ast.stmt:
        if not node.lineno <= self.line <= (node.end_lineno or node.lineno):
            return ast.Pass()
        (guarded,) = ast.parse(REFUTE).body
        assert isinstance(guarded, ast.Try)
        guarded.body = [node]
        return guarded


def _find(cells: list[NotebookNode], text: str) -> int:
    code = {i: x.source for i, x in enumerate(cells) if x.cell_type == "code"}
    found = [i for i, source in code.items() for _ in range(source.count(text))]
    if len(found) != 1:
        raise ValueError(
            f"A control expects {text!r} once; it is in {len(found)} places."
        )
    return found[0]


def read_controls(chapter: str) -> list[Control]:
    """Return the controls of the notebook with that name."""
    entries = tomllib.loads((ROOT / "book/controls.toml").read_text("utf-8"))
    return [Control(**entry) for entry in entries.get(chapter, [])]
