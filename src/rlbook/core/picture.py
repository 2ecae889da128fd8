"""Small drawings that notebooks show without matplotlib."""

import base64
import html
from dataclasses import dataclass, field

# Okabe and Ito's colour-blind-safe palette, which every picture and plot shares.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GREY = "#CC79A7", "#56B4E9", "#666666"


@dataclass(frozen=True)
class Picture:
    """An SVG drawing that shows itself when it ends a notebook cell."""

    svg: str = field(repr=False)
    alt: str
    least_width: float = 0  # In pixels. Where it has less room, it scrolls.

    def _repr_html_(self) -> str:
        image = image_tag("svg+xml", self.svg.encode(), self.alt)
        if not self.least_width:
            return image
        image = f'<div style="min-width:{self.least_width:.0f}px">{image}</div>'
        return f'<div class="rlbook-picture" style="overflow-x:auto">{image}</div>'


class Html(str):
    """Markup that shows itself when it ends a notebook cell."""

    def _repr_html_(self) -> str:
        return str(self)


def data_url(kind: str, contents: bytes) -> str:
    """Return an address that holds its own contents."""
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"


def image_tag(kind: str, contents: bytes, alt: str) -> str:
    """Return HTML that holds an image. As an image, an SVG can run no script."""
    source = data_url(f"image/{kind}", contents)
    return f'<img src="{source}" alt="{html.escape(alt)}">'


def svg(width: float, height: float, shapes: list[str]) -> str:
    """Return a drawing on white, which also reads on a dark page."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
    )


def label(x: float, y: float, text: object, size: int = 12, ink: str = "black") -> str:
    """Return text that is centred on a point."""
    place = f'x="{x}" y="{y + 0.35 * size}" font-size="{size}" fill="{ink}"'
    return f"<text {place}>{html.escape(str(text))}</text>"
