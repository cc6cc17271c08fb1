"""Turns pixels into features that change little with font, lighting and noise."""

import numpy as np
import pyarrow as pa
from PIL import Image
from scipy import ndimage

from .page import Box

TINY = 1e-6
INKED = 0.4
"""The value of `ink_of` from which a pixel is part of a character."""
PAPER_AND_INK_PERCENTILES = 25, 97


def gradient_histograms(
    images: np.ndarray, cell: tuple[int, int], directions: int, turn: float = 2 * np.pi
) -> np.ndarray:
    """Edge strength by cell and direction, as (..., rows, columns, directions).

    With a `turn` of pi, dark on light gives the same as light on dark.
    """
    *stack, height, width = images.shape
    rows, columns = height // cell[0], width // cell[1]
    down, across = np.gradient(images[..., : rows * cell[0], : columns * cell[1]], axis=(-2, -1))
    strength = np.sqrt(down * down + across * across)
    position = np.arctan2(down, across) * np.float32(directions / turn)
    below = np.floor(position)
    toward_next = position - below
    cells = np.arange(np.prod(stack, dtype=int) * rows * columns).reshape(*stack, rows, columns)
    first_bins = (cells * directions).repeat(cell[0], -2).repeat(cell[1], -1)
    # Each pixel is shared between the two nearest directions.
    sums = sum(
        np.bincount(
            (first_bins + direction % directions).ravel(),
            (strength * share).ravel(),
            cells.size * directions,
        )
        for direction, share in (
            (below.astype(np.int32), 1 - toward_next),
            (below.astype(np.int32) + 1, toward_next),
        )
    )
    return sums.reshape(*cells.shape, directions).astype(np.float32)


def normalised(histograms: np.ndarray) -> np.ndarray:
    """One row for each example. Contrast drops out, and the root evens out strong edges."""
    rows = histograms.reshape(len(histograms), np.prod(histograms.shape[1:]))
    return np.sqrt(rows / (rows.sum(1, keepdims=True) + TINY))


def cut_out(picture: Image.Image, box: Box, size: tuple[int, int]) -> np.ndarray:
    """The box at this width and height. Past the picture's edge, its last pixels repeat."""
    left, top = np.floor(box[:2]).astype(int)
    right, bottom = np.ceil(box[2:]).astype(int)
    rows = np.arange(top, bottom).clip(0, picture.height - 1)
    columns = np.arange(left, right).clip(0, picture.width - 1)
    whole_pixels = Image.fromarray(np.asarray(picture)[np.ix_(rows, columns)])
    within = box.left - left, box.top - top, box.right - left, box.bottom - top
    return np.asarray(whole_pixels.resize(size, Image.BICUBIC, within), np.float32)


def ink_of(shades: np.ndarray, text_area: tuple[slice, slice], stroke_limit: int) -> np.ndarray:
    """From 0 for paper to 1 for ink, whichever is darker and however they are lit."""
    rows, columns = text_area
    # The rows just above and below a line are mostly paper.
    paper = np.median(shades[[rows.start - 2, rows.stop + 1], columns])
    if shades[text_area].mean() < paper:
        shades = -shades
    background = ndimage.grey_opening(ndimage.uniform_filter(shades, 3), stroke_limit)
    ink = shades - background
    low, high = np.percentile(ink[text_area], PAPER_AND_INK_PERCENTILES)
    return ((ink - low) / (high - low + TINY)).clip(0, 1).astype(np.float32)


def events(features: np.ndarray, labels: np.ndarray | None = None) -> pa.Table:
    """A table with a vector in each row, which the client sends as Arrow."""
    values = pa.array(features.ravel(), pa.float32())
    columns = {"x": pa.FixedSizeListArray.from_arrays(values, features.shape[1])}
    return pa.table(columns if labels is None else columns | {"y": labels})
