"""Keep pages light: leave out scripts that they do not use, and shrink their charts."""

from pathlib import Path
from typing import Any

from PIL import Image
from sphinx.application import Sphinx


def drop_thebe(app: Sphinx, name: str, _: str, context: dict, *__: Any) -> None:
    """Leave out Jupyter Book's scripts for live kernels, which raise an error."""
    scripts = context["script_files"]
    scripts[:] = [x for x in scripts if "thebe" not in f"{x.filename} {x.attributes}"]


def drop_icon_script(app: Sphinx, error: Exception | None) -> None:
    """Empty the theme's largest script. Its icons are in a font that it also loads."""
    if error is None:
        Path(app.outdir, "_static/scripts/fontawesome.js").write_text("")


def shrink_charts(app: Sphinx, error: Exception | None) -> None:
    """Give each opaque picture a palette of 256 colours, for a third of the bytes."""
    for path in Path(app.outdir).glob("_images/*.png"):
        with Image.open(path) as image:
            if image.mode == "P":  # An earlier build has done it.
                continue
            colours = image.convert("RGBA")
        if colours.getchannel("A").getextrema() == (255, 255):
            chart = colours.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            chart.save(path, optimize=True)
