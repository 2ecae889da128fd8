"""Run the GRPO chapter's trainer, unchanged, on a pretrained language model."""

import random
from itertools import permutations

import torch
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

from book.projects.chapter import definitions
from rlbook.language import generate

NAME = "distilbert/distilgpt2"
chapter = definitions("36-grpo", ["advantages", "grpo_loss", "GroupRL"])


class Logits(nn.Module):
    """A module from tokens to logits. Only the last two positions are needed."""

    def __init__(self, pad):
        super().__init__()
        self.inner, self.pad = AutoModelForCausalLM.from_pretrained(NAME).eval(), pad

    def forward(self, tokens):
        is_real = (tokens != self.pad).cumsum(1) > 0  # Padding is only on the left.
        places = (is_real.cumsum(1) - 1).clamp(min=0)
        options = {"attention_mask": is_real.long(), "position_ids": places}
        return self.inner(tokens, logits_to_keep=2, **options).logits


torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model, dice = Logits(tokenizer.pad_token_id), random.Random(0)
pairs = dice.sample(list(permutations(range(1, 10), 2)), 72)
examples = ["2 or 7: 7. 5 or 3: 5.", "Larger: 2 or 7: 7. 5 or 3: 5."]
texts = [f"{dice.choice(examples)} {a} or {b}:" for a, b in pairs]
prompts = tokenizer(texts, padding=True, return_tensors="pt").input_ids
training, held_out, (END,) = prompts[:56], prompts[56:], tokenizer.encode(".")

short = min(texts, key=len)  # Its padding must change nothing.
alone = model(tokenizer(short, return_tensors="pt").input_ids)
torch.testing.assert_close(
    model(prompts[[texts.index(short)]]), alone, atol=1e-3, rtol=0
)


def verify(prompts, completions):
    """Pay 1 for the larger number, and then a full stop."""
    larger = [max(x[-7], x[-2]) for x in tokenizer.batch_decode(prompts)]
    pairs = zip(larger, tokenizer.batch_decode(completions), strict=True)
    return torch.tensor([float(said == f" {n}.") for n, said in pairs])


def report(when):
    asked = held_out.repeat_interleave(8, dim=0)
    said, _ = generate(model, asked, 2, END)
    offered = (
        ((said[:, :1] == asked[:, -4:]).any(1) & (said[:, 1] == END)).float().mean()
    )
    print(f"{when}: right {verify(asked, said).mean():.0%}, well formed {offered:.0%}")
    print("   ", tokenizer.batch_decode(torch.cat([asked, said], dim=1)[::32]))


report("Before")
settings = {"limit": 2, "questions": 3, "learning_rate": 3e-5, "seed": 0}
run = chapter["GroupRL"](model, training, verify, END, 960, **settings).train()
for name in ("reward", "kl", "no_signal"):
    print(name, torch.tensor(run.curves[name]).view(4, -1).mean(1).round(decimals=2))
report(f"After {run.curves['seconds'][-1]:.0f} s")
