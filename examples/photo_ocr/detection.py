"""Stage 1: slides a window over the picture at many scales, and asks if it is on a line of text."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from .features import INKED, cut_out, gradient_histograms, ink_of, normalised
from .page import Box, Line, Page
from .stage import Examples, Stage

TEXT_HEIGHT = 16
"""Of the text that a window looks for, once the picture is scaled."""
CELL = 4, 10
WINDOW_CELLS = 6, 4
"""Low enough to leave out the lines above and below."""
DIRECTIONS = 6
SCALE_STEP = 1.26
LEAST_EDGE = 3.0
"""Shades per pixel along a window's middle. Anything flatter is not worth asking about."""
EXAMPLES_PER_PICTURE = {True: 30, False: 120}
LEAST_CHANCE = 0.8
LEAST_VOTES = 3
"""The summed chances of the windows that make one line."""
WORKING_HEIGHT = 32
"""Of a line while its box is tightened."""


class Fit(NamedTuple):
    """How far a window may be from a line: in line heights, and in steps of scale."""

    past_ends: float
    off_middle: float
    scale_steps: float


ON_TEXT, NEAR_TEXT = Fit(-0.33, 0.15, 0.7), Fit(0.5, 0.28, 1.5)


class Windows(NamedTuple):
    histograms: np.ndarray
    x: np.ndarray
    y: np.ndarray
    text_height: np.ndarray

    def where(self, chosen: np.ndarray) -> "Windows":
        return Windows._make(values[chosen] for values in self)

    def fitting(self, box: Box, fit: Fit) -> np.ndarray:
        area = box.padded(fit.past_ends * box.height, (fit.off_middle - 0.5) * box.height)
        steps = np.abs(np.log(self.text_height / box.height)) / np.log(SCALE_STEP)
        return area.holds(self.x, self.y) & (steps < fit.scale_steps)


def _windows_at(picture: Image.Image, scale: float) -> Windows:
    size = round(picture.width / scale), round(picture.height / scale)
    shades = np.asarray(picture.resize(size, Image.BILINEAR), np.float32)
    # Padding lets a window be centred on text at the picture's edge.
    half_window = np.multiply(CELL, WINDOW_CELLS) // 2
    shades = np.pad(shades, half_window[:, None], "edge")
    cells = gradient_histograms(shades, CELL, DIRECTIONS, turn=np.pi)
    windows = sliding_window_view(cells, WINDOW_CELLS, axis=(0, 1))
    edges = sliding_window_view(cells.sum(-1), WINDOW_CELLS) / np.prod(CELL)
    middle = WINDOW_CELLS[0] // 2
    rows, columns = np.nonzero(edges[:, :, middle - 1 : middle + 1].mean((2, 3)) > LEAST_EDGE)
    x, y = columns * CELL[1] * scale, rows * CELL[0] * scale
    return Windows(windows[rows, columns], x, y, np.full(len(x), TEXT_HEIGHT * scale))


def _windows(picture: Image.Image) -> Windows:
    scales = [1.0]
    while scales[-1] * SCALE_STEP * TEXT_HEIGHT < min(picture.size):
        scales.append(scales[-1] * SCALE_STEP)
    levels = (_windows_at(picture, scale) for scale in scales)
    return Windows._make(map(np.concatenate, zip(*levels, strict=True)))


def _rough_boxes(hits: Windows, chances: np.ndarray, picture: Image.Image) -> list[Box]:
    """Joins windows of neighbouring scales whose middles touch. The surest line comes first."""
    x = hits.x.astype(int).clip(max=picture.width - 1)
    y = hits.y.astype(int).clip(max=picture.height - 1)
    levels = np.round(np.log(hits.text_height / TEXT_HEIGHT) / np.log(SCALE_STEP)).astype(int)
    painted = np.zeros((levels.max(initial=0) + 1, picture.height, picture.width), bool)
    for level, column, row, height in zip(levels, x, y, hits.text_height.astype(int), strict=True):
        rows = slice(max(row - height // 8, 0), row + height // 8 + 1)
        painted[level, rows, max(column - height, 0) : column + height] = True
    regions = ndimage.label(painted)[0][levels, y, x]
    votes = np.bincount(regions, chances)
    boxes = []
    for region in sorted(np.flatnonzero(votes >= LEAST_VOTES), key=lambda region: -votes[region]):
        group, weights = hits.where(regions == region), chances[regions == region]
        middle, height = np.average([group.y, group.text_height], axis=1, weights=weights)
        boxes.append(Box(group.x.min(), middle, group.x.max(), middle).padded(1, height / 2))
    return boxes


def _tightened(picture: Image.Image, rough: Box) -> Box | None:
    """The box around those blots of ink that cross the line's middle and lie wholly near it."""
    area = rough.padded(2 * rough.height, rough.height / 2)
    scale = rough.height / WORKING_HEIGHT
    shades = cut_out(picture, area, (round(area.width / scale), 2 * WORKING_HEIGHT))
    text_rows = slice(WORKING_HEIGHT // 2, 3 * WORKING_HEIGHT // 2)
    text_columns = slice(2 * WORKING_HEIGHT, -2 * WORKING_HEIGHT + 1)
    ink = ink_of(shades, (text_rows, text_columns), WORKING_HEIGHT // 2)
    blots, _ = ndimage.label(ink > INKED, np.ones((3, 3)))
    letters = [
        Box(columns.start, rows.start, columns.stop, rows.stop)
        for rows, columns in ndimage.find_objects(blots)
        if 0 < rows.start < WORKING_HEIGHT < rows.stop < len(ink)
        and rows.stop - rows.start > WORKING_HEIGHT / 3
    ]
    if len(letters) < 2:
        return None
    left, top, _, _ = np.min(letters, 0) * scale
    _, _, right, bottom = np.max(letters, 0) * scale
    return Box(area.left + left, area.top + top, area.left + right, area.top + bottom)


class Detection(Stage):
    name = "detection"

    def examples(self, truth: Page, random: Generator) -> Examples:
        windows = _windows(truth.picture)
        on_text, near_text = (
            np.any([windows.fitting(line.box, fit) for line in truth.lines], axis=0)
            for fit in (ON_TEXT, NEAR_TEXT)
        )
        # Windows that nearly fit teach neither answer.
        candidates = {True: np.flatnonzero(on_text), False: np.flatnonzero(~near_text)}
        chosen = np.concatenate(
            [random.permutation(candidates[y])[:most] for y, most in EXAMPLES_PER_PICTURE.items()]
        )
        return normalised(windows.histograms[chosen]), on_text[chosen]

    def __call__(self, page: Page) -> Page:
        windows = _windows(page.picture)
        chances = self.chances(normalised(windows.histograms))
        is_hit = chances > LEAST_CHANCE
        rough = _rough_boxes(windows.where(is_hit), chances[is_hit], page.picture)
        boxes: list[Box] = []
        for box in filter(None, (_tightened(page.picture, box) for box in rough)):
            if not any(surer.holds(*box.centre) or box.holds(*surer.centre) for surer in boxes):
                boxes.append(box)
        return Page(page.picture, tuple(map(Line, sorted(boxes, key=lambda box: box.top))))
