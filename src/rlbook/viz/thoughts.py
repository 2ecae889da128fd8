"""What a live figure shows of an agent's mind: its action, its odds and its value."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from tensordict import TensorDict
from torch import Tensor, nn

from rlbook.actors import Critic, QCritic
from rlbook.export import forms


class Thoughts(nn.Module):
    """The outputs that a page's policy has, and an exported file has not."""

    def __init__(self, critic: Critic | QCritic | None) -> None:
        super().__init__()
        self.critic = critic

    def forward(self, actor: Any, data: TensorDict, action: Any) -> dict[str, Tensor]:
        found = {}
        if isinstance(actor.action_space, Discrete):
            head = actor.distribution(data.copy())["action"]
            found["scores"] = head.values if actor.head == "q" else head.probs
            if actor.head == "q":
                found["value"] = head.values.gather(-1, action[:, None])[:, 0]
        if isinstance(self.critic, QCritic):
            found["value"] = self.critic(actor.critic_inputs(data), action).mean(0)
        elif self.critic is not None:
            found["value"] = self.critic(data)
        return found


def think(
    simulator: bytes, layout: dict[str, Any], policy: Any, states: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Show an opened policy each state of a recording, and return its thoughts."""
    (description, act), env = policy, forms.start_onnx(simulator)
    names = [output.name for output in env.get_outputs()]
    idle, blank = forms.zeros(layout, 1), forms.zeros(description["inputs"], 1)
    carried, thoughts = {"is_init": np.ones(1, bool)}, []
    for state in states:
        seen = dict(zip(names, env.run(names, idle | state), strict=True))
        given = seen | carried
        chosen = act({name: given.get(name, x) for name, x in blank.items()})
        carried = {name: chosen[x] for name, x in description["state"].items()}
        shown = (seen | chosen).items()
        thoughts.append(
            {
                name: np.nan_to_num(x).astype(float).round(4).ravel().tolist()
                for name, x in shown
                if name.startswith(("action", "scores", "value"))
            }
        )
    return thoughts
