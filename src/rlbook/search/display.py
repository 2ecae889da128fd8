"""Trees as text and as pictures. Neither recurses, so any depth will do."""

from collections.abc import Callable, Iterator
from typing import Any

from rlbook.core.picture import GREY, ORANGE, SKY, Picture, label, svg

BOX_WIDTH, BOX_HEIGHT, ROW = 54, 48, 80  # pixels


def summary(node: Any) -> str:
    """Return a node's name, visits and value."""
    proof = " (proven)" if getattr(node, "proven", False) else ""
    return f"{node.name}: visits {node.visits}, value {node.value:+z.2f}{proof}"


def tree_lines(
    root: Any, depth: int, width: int, format: Callable[[Any], str]
) -> Iterator[str]:
    """Yield the lines of a tree, with its branches drawn."""
    waiting: list[tuple[Any, str, str, int]] = [(root, "", "", depth)]
    while waiting:
        node, branch, indent, left = waiting.pop()
        if isinstance(node, int):
            yield f"{branch}and {node} more"
            continue
        yield f"{branch}{format(node)}"
        children = node.children if left > 0 else []
        shown = children[:width] + [len(children) - width] * (len(children) > width)
        for place, child in enumerate(reversed(shown)):
            fork, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
            waiting.append((child, indent + fork, indent + below, left - 1))


def draw_tree(root: Any, depth: int = 2, width: int = 3) -> Picture:
    """Draw the top of a tree, for a notebook. The result's ``svg`` is its text.

    Each box has a move's name, its visits and its value: blue if that is good for the
    player who chose it, and orange if bad. Thick lines carry many visits, and a heavy
    border marks a proof.

    Args:
        root: A :class:`Node`, or any object with ``name``, ``visits``, ``value`` and a
            list of ``children``.
        depth: How many moves to follow.
        width: How many of each node's children to show.
    """
    # Depth first, so that the leaves come in their order from left to right.
    placed: list[tuple[Any, int, int]] = []
    waiting, columns, lefts = [(root, 0, -1)], 0, []
    while waiting:
        node, level, parent = waiting.pop()
        children = node.children[:width] if level < depth else []
        waiting += [(child, level + 1, len(placed)) for child in reversed(children)]
        placed.append((node, level, parent))
        lefts.append(columns)
        columns += not children
    rights = lefts.copy()
    for index, (_, _, parent) in reversed(list(enumerate(placed))[1:]):
        rights[parent] = max(rights[parent], rights[index])

    box = max(BOX_WIDTH, 8 * max(len(str(node.name)) for node, _, _ in placed))
    xs = [(box + 6) * (a + b + 1) / 2 + 4 for a, b in zip(lefts, rights, strict=True)]
    scale = max([1.0, *(abs(node.value) for node, _, _ in placed)])
    lines, boxes = [], []
    for x, (node, level, parent) in zip(xs, placed, strict=True):
        top = 6 + ROW * level
        if level:
            thickness = 0.7 + 5 * node.visits / max(root.visits, 1)
            path = f"M{xs[parent]} {top - ROW + BOX_HEIGHT} L{x} {top}"
            lines.append(
                f'<path d="{path}" stroke="{GREY}" stroke-width="{thickness}"/>'
            )
        border = 2.5 if getattr(node, "proven", False) else 0.5
        fill = SKY if node.value > 0 else ORANGE
        boxes.append(
            f'<rect x="{x - box / 2}" y="{top}" width="{box}" height="{BOX_HEIGHT}" '
            f'rx="6" fill="{fill}" fill-opacity="{0.8 * abs(node.value) / scale:.2f}" '
            f'stroke="black" stroke-width="{border}"/>'
        )
        boxes.append(label(x, top + 10, node.name, 13))
        boxes.append(label(x, top + 25, f"n={node.visits}"))
        boxes.append(label(x, top + 39, f"{node.value:+z.2f}".replace("-", "−")))
    height = 12 + BOX_HEIGHT + ROW * max(level for _, level, _ in placed)
    alt = "A tree. " + "; ".join(
        summary(node) for node, level, _ in placed if level < 2
    )
    span = columns * (box + 6) + 8
    return Picture(svg(span, height, lines + boxes), alt, least_width=0.8 * span)
