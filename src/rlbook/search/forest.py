"""Trees grown from recorded experience."""

from typing import Any

import torch
from tensordict import TensorDict

from rlbook.core.checks import check_fraction
from rlbook.core.spaces import Nested, flatten
from rlbook.returns import td1
from rlbook.search.node import Node, Trees

KEPT = ("observation", "action", "is_init", "next")


class Forest(Trees):
    """Recorded episodes, merged for as long as they are the same from their start.

    There is one root for each first observation, and a branch wherever the action or
    its outcome differs. A state that is met again further down is a new node, so there
    are no cycles. A value is the mean discounted return, as far as it was recorded.

    Example:
        >>> from rlbook.collect import rollout
        >>> from rlbook.envs import GridWorld
        >>> forest = Forest().extend(rollout(GridWorld(100, seed=0), steps=5))
        >>> len(forest), forest[0].visits, len(forest[0].children)
        (1, 100, 4)
    """

    def __init__(self, gamma: float = 1.0) -> None:
        check_fraction(gamma=gamma)
        self.gamma = gamma
        self._roots: list[Node] = []
        self._by_start: dict[Any, _Recorded] = {}

    def extend(self, data: TensorDict) -> "Forest":
        """Add a rollout, or one row of one, and return the forest.

        A row that begins in mid-episode starts from the root for that observation.
        """
        if not isinstance(data, TensorDict) or data.ndim not in (1, 2):
            raise ValueError(
                "Expected a rollout of shape [num_envs, steps] or [steps]."
            )
        data = data.select(*KEPT).detach().cpu().clone().reshape(-1, data.shape[-1])
        reward, done = data["next", "reward"], data["next", "done"]
        returns = td1(reward, torch.zeros_like(reward), done, done, self.gamma)
        starts = done.roll(1, dims=1) | data["is_init"]
        starts[:, 0] = True
        steps = data.reshape(-1)
        outcome = steps["next"].select("observation", "reward", "terminated")
        columns = zip(
            _keys(steps["observation"]),
            _keys(steps["action"]),
            _keys(outcome),
            starts.flatten().tolist(),
            returns.flatten().tolist(),
            strict=True,
        )
        for index, (start, action, result, is_start, earned) in enumerate(columns):
            if is_start:
                if start not in self._by_start:
                    self._by_start[start] = _Recorded(None, steps, index)
                    self._roots.append(self._by_start[start])
                node = self._by_start[start].count(earned)
            if (action, result) not in node.branches:
                node.branches[action, result] = _Recorded(node, steps, index)
            node = node.branches[action, result].count(earned)
        return self

    def __len__(self) -> int:
        return len(self._roots)

    def __getitem__(self, index: int) -> Node:
        return self._roots[index]


def _keys(value: Nested) -> list[tuple[bytes, ...]]:
    """Return the bytes of each step. Adding 0 makes -0.0 and 0.0 the same."""
    arrays = [(x + 0).numpy() for _, x in sorted(flatten(value).items())]
    return [tuple(x.tobytes() for x in step) for step in zip(*arrays, strict=True)]


def _short(value: Nested) -> str:
    numbers = torch.cat([x.flatten().double() for x in flatten(value).values()])
    shown = [f"{x:g}" if x % 1 == 0 else f"{x:.2g}" for x in numbers[:4].tolist()]
    return ",".join(shown) + ("…" if len(numbers) > 4 else "")


class _Recorded(Node):
    """A node that points at the first recorded step that made it."""

    def __init__(self, parent: Node | None, steps: TensorDict, index: int) -> None:
        self.parent, self._steps, self._index = parent, steps, index
        self.visits, self.value = 0, 0.0
        self.branches: dict[Any, _Recorded] = {}

    def count(self, earned: float) -> "_Recorded":
        self.visits += 1
        self.value += (earned - self.value) / self.visits
        return self

    @property
    def children(self) -> list[Node]:  # type: ignore[override]
        return sorted(self.branches.values(), key=lambda n: (-n.visits, -n.value))

    @property
    def action(self) -> Nested:
        return self._step()["action"] if self.parent else None

    @property
    def state(self) -> Nested:
        return (self._step()["next"] if self.parent else self._step())["observation"]

    @property
    def name(self) -> str:  # type: ignore[override]
        """The action and where it led, as in ``1→19``."""
        place = _short(self.state)
        return f"{_short(self.action)}→{place}" if self.parent else place

    def _step(self) -> TensorDict:
        return self._steps[self._index]
