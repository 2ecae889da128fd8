"""A picture as a list of shapes, which GIFs and live pages both draw."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

Number = float | Tensor
Point = tuple[Number, Number]

OVERSAMPLE = 3


class Shape(NamedTuple):
    """A ``line`` of x, y, x, y and width, a ``disc`` of x, y and radius, or a mark."""

    kind: str
    colour: str
    numbers: list[Any]


class Canvas:
    """A white picture in an env's units, with 0 in the middle and y upwards."""

    def __init__(self, width: int, height: int, pixels_per_unit: float) -> None:
        self.size, self.pixels_per_unit = (width, height), pixels_per_unit
        self.shapes: list[Shape] = []

    def line(self, start: Point, end: Point, width: Number, colour: str) -> None:
        """Add a line with square ends. A short, wide one is a box."""
        self.shapes.append(Shape("line", _hex(colour), [*start, *end, width]))

    def disc(self, centre: Point, radius: Number, colour: str) -> None:
        """Add a filled circle."""
        self.shapes.append(Shape("disc", _hex(colour), [*centre, radius]))

    def force(self, start: Point) -> None:
        """Mark where a live figure draws the action as a straight arrow."""
        self.shapes.append(Shape("force", "", [*start]))

    def torque(self, centre: Point) -> None:
        """Mark where a live figure draws the action as an anticlockwise arc."""
        self.shapes.append(Shape("torque", "", [*centre]))

    def moving(self) -> list[Tensor]:
        """Return the numbers that are tensors, and so may depend on the state."""
        return [x for s in self.shapes for x in s.numbers if isinstance(x, Tensor)]

    def array(self) -> np.ndarray:
        """Return the picture as uint8, ``[height, width, 3]``."""
        width, height = (OVERSAMPLE * side for side in self.size)
        image = Image.new("RGB", (width, height), "white")
        pen, scale = ImageDraw.Draw(image), OVERSAMPLE * self.pixels_per_unit
        for kind, colour, numbers in self.shapes:
            *places, size = (scale * float(x) for x in numbers)
            pairs = zip(places[::2], places[1::2], strict=False)
            points = [(width / 2 + x, height / 2 - y) for x, y in pairs]
            if kind == "line":
                pen.line(points, fill=colour, width=round(size))
            elif kind == "disc":
                pen.circle(points[0], size, fill=colour)
        return np.array(image.reduce(OVERSAMPLE))


def _hex(colour: str | tuple[int, ...]) -> str:
    parts = ImageColor.getrgb(colour) if isinstance(colour, str) else colour
    return "#{:02x}{:02x}{:02x}".format(*parts)
