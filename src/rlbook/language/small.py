"""A small language model, and the two things that reinforcement learning asks of one.

A model here is any module from tokens, ``[rows, length]``, to the logits of the next
token at each place, ``[rows, length, tokens]``. If it also takes a ``cache``, as
:class:`Transformer` does, then :func:`generate` has it read each token only once.
"""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlbook.core.checks import as_count
from rlbook.core.device import Device, get_device

PAD = 0
HEADS = 4

Cache = dict[
    Any, Any
]  # How many places have been read, and each layer's notes of them.


class Vocabulary:
    """Numbers some words from 1. Token 0 is padding.

    Example:
        >>> words = Vocabulary(["yes", "no", "."])
        >>> tokens = words.encode(["no no .", "yes ."])
        >>> tokens.tolist(), words.decode(tokens)
        ([[2, 2, 3], [0, 1, 3]], ['no no .', 'yes .'])
    """

    def __init__(self, words: Iterable[object], *, device: Device = None) -> None:
        self.words, self.device = ["", *map(str, words)], get_device(device)
        self._tokens = {word: token for token, word in enumerate(self.words)}
        if (
            len(self._tokens) < len(self)
            or " ".join(self.words).split() != self.words[1:]
        ):
            raise ValueError("Each word must be listed once, and have no space in it.")

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, word: object) -> int:
        if str(word) not in self._tokens:
            raise ValueError(f"The vocabulary has no word {word!r}.")
        return self._tokens[str(word)]

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Return a row for each text, split at spaces, and padded on the left."""
        if isinstance(texts, str):
            raise TypeError("encode takes a list of texts, as in encode([text]).")
        rows = [[self[word] for word in text.split()] for text in texts]
        length = max(map(len, rows), default=0)
        padded = [[PAD] * (length - len(row)) + row for row in rows]
        return torch.tensor(padded, dtype=torch.long, device=self.device)

    def decode(self, tokens: Tensor) -> list[str]:
        """Return each row as a text, without its padding."""
        return [" ".join(self.words[x] for x in row if x) for row in tokens.tolist()]


class Transformer(nn.Module):
    """A causal transformer: what it says at a place depends on no later token.

    Padding, token 0, changes nothing at the other places.

    Args:
        tokens: The size of the vocabulary, with padding.
        length: The most tokens in a text.
        width: The numbers at each place, a multiple of its 4 attention heads.
        depth: How many layers.

    Attributes:
        head: The last layer. Replace it to predict a value or a reward.
    """

    def __init__(
        self, tokens: int, length: int, *, width: int = 48, depth: int = 2
    ) -> None:
        super().__init__()
        if as_count("width", width) % HEADS:
            raise ValueError(f"width must be a multiple of {HEADS}; got {width}.")
        self.words = nn.Embedding(as_count("tokens", tokens), width)
        self.places = nn.Embedding(as_count("length", length), width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, tokens)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """Return the logits of the token that follows each place.

        Give one ``cache``, at first an empty dict, with the same texts as they grow.
        Only their new places are then computed, and returned.
        """
        if (length := tokens.shape[1]) > (most := self.places.num_embeddings):
            raise ValueError(f"This model reads {most} tokens at most; got {length}.")
        known = cache.get("length", 0) if cache else 0
        is_real, every = tokens != PAD, torch.arange(length, device=tokens.device)
        new = every[known:, None]
        may_read = (is_real[:, None, None] & (every < new)) | (every == new)
        place = is_real.cumsum(1) - is_real.long()
        x = self.words(tokens[:, known:]) + self.places(place[:, known:])
        for layer in self.layers:
            x = layer(x, may_read, cache)
        if cache is not None:
            cache["length"] = length
        return self.head(self.norm(x))


class Layer(nn.Module):
    """Each place reads from others by attention, and then computes on its own."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        up, down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.dense = nn.Sequential(nn.LayerNorm(width), up, nn.ReLU(), down)

    def forward(
        self, x: Tensor, may_read: Tensor, cache: Cache | None = None
    ) -> Tensor:
        parts = self.ask(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts  # Each is [rows, heads, new places, size].
        if cache is not None:
            key, value = self._remember(parts[1:], may_read.shape[-1], cache)
        read = F.scaled_dot_product_attention(query, key, value, may_read)
        x = x + self.merge(read.transpose(1, 2).flatten(2))
        return x + self.dense(x)

    def _remember(self, new: Tensor, length: int, cache: Cache) -> Tensor:
        """Return the keys and values of all places, given those of the last few."""
        held = cache.get(self, new[..., :0, :])
        if held.shape[-2] < length:  # Room for as many again, so that copies are rare.
            held = cache[self] = F.pad(held, (0, 0, 0, 2 * length - held.shape[-2]))
        held[..., length - new.shape[-2] : length, :] = new
        return held[..., :length, :]


@torch.no_grad()
def generate(
    model: nn.Module, prompts: Tensor, limit: int, end: int, *, greedy: bool = False
) -> tuple[Tensor, Tensor]:
    """Write ``limit`` tokens after each prompt. Return them, and which of them count.

    Those that count run up to the first ``end``, and include it. The rest repeat it.
    Prompts of different lengths must be padded on the left. The model is not called
    again once every row has ended.
    """
    limit, start = as_count("limit", limit), prompts.shape[1]
    tokens = F.pad(prompts, (0, limit), value=end)
    counts = torch.zeros_like(tokens[:, start:], dtype=torch.bool)
    is_over = torch.zeros_like(counts[:, 0])
    has_cache = (
        "cache" in inspect.signature(getattr(model, "forward", model)).parameters
    )
    options: Any = {"cache": {}} if has_cache else {}
    for step in range(limit):
        probs = model(tokens[:, : start + step], **options)[:, -1].softmax(-1)
        drawn = probs.argmax(1) if greedy else torch.multinomial(probs, 1)[:, 0]
        tokens[:, start + step] = drawn.masked_fill(is_over, end)
        counts[:, step] = ~is_over
        is_over = is_over | (drawn == end)
        if is_over.all():
            break
    return tokens[:, start:], counts


def log_probs(model: nn.Module, prompts: Tensor, completions: Tensor) -> Tensor:
    """Return the log-probability of each token of the completions, in one pass."""
    tokens = torch.cat([prompts, completions[:, :-1]], dim=1)
    logits = model(tokens)[:, -completions.shape[1] :]
    return logits.log_softmax(-1).gather(-1, completions[..., None])[..., 0]
