"""An episode as a GIF."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from rlbook.collect import Collector, Policy
from rlbook.core.checks import as_count
from rlbook.core.files import PathLike, atomic_write
from rlbook.core.picture import image_tag
from rlbook.core.random import draw_seed, seeded
from rlbook.envs import Env

CAPTION_HEIGHT = 22  # pixels


@dataclass(frozen=True)
class Animation:
    """A GIF that plays when it ends a notebook cell.

    Attributes:
        gif: The file's bytes.
        alt: What it shows, for a reader who cannot see it.
    """

    gif: bytes = field(repr=False)
    alt: str

    def save(self, path: PathLike) -> None:
        """Write the GIF to a file. A suffix other than ``.gif`` is refused."""
        if Path(path).suffix.lower() not in ("", ".gif"):
            raise ValueError(
                f"An animation is a GIF, so its file must end in .gif; got "
                f"{Path(path).name!r}. To make a video, convert the GIF with ffmpeg."
            )
        with atomic_write(path) as scratch:
            scratch.write_bytes(self.gif)

    def _repr_html_(self) -> str:
        return image_tag("gif", self.gif, self.alt)


def animate(
    env: Env,
    actor: Policy | None = None,
    *,
    steps: int = 200,
    fps: float = 25,
    greedy: bool = True,
    alt: str = "An agent plays one episode.",
) -> Animation:
    """Reset ``env``, and film one episode of its first row.

    Args:
        env: Where to play.
        actor: As for :func:`~rlbook.collect.rollout`.
        steps: Stop after this many, if the episode has not ended.
        fps: Steps shown each second. A GIF can show 50 at most.
        greedy: Whether an ``Actor`` takes its best action, or samples.
        alt: The picture's alternative text.
    """
    if not 0 < fps <= 50:
        raise ValueError(f"fps must be above 0 and at most 50; got {fps}.")
    frames = [
        _caption(env.render(), f"step {step}" + f"    return {earned:.4g}" * (step > 0))
        for step, earned in enumerate(episode(env, actor, steps, greedy))
    ]
    gif = io.BytesIO()
    pauses = [1000 / fps] * (len(frames) - 1) + [1000]  # Linger on the ending.
    first, *rest = frames
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
    return Animation(gif.getvalue(), alt)


def episode(
    env: Env, actor: Policy | None, steps: int, greedy: bool
) -> Iterator[float]:
    """Play the first row's episode. Yield its return so far at each of its states."""
    collector, steps = Collector(env, actor, greedy=greedy), as_count("steps", steps)
    data, earned = env.reset(), 0.0
    yield earned
    with torch.no_grad(), seeded(draw_seed(env.generator), env.device):
        for _ in range(steps):
            outcome = collector.step(data)["next"]
            yield (earned := earned + outcome["reward"][0].item())
            if outcome["done"][0]:
                break
            data = env.reset_done(outcome)


def _caption(picture: np.ndarray, text: str) -> Image.Image:
    height, width, _ = picture.shape
    frame = Image.new("RGB", (max(width, 200), height + CAPTION_HEIGHT), "white")
    frame.paste(Image.fromarray(picture), ((frame.width - width) // 2, 0))
    ImageDraw.Draw(frame).text((6, height + 3), text, fill="black", font_size=13)
    return frame.quantize(64, Image.Quantize.FASTOCTREE)
