"""What the stages hand to each other: a picture, and what is known so far about its lines."""

from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

Span = tuple[float, float]
"""A character's left and right edge, in the picture's pixels."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def padded(self, across: float, down: float) -> "Box":
        return Box(self.left - across, self.top - down, self.right + across, self.bottom + down)

    def holds(self, x, y):
        return (self.left <= x) & (x <= self.right) & (self.top <= y) & (y <= self.bottom)


@dataclass(frozen=True)
class Line:
    box: Box
    """Tight around the ink."""
    spans: tuple[Span, ...] = ()
    """One for each character other than a space."""
    text: str = ""


@dataclass(frozen=True)
class Page:
    picture: Image.Image
    """In shades of grey."""
    lines: tuple[Line, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines if line.text)
