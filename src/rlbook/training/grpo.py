"""Group relative policy optimisation, for a pretrained language model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbook.core.checks import check_choice
from rlbook.core.digest import digest
from rlbook.core.optim import late_decay
from rlbook.language.groups import METHODS, advantages, grpo_loss
from rlbook.language.pretrained import (
    Completions,
    Prompt,
    Weights,
    encode,
    end_tokens,
    score,
    without_dropout,
    write,
)
from rlbook.runs.settings import Count, Fraction, NonNegative, auto
from rlbook.training.trainer import Trainer


class GRPO(Trainer):
    """Teach a language model to write what a verifier pays for (Shao et al., 2024).

    A round writes a group of completions for each of some prompts, scores them, and
    then makes several updates. Only weights that require a gradient are trained and
    saved, so a model with LoRA has small checkpoints. If those weights have fewer than
    32 bits, the model is made float32, since an update would be rounded away.

    Its curves are ``reward``; ``length``, in tokens; ``entropy``, for each token;
    ``clipped``, the share of tokens whose ratio left the clip's range; ``no_signal``,
    the share of groups whose rewards were all equal; and ``kl``, if ``beta`` is not 0.

    Args:
        model: A causal model from ``transformers``, or one wrapped by ``peft``. It is
            trained in place, on its own device, and with no dropout.
        tokenizer: The model's own.
        prompts: As for :func:`~rlbook.language.complete`. A dict can hold whatever else
            the verifier needs, such as the right answer. Each is asked once before any
            is asked again.
        verify: ``verify(completion, prompt)`` gets a text and its item of ``prompts``,
            and returns a number. A completion that reached ``limit`` is scored too.
        total_steps: How many completions to write.

    Keyword Args:
        limit: The most tokens in a completion.
        group: Completions of each prompt.
        questions: Prompts in each round.
        minibatch_questions: Prompts in each update, which decides the memory needed.
        epochs: Passes over each round's completions.
        method: ``"GRPO"``, or ``"RLOO"``, which divides neither by a group's standard
            deviation nor by a completion's length.
        learning_rate: Adam's. It falls to 0 over the second half of the run. By default
            it is 2e-4 if under a tenth of the weights are trained, and else 1e-5.
        clip: How far an update may move a token's probability, as a share of it.
        clip_high: The same upwards, if it is to differ.
        beta: The price of the KL divergence from the model as it was given. At 0, a
            group with no signal is left out of the updates.
        max_grad_norm: Longer gradients are scaled down to this.

    Attributes:
        latest: The last round's ``(prompt, completion, reward)`` triples. Read them.
    """

    model: nn.Module
    tokenizer: Any
    prompts: Sequence[Prompt]
    verify: Callable[[str, Any], float]
    total_steps: int
    _: KW_ONLY
    limit: Count = 64
    group: Count = 8
    questions: Count = 8
    minibatch_questions: Count = 2
    epochs: Count = 1
    method: str = "GRPO"
    learning_rate: NonNegative = auto(lambda x: 2e-4 if _is_adapter(x.model) else 1e-5)
    clip: Fraction = 0.2
    clip_high: NonNegative | None = None
    beta: NonNegative = 0.0
    max_grad_norm: NonNegative = 1.0

    algorithm = "GRPO"
    fixed_settings = ("group",)

    def check(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.group < 2:
            raise ValueError("group must be 2 or more: completions are compared.")
        if self.distributed or self.compile:
            raise ValueError("GRPO takes neither distributed=True nor compile=True.")
        self._rows = encode(self.model, self.tokenizer, self.prompts, self.limit)
        self.prompts = list(self.prompts)
        if not self.prompts:
            raise ValueError("prompts is empty.")
        if not _trained(self.model):
            raise ValueError(
                "The model has no weight to train. Load a saved adapter with "
                "is_trainable=True."
            )

    def setup(self) -> None:
        if any(x.element_size() < 4 for x in _trained(self.model).values()):
            self.model.float()
        self.weights = _trained(self.model)
        self.optimizer = torch.optim.Adam(self.weights.values(), self.learning_rate)
        self.reference: dict[str, Tensor] = {}
        self.asked = 0
        self.latest: list[tuple[Prompt, str, float]] = []
        # A checkpoint only recognises the frozen weights, by the first few of each.
        frozen = [x for x in self.model.parameters() if not x.requires_grad]
        self.run.inputs["base model"] = digest([x.flatten()[:4] for x in frozen])
        self.run.left_out |= {"model", "latest"}

    def round(self) -> tuple[int, dict[str, Any]]:
        self.scale_rates(late_decay(self.share_done), self.optimizer)
        if self.beta and not self.reference:
            self.reference = {k: x.detach().clone() for k, x in self.weights.items()}
        chosen = self._next_prompts()
        prompts = [self._rows[index] for index in chosen]
        ends = end_tokens(self.model, self.tokenizer)
        with without_dropout(self.model):
            written = write(self.model, prompts, self.group, self.limit, ends)
            rewards = self._rewards(chosen, written.texts(self.tokenizer))
            advantage = advantages(rewards, self.method)
            measures = self.learn(prompts, written, advantage)
        return rewards.numel(), measures | {
            "reward": rewards.mean(),
            "length": written.mask.sum(2).float().mean(),
            "entropy": written.entropy[written.mask].mean(),
            "no_signal": (advantage == 0).all(1).float().mean(),
        }

    def learn(
        self, prompts: list[list[int]], written: Completions, advantage: Tensor
    ) -> dict[str, Any]:
        """Make a round's updates, and return what they measured."""
        has_signal = advantage.any(1).tolist()
        useful = [i for i, signal in enumerate(has_signal) if signal or self.beta]
        size = self.minibatch_questions
        minibatches = [useful[i : i + size] for i in range(0, len(useful), size)]
        old, mask = written.log_probs, written.mask

        def log_probs(rows: list[int], weights: Weights | None = None) -> Tensor:
            asked = [prompts[row] for row in rows]
            return score(self.model, asked, written.tokens[rows], mask[rows], weights)

        reference, measures = old.clone(), {}
        if self.beta:
            with torch.no_grad():
                for rows in minibatches:
                    reference[rows] = log_probs(rows, self.reference)
            measures["kl"] = (old - reference).sum(2).mean()

        ratios = [old.new_zeros(0)]
        for rows in minibatches * self.epochs:
            now = log_probs(rows)
            loss = self.loss(
                now, old[rows], reference[rows], advantage[rows], mask[rows]
            )
            self.descend(loss, self.optimizer, self.max_grad_norm)
            ratios.append((now.detach() - old[rows])[mask[rows]].exp())
        ratio = torch.cat(ratios)
        high = self.clip if self.clip_high is None else self.clip_high
        is_clipped = (ratio < 1 - self.clip) | (ratio > 1 + high)
        return measures | {"clipped": is_clipped.float().mean()}

    def loss(
        self,
        now: Tensor,
        old: Tensor,
        reference: Tensor,
        advantage: Tensor,
        mask: Tensor,
    ) -> Tensor:
        """Return a minibatch's loss. Override this to try another.

        ``advantage`` is ``[prompts, group]``, and the rest ``[prompts, group, limit]``.
        """
        clips: Any = {"clip": self.clip, "clip_high": self.clip_high}
        by_length = self.method == "GRPO"
        return grpo_loss(
            now, old, reference, advantage, mask, self.beta, by_length, **clips
        )

    def _next_prompts(self) -> list[int]:
        """Go on through the prompts, in an order that is shuffled for each pass."""
        count, first = len(self.prompts), self.asked
        self.asked += self.questions
        passes = range(first // count, (self.asked - 1) // count + 1)
        generators = [np.random.default_rng([self.run.seed % 2**64, n]) for n in passes]
        order = np.concatenate([rng.permutation(count) for rng in generators])
        return order[first % count :][: self.questions].tolist()

    def _rewards(self, chosen: list[int], texts: list[list[str]]) -> Tensor:
        self.latest = []
        for index, group in zip(chosen, texts, strict=True):
            for text in group:
                reward: Any = self.verify(text, self.prompts[index])
                if isinstance(reward, Tensor | np.generic):
                    reward = reward.tolist()
                if not (isinstance(reward, Real) and math.isfinite(reward)):
                    raise ValueError(
                        f"verify must return a finite number. For prompt {index} and "
                        f"the completion {text!r}, it gave {reward!r}."
                    )
                self.latest.append((self.prompts[index], text, float(reward)))
        rewards = [reward for _, _, reward in self.latest]
        return torch.tensor(rewards, device=self.device).view(-1, self.group)


def _trained(model: nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in model.named_parameters() if x.requires_grad}


def _is_adapter(model: nn.Module) -> bool:
    trained = sum(x.numel() for x in _trained(model).values())
    return 10 * trained < sum(x.numel() for x in model.parameters())
