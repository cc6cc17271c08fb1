"""One line of text at a standard height, as the later stages see it."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from .features import cut_out, ink_of
from .page import Box

TEXT_HEIGHT, MARGIN = 26, 3
HEIGHT = TEXT_HEIGHT + 2 * MARGIN
BOX_ERROR = 0.025


class Strip:
    def __init__(self, picture: Image.Image, box: Box) -> None:
        margin = MARGIN * box.height / TEXT_HEIGHT
        area = box.padded(margin, margin)
        width = round(area.width * HEIGHT / area.height)
        self._left, self._scale = area.left, width / area.width
        text_area = slice(MARGIN, HEIGHT - MARGIN), slice(None)
        self.ink = ink_of(cut_out(picture, area, (width, HEIGHT)), text_area, TEXT_HEIGHT // 2)

    def from_picture(self, x) -> np.ndarray:
        return (np.asarray(x) - self._left) * self._scale

    def to_picture(self, columns) -> np.ndarray:
        return np.asarray(columns) / self._scale + self._left


def training_strip(picture: Image.Image, box: Box, random: Generator) -> Strip:
    """From a box that is a little off, as a detected one will be."""
    return Strip(picture, Box(*(box + random.normal(0, BOX_ERROR * box.height, len(box)))))
