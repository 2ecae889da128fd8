"""Language models, small or pretrained, and the arithmetic of learning from groups."""

from rlbook.language.groups import advantages, grpo_loss
from rlbook.language.pretrained import complete
from rlbook.language.small import Transformer, Vocabulary, generate, log_probs

__all__ = [
    "Transformer",
    "Vocabulary",
    "advantages",
    "complete",
    "generate",
    "grpo_loss",
    "log_probs",
]
