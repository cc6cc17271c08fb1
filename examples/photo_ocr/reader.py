"""The three stages together: training, reading and finding the weakest."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
from PIL import Image

from rillet import Client
from rillet.client.ceiling import CeilingAnalysis, Example, ceiling_analysis

from .detection import Detection
from .page import Line, Page
from .recognition import Recognition
from .segmentation import Segmentation

PICTURES_PER_REQUEST = 10


def edit_distance(first: str, second: str) -> int:
    """The fewest insertions, deletions and replacements that turn one into the other."""
    costs = list(range(len(second) + 1))
    for row, ours in enumerate(first, 1):
        above, costs = costs, [row]
        for column, theirs in enumerate(second):
            replacing = above[column] + (ours != theirs)
            costs.append(min(replacing, above[column + 1] + 1, costs[column] + 1))
    return costs[-1]


def characters_right(found: Page, truth: Page) -> float:
    return max(0, 1 - edit_distance(found.text, truth.text) / len(truth.text))


def _example(truth: Page) -> Example:
    truths = {
        Detection.name: replace(truth, lines=tuple(Line(line.box) for line in truth.lines)),
        Segmentation.name: replace(truth, lines=tuple(replace(n, text="") for n in truth.lines)),
        Recognition.name: truth,
    }
    return Example(Page(truth.picture), truths)


class Reader:
    def __init__(self, client: Client) -> None:
        self.stages = Detection(client), Segmentation(client), Recognition(client)

    def train(self, truths: Iterable[Page]) -> None:
        stream, random = iter(truths), np.random.default_rng(0)
        while batch := list(islice(stream, PICTURES_PER_REQUEST)):
            for stage in self.stages:
                stage.learn(batch, random)

    def read(self, picture: Image.Image) -> Page:
        page = Page(picture.convert("L"))
        for stage in self.stages:
            page = stage(page)
        return page

    def ceilings(self, truths: Iterable[Page]) -> CeilingAnalysis:
        stages = {stage.name: stage for stage in self.stages}
        return ceiling_analysis(stages, map(_example, truths), characters_right)
