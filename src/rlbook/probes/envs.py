"""The probes, each of which relies on what those before it have tested."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from gymnasium.spaces import Box, Dict, Discrete
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import one_hot

from rlbook.core.spaces import Nested
from rlbook.envs import TensorEnv

GAMMA = 0.6  # Low, so that values settle quickly and each fault lands far away.
TOLERANCE = 0.2  # Of a value.
PASS_MARK = 0.8  # Of a score for which guessing earns 0.5.
CARDS = 16  # Enough that an untrained network is not right by luck.


class Finding(NamedTuple):
    """One measurement, and what is likely broken if it is wrong."""

    result: str
    fault: str | None


class Probe(TensorEnv):
    """An env that asks one thing of a learner. Its state is a card and a step count.

    There are 16 cards, and the "coin" is whether the card is odd.

    Attributes:
        needs_memory: Whether the observation alone is not enough.
    """

    observation_space = Box(0, 1, (1,))
    action_space: Any = Discrete(2)
    needs_memory = False
    has_continuous_form = True

    def __init__(self, num_envs: int, *, continuous: bool, **options: Any) -> None:
        super().__init__(num_envs, **options)
        if continuous:
            self.action_space = Box(-1, 1, (1,))

    def initial_state(self, count: int) -> Nested:
        card = self.uniform(0, CARDS, (count,)).floor()
        return {"card": card, "coin": card % 2, "step": torch.zeros_like(card)}

    def observe(self, state: Nested) -> Tensor:
        return state["coin"][:, None]

    def transition(
        self, state: Nested, action: Nested
    ) -> tuple[Nested, Tensor, Tensor]:
        return state | {"step": state["step"] + 1}, *self.pay(state, action)

    @abstractmethod
    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        """Return the reward, and whether the episode has terminated."""

    @abstractmethod
    def judge(self, data: TensorDict) -> Iterator[Finding]:
        """Mark a flat batch of greedy play, with ``value`` if there is a critic."""


def _aim(action: Tensor, coin: Tensor) -> Tensor:
    """Pay 1 for naming the coin, 0 for naming the other side, and 0.5 for neither."""
    if action.is_floating_point():
        return 0.5 + action[:, 0] * (coin - 0.5)
    return (action == coin).float()


def _mark(what: str, scores: Tensor, fault: str) -> Finding:
    score = scores.float().mean().item()
    return Finding(f"{what} {score:.2f} of 1", None if score >= PASS_MARK else fault)


class ValueProbe(Probe):
    """Asks the critic, if there is one, for the values of the observations 0 and 1."""

    wanted: tuple[float, float]

    @abstractmethod
    def fault(self, zero: float, one: float) -> str:
        """Return the likely cause of these values, given that they are wrong."""

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        if "value" in data:
            is_one = data["observation"][:, 0] == 1
            found = [data["value"][rows].mean().item() for rows in (~is_one, is_one)]
            pairs = zip(found, self.wanted, strict=True)
            is_right = all(abs(x - y) < TOLERANCE for x, y in pairs)
            result = "values {:z.2f} and {:z.2f}, for {:g} and {:g}"
            fault = None if is_right else self.fault(*found)
            yield Finding(result.format(*found, *self.wanted), fault)


class Value(ValueProbe):
    """One step, which shows a coin and pays -1 or 1 by it, whatever the action."""

    wanted = -1, 1

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return 2 * state["coin"] - 1, state["step"] == 0

    def fault(self, zero: float, one: float) -> str:
        if abs(one - zero) < TOLERANCE:
            return (
                "The critic says the same everywhere. Its loss may broadcast [N, 1] "
                "against [N], or the optimiser may lack its weights."
            )
        if 2.8 < one - zero < 6:
            return "The target bootstraps although the episode has terminated."
        return (
            "The critic cannot learn one reward. Check the sign of its loss, the "
            "learning rate and the budget, that it is in reward units, and that each "
            "step clears the gradients."
        )


class Discount(ValueProbe):
    """Two steps, of which the second pays 1. The observation says which it is."""

    wanted = GAMMA, 1

    def observe(self, state: Nested) -> Tensor:
        return state["step"].clamp(max=1)[:, None]

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return state["step"], state["step"] == 1

    def fault(self, zero: float, one: float) -> str:
        if zero > GAMMA:
            return "Later rewards count too much. The target may leave out gamma."
        return (
            "Later rewards count too little. The target may apply gamma twice, or sum "
            "in the wrong direction or along the wrong axis."
        )


class Choice(Probe):
    """One step, which shows a card and pays 1 for saying whether it is odd."""

    observation_space = Box(0, 1, (CARDS,))

    def observe(self, state: Nested) -> Tensor:
        return one_hot(state["card"].long(), CARDS).float()

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return _aim(action, state["coin"]), state["step"] == 0

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        reward = data["next", "reward"]
        fault = (
            "The policy prefers the worse action. Check the sign of the actor's loss."
            if reward.mean() < 0.2
            else "The policy does not follow the reward. Check that its loss has a "
            "gradient, and pairs each action with that action's own advantage."
        )
        yield _mark("score", reward, fault)


class Truncation(ValueProbe):
    """A coin that is paid, 0 or 1, for ever. We stop watching after two steps."""

    max_steps = 2
    wanted = 0, 1 / (1 - GAMMA)

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return state["coin"], state["step"] < 0

    def fault(self, zero: float, one: float) -> str:
        if zero > 0.25:
            return (
                "Value leaks from one episode into another. Bootstrap from "
                "next.observation, not from the next column, and stop sums at done."
            )
        if one < 2.5:
            return (
                "A time limit is taken for the end of the task. Bootstrap unless "
                "terminated, not unless done."
            )
        return "Values that last for ever come out too high. Check gamma."


class Mask(Probe):
    """A step that pays nothing, then a choice of 3, 0 or -1. Half hide the 3.

    Only the mask tells the two halves apart.
    """

    action_space = Discrete(3)
    has_continuous_form = False
    observe = Discount.observe

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prizes = torch.tensor([3.0, 0.0, -1.0], device=self.device)
        self.offences = torch.zeros((), device=self.device)

    def action_mask(self, state: Nested) -> Tensor:
        is_open = (state["coin"] == 1) | (state["step"] == 0)
        return is_open[:, None] | (self.prizes < 3)

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        self.offences += (~self.action_mask(state).gather(1, action[:, None])).sum()
        return state["step"] * self.prizes[action], state["step"] == 1

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        fault = "The policy takes illegal actions. Mask when exploring and when greedy."
        yield Finding(
            f"{self.offences:.0f} illegal actions", fault if self.offences else None
        )
        last = data[~data["is_init"]]
        best = (~last["action_mask"][:, 0]).long()
        fault = (
            "The policy misses the best legal action. Use the mask in the update too."
        )
        yield _mark("score", last["action"] == best, fault)
        if "value" in data:
            start = data["value"][data["is_init"]].mean().item()
            wanted, ignoring_mask = GAMMA * 3 / 2, GAMMA * 3
            fault = "The target counts an illegal action. Apply next.action_mask in it."
            is_high = start > (wanted + ignoring_mask) / 2
            yield Finding(
                f"value {start:.2f}, for {wanted:g}", fault if is_high else None
            )


class Composite(Choice):
    """A Discrete must say whether the card is odd, and a Box whether it is high."""

    action_space = Dict(pick=Discrete(2), push=Box(-1, 1, (1,)))
    has_continuous_form = False

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        pick, push = self._scores(state["card"], action).values()
        return pick + push, state["step"] == 0

    def _scores(self, card: Tensor, action: Nested) -> dict[str, Tensor]:
        answers = {"pick": card % 2, "push": 2 * card // CARDS}
        return {part: _aim(action[part], answer) for part, answer in answers.items()}

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        card = data["observation"].argmax(-1)
        for part, scores in self._scores(card, data["action"]).items():
            fault = (
                f"The {part!r} part of the action does not learn. The log-probability "
                "must be the sum over all parts."
            )
            yield _mark(part, scores, fault)


class Memory(Probe):
    """Three steps. The first shows a coin, and the last pays 1 for naming it."""

    observation_space = Box(-1, 1, (2,))
    needs_memory = True

    def observe(self, state: Nested) -> Tensor:
        coin = (2 * state["coin"] - 1) * (state["step"] == 0)
        return torch.stack([coin, (state["step"] == 2).float()], dim=-1)

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        is_last = state["step"] == 2
        return is_last * _aim(action, state["coin"]), is_last

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        fault = (
            "The policy forgets. Give it a memory when env.needs_memory, carry that "
            "from step to step, and replay rows as sequences in the update."
        )
        yield _mark("score", data["next", "reward"][data["next", "done"]], fault)


PROBES: dict[str, type[Probe]] = {
    "value": Value,
    "discount": Discount,
    "choice": Choice,
    "truncation": Truncation,
    "mask": Mask,
    "composite": Composite,
    "memory": Memory,
}
