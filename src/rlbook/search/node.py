"""What a reader sees of a tree, whether search or experience grew it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import torch
from tensordict import TensorDict

from rlbook.core.picture import Picture
from rlbook.search.display import draw_tree, summary, tree_lines

MAX_SHOWN = 4


class Node(ABC):
    """A position, and the move that led to it. ``node["e4"]`` is a child, by name.

    Attributes:
        name: The name of that move.
        action: The move itself, or None at a root.
        visits: How many simulations, or recorded episodes, came through here.
        value: What the move is worth to the player who chose it. At a root, what the
            position is worth to the player to move.
        proven: Whether the value is exact.
        prior: The move's prior probability, in a searched tree.
        state: The position: a batch of one in a search, an observation in a forest.
        parent: The node above, or None.
        children: The moves that have been tried from here, the best first.
    """

    name: str
    action: Any
    visits: int
    value: float
    proven: bool = False
    prior: float | None = None
    state: Any
    parent: "Node | None"
    children: list["Node"]

    def __getitem__(self, name: str | int) -> "Node":
        for child in self.children:
            if child.name == str(name):
                return child
        raise KeyError(f"{name!r} is not among {[c.name for c in self.children]}.")

    __iter__ = None  # Indexing is by name, so Python must not count through it.

    def principal_line(self) -> list["Node"]:
        """Return the nodes below this one, if the best move is always taken."""
        line = [self]
        while line[-1].children:
            line.append(line[-1].children[0])
        return line[1:]

    def trajectory(self) -> TensorDict:
        """Return the steps from the root to here, laid out like one row of a rollout.

        A searched path also has ``player``, and observations if the game gives any.
        """
        node, steps = self, []
        while node.parent is not None:
            steps.append(node._step())
            node = node.parent
        if not steps:
            raise ValueError("No steps lead to a root. Ask one of its descendants.")
        return torch.stack(steps[::-1])

    def to_string(
        self,
        depth: int = 2,
        width: int = 5,
        format: Callable[["Node"], str] = summary,
    ) -> str:
        """Return the tree as text.

        Args:
            depth: How many moves to follow.
            width: How many of each node's children to show.
            format: Turns a node into its line: by default, its name, visits and value.
        """
        return "\n".join(tree_lines(self, depth, width, format))

    def draw(self, depth: int = 2, width: int = 3) -> Picture:
        """Return :func:`draw_tree` of this node."""
        return draw_tree(self, depth, width)

    @abstractmethod
    def _step(self) -> TensorDict:
        """Return the transition from the parent to here."""

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return self.draw()._repr_html_()


class Trees(ABC):
    """Several roots, shown together."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Node: ...

    def __iter__(self) -> Iterator[Node]:
        return (self[index] for index in range(len(self)))

    def to_string(
        self,
        depth: int = 2,
        width: int = 5,
        format: Callable[[Node], str] = summary,
    ) -> str:
        """Return :meth:`Node.to_string` of every root."""
        return "\n\n".join(root.to_string(depth, width, format) for root in self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(roots={len(self)})"

    def _repr_html_(self) -> str:
        shown = [self[i]._repr_html_() for i in range(min(len(self), MAX_SHOWN))]
        rest = len(self) - len(shown)
        return "".join(shown) + (f"<p>and {rest} more</p>" if rest else "")
