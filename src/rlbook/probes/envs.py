"""The probes, each of which relies on what those before it have tested."""

from collections.abc import Iterator
from typing import Any

import torch
from gymnasium.spaces import Box, Dict, Discrete
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import one_hot

from rlbook.core.spaces import Nested
from rlbook.probes.base import (
    CARDS,
    GAMMA,
    PASS_MARK,
    Finding,
    Probe,
    aim,
    near,
    values,
)


def _compare(
    found: tuple[float, float], wanted: tuple[float, float], fault: str
) -> Finding:
    seen = "values {:z.2f} and {:z.2f}, for {:g} and {:g}".format(*found, *wanted)
    return Finding(seen, None if near(found, *wanted) else fault)


def _mark(what: str, scores: Tensor, fault: str) -> Finding:
    score = scores.float().mean().item()
    return Finding(f"{what} {score:.2f} of 1", None if score >= PASS_MARK else fault)


class Value(Probe):
    """One step, which shows a coin and pays -1 or 1 by it, whatever the action."""

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return 2 * state["coin"] - 1, state["step"] == 0

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        if "value" in data:
            found = tails, heads = values(data, data["observation"][:, 0] == 1)
            if near(found, heads, tails):
                fault = (
                    "The critic says the same everywhere. Its loss may broadcast "
                    "[N, 1] against [N], or the optimiser may lack its weights."
                )
            elif 2.8 < heads - tails < 6:
                fault = "The target bootstraps although the episode has terminated."
            else:
                fault = (
                    "The critic cannot learn one reward. Check the sign of its loss, "
                    "the learning rate and the budget, and that it is in reward units."
                )
            yield _compare(found, (-1, 1), fault)


class Discount(Probe):
    """Two steps, of which the second pays 1. The observation says which it is."""

    def observe(self, state: Nested) -> Tensor:
        return state["step"].clamp(max=1)[:, None]

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return state["step"], state["step"] == 1

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        if "value" in data:
            found = first, _ = values(data, ~data["is_init"])
            fault = (
                "Later rewards count too much. The target may leave out gamma."
                if first > GAMMA
                else "Later rewards count too little. The target may apply gamma "
                "twice, or sum in the wrong direction or along the wrong axis."
            )
            yield _compare(found, (GAMMA, 1), fault)


class Choice(Probe):
    """One step, which shows a card and pays 1 for saying whether it is odd."""

    observation_space = Box(0, 1, (CARDS,))

    def observe(self, state: Nested) -> Tensor:
        return one_hot(state["card"].long(), CARDS).float()

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return aim(action, state["coin"]), state["step"] == 0

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        reward = data["next", "reward"]
        fault = (
            "The policy prefers the worse action. Check the sign of the actor's loss."
            if reward.mean() < 0.2
            else "The policy does not follow the reward. Check that its loss has a "
            "gradient, and pairs each action with that action's own advantage."
        )
        yield _mark("score", reward, fault)


class Truncation(Probe):
    """A coin that is paid, 0 or 1, for ever. We stop watching after two steps."""

    max_steps = 2

    def pay(self, state: Nested, action: Nested) -> tuple[Tensor, Tensor]:
        return state["coin"], state["step"] < 0

    def judge(self, data: TensorDict) -> Iterator[Finding]:
        if "value" in data:
            found = tails, heads = values(data, data["observation"][:, 0] == 1)
            if tails > 0.25:
                fault = (
                    "Value leaks from one episode into another. Bootstrap from "
                    "next.observation, not from the next column, and stop sums at done."
                )
            elif heads < 2.5:
                fault = (
                    "A time limit is taken for the end of the task. Bootstrap unless "
                    "terminated, not unless done."
                )
            else:
                fault = "Values that last for ever come out too high. Check gamma."
            yield _compare(found, (0, 1 / (1 - GAMMA)), fault)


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
            start, _ = values(data, ~data["is_init"])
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
        return {part: aim(action[part], answer) for part, answer in answers.items()}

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
        return is_last * aim(action, state["coin"]), is_last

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
