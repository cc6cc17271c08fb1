"""Stage 2: slides a window along a line, and asks if its middle falls between two characters."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import ndimage
from scipy.signal import find_peaks

from .features import INKED, gradient_histograms, normalised
from .page import Line, Page
from .stage import Examples, Stage
from .strip import HEIGHT, Strip, training_strip

REACH = 10
"""Columns that a window sees on each side of its middle."""
CLOSE_REACH = 2
CELL = 8, 3
DIRECTIONS = 8
BANDS = 8
LEAST_GAP = 1.6
"""Characters that touch are still taught as having this many columns between them."""
LEAST_PEAK = 0.1
EXAMPLES_PER_LINE = 60


def _features(ink: np.ndarray, columns: np.ndarray) -> np.ndarray:
    padded = np.pad(ink, [(0, 0), (REACH, REACH)])
    windows = sliding_window_view(padded, 2 * REACH + 1, axis=1).transpose(1, 0, 2)[columns]
    close = windows[:, :, REACH - CLOSE_REACH : REACH + CLOSE_REACH + 1]
    bands = close.reshape(len(columns), BANDS, HEIGHT // BANDS, -1).max(2).reshape(len(columns), -1)
    edges = normalised(gradient_histograms(windows, CELL, DIRECTIONS))
    return np.hstack([edges, bands, windows.max(1), np.sqrt(windows.mean(1))])


def _gaps(spans: np.ndarray, width: int) -> np.ndarray:
    lefts, rights = spans.T.copy()
    joins = (rights[:-1] + lefts[1:]) / 2
    rights[:-1] = np.minimum(rights[:-1], joins - LEAST_GAP / 2)
    lefts[1:] = np.maximum(lefts[1:], joins + LEAST_GAP / 2)
    middles = np.arange(width)[:, None] + 0.5
    return ~((lefts <= middles) & (middles <= rights)).any(1)


class Segmentation(Stage):
    name = "segmentation"

    def examples(self, truth: Page, random: Generator) -> Examples:
        features, labels = [], []
        for line in truth.lines:
            strip = training_strip(truth.picture, line.box, random)
            gaps = _gaps(strip.from_picture(line.spans), strip.ink.shape[1])
            columns = random.permutation(len(gaps))[:EXAMPLES_PER_LINE]
            features.append(_features(strip.ink, columns))
            labels.append(gaps[columns])
        return np.concatenate(features), np.concatenate(labels)

    def _split(self, page: Page, line: Line) -> Line:
        strip = Strip(page.picture, line.box)
        gap_chances = self.chances(_features(strip.ink, np.arange(strip.ink.shape[1])))
        is_gap = gap_chances > 0.5
        # Between characters that nearly touch, the chance peaks without getting that high.
        is_gap[find_peaks(gap_chances, prominence=LEAST_PEAK)[0]] = True
        runs, _ = ndimage.label(~is_gap)
        spans = [
            (run.start, run.stop)
            for (run,) in ndimage.find_objects(runs)
            if run.stop - run.start > 1 and strip.ink[:, run].max() > INKED
        ]
        return replace(line, spans=tuple(map(tuple, strip.to_picture(spans).tolist())))

    def __call__(self, page: Page) -> Page:
        return replace(page, lines=tuple(self._split(page, line) for line in page.lines))
