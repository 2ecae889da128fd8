"""What an agent says about where it came from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Card:
    """The env, transforms, settings and score that an agent came with. Print it.

    A trainer writes ``actor.card``, :func:`record_score` adds the score, and every file
    of the actor carries it. A score lasts only until the weights change.

    Attributes:
        env: The env beneath all transforms: that of training, or once there is a score,
            the one that was played, written as the call that makes it.
        transforms: Its transforms, likewise, starting from the env.
        folded: Transforms that an exported policy has inside it.
        algorithm: What it was last trained by.
        steps: How many steps that run had taken.
        settings: That run's seed, and each setting that is a number or a flag.
        score: Its mean return, when it takes its best actions.
        episodes: How many episodes that is the mean of.
        seed: The seed of those episodes.
        can_remake: Whether :func:`remake_env` was seen to give that score again.
    """

    env: str = ""
    transforms: list[str] = field(default_factory=list)
    folded: list[str] = field(default_factory=list)
    algorithm: str = ""
    steps: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    score: float | None = None
    episodes: int = 0
    seed: int = 0
    can_remake: bool = False

    def __str__(self) -> str:
        score = self.score is not None and (
            f"{self.score:.4g}, over {self.episodes:,} episodes with seed {self.seed}"
        )
        rows = {
            "Env": self.env,
            "Transforms": ", ".join(self.transforms),
            "Inside the file": ", ".join(self.folded),
            "Trained by": self.algorithm
            and f"{self.algorithm}, for {self.steps:,} steps",
            "Settings": ", ".join(f"{k}={x}" for k, x in self.settings.items()),
            "Score": score or "none is recorded for these weights",
        }
        return "\n".join(f"{name}: {text}" for name, text in rows.items() if text)
