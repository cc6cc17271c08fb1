"""Stage 3: names each character."""

import string
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from PIL import Image

from .features import INKED, TINY, gradient_histograms, normalised
from .page import Line, Page
from .stage import Examples, Stage
from .strip import HEIGHT, Strip, training_strip

ALPHABET = string.digits + string.ascii_uppercase + string.ascii_lowercase
CLASSES = [str(ord(character)) for character in ALPHABET]
"""Code points, because the service takes labels that differ only in case for one class."""
DIGIT, UPPER, LOWER = (
    np.array([test(character) for character in ALPHABET])
    for test in (str.isdigit, str.isupper, str.islower)
)
WORD_STYLES = (DIGIT, DIGIT), (UPPER, UPPER), (UPPER, LOWER), (LOWER, LOWER)
"""What a word's first character is, and what the others are."""
OUT_OF_STYLE = 0.001
"""How much less likely a character is if it breaks its word's style."""
SIDE, BORDER = 20, 2
DIRECTIONS = 8
CELLS = (4, 4), (8, 8)
SPAN_ERROR = 0.5
SPACE = 0.19
"""By how many line heights a space is wider than the line's usual gap."""


def _glyph(ink: np.ndarray, left: float, right: float) -> tuple[np.ndarray, list[float]]:
    """The character stretched over a square, and the place and size that this hides."""
    start = int(np.clip(round(left), 0, ink.shape[1] - 1))
    piece = ink[:, start : max(round(right), start + 1)]
    rows = np.flatnonzero(piece.max(1) >= INKED * piece.max())
    piece = piece[rows[0] : rows[-1] + 1]
    height, width = piece.shape
    # A thin stroke, stretched all the way, would be a featureless block.
    piece = np.pad(piece, [(0, 0), (max(height // 2 - width, 0) // 2,) * 2])
    square = Image.fromarray(piece).resize((SIDE, SIDE), Image.BILINEAR)
    shape = [rows[0] / HEIGHT, rows[-1] / HEIGHT, height / HEIGHT, np.log(width / height)]
    return np.pad(square, BORDER), shape


def _features(strip: Strip, spans: np.ndarray) -> np.ndarray:
    squares, shapes = map(np.array, zip(*(_glyph(strip.ink, *span) for span in spans), strict=True))
    edges = [normalised(gradient_histograms(squares, cell, DIRECTIONS)) for cell in CELLS]
    return np.hstack([*edges, shapes, shapes - np.median(shapes, axis=0)])


def _word(probabilities: np.ndarray) -> str:
    """The likeliest style settles look-alikes, such as O and 0 or I and l."""
    readings = []
    for first, rest in WORD_STYLES:
        in_style = np.array([first, *[rest] * (len(probabilities) - 1)])
        readings.append(np.log(probabilities * np.where(in_style, 1, OUT_OF_STYLE) + TINY))
    best = max(readings, key=lambda reading: reading.max(1).sum())
    return "".join(ALPHABET[index] for index in best.argmax(1))


def _word_starts(line: Line) -> np.ndarray:
    lefts, rights = np.array(line.spans).T
    gaps = lefts[1:] - rights[:-1]
    usual = np.median(gaps) if len(gaps) else 0
    return np.flatnonzero(gaps > usual + SPACE * line.box.height) + 1


class Recognition(Stage):
    name = "recognition"

    def examples(self, truth: Page, random: Generator) -> Examples:
        features = []
        for line in truth.lines:
            strip = training_strip(truth.picture, line.box, random)
            features.append(
                _features(strip, random.normal(strip.from_picture(line.spans), SPAN_ERROR))
            )
        characters = "".join(truth.text.split())
        return np.concatenate(features), np.array([ord(character) for character in characters])

    def _read(self, page: Page, line: Line) -> Line:
        if not line.spans:
            return line
        strip = Strip(page.picture, line.box)
        features = _features(strip, strip.from_picture(line.spans))
        words = np.split(self.probabilities(features, CLASSES), _word_starts(line))
        return replace(line, text=" ".join(map(_word, words)))

    def __call__(self, page: Page) -> Page:
        return replace(page, lines=tuple(self._read(page, line) for line in page.lines))
