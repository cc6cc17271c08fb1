"""Ceiling analysis: how much a chain of stages would gain if each stage were perfect."""

import math
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

from rillet.errors import Invalid

AS_IT_IS = "as it is"
_BAR_CHARACTERS = 30
_ROW_PX, _BAR_PX, _CHARACTER_PX, _MARGIN_PX = 28, 360, 8, 12
_KEPT_COLOUR, _GAIN_COLOUR, _LOSS_COLOUR = "#b8c4cf", "#1673b1", "#c9483b"


class Example(NamedTuple):
    input: Any
    truths: Mapping[str, Any]
    """Each stage's true output, by the stage's name."""


class Ceiling(NamedTuple):
    stage: str
    score: float
    """The mean score with this stage and all before it replaced by the truth."""
    gain: float
    """How much better that is than with only the stages before it replaced."""


@dataclass(frozen=True)
class CeilingAnalysis:
    score: float
    """The mean score of the chain as it is."""
    stages: tuple[Ceiling, ...]
    examples: int

    @property
    def bottleneck(self) -> str:
        """The stage with the most to gain."""
        return max(self.stages, key=lambda ceiling: ceiling.gain).stage

    def table(self) -> str:
        """As text, with a bar for each gain."""
        largest = max(ceiling.gain for ceiling in self.stages)
        rows = [
            ("stage made perfect", "score", "gain", ""),
            (AS_IT_IS, f"{self.score:.4g}", "", ""),
        ]
        for stage, score, gain in self.stages:
            bar = "#" * round(_BAR_CHARACTERS * gain / largest) if gain > 0 else ""
            rows.append((stage, f"{score:.4g}", f"{gain:+.4g}", bar))
        names, scores, gains, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            f"{stage:<{names}}  {score:>{scores}}  {gain:>{gains}}  {bar}".rstrip()
            for stage, score, gain, bar in rows
        )

    def svg(self) -> str:
        """A self-contained chart: each row's score, with its change from the row above marked."""
        rows = [Ceiling(AS_IT_IS, self.score, 0.0), *self.stages]
        scores = [0.0, *(row.score for row in rows)]
        labels = [f"{self.score:.4g}", *(f"{c.score:.4g} ({c.gain:+.4g})" for c in self.stages)]
        low, span = min(scores), (max(scores) - min(scores)) or 1
        left = 2 * _MARGIN_PX + _CHARACTER_PX * max(len(row.stage) for row in rows)
        labels_x = left + _BAR_PX + _MARGIN_PX
        width = labels_x + _CHARACTER_PX * max(map(len, labels)) + _MARGIN_PX
        height = 2 * _MARGIN_PX + _ROW_PX * len(rows)

        def bar(start: float, end: float, colour: str) -> str:
            x, length = (min(start, end) - low) / span, abs(end - start) / span
            return (
                f'<line x1="{left + _BAR_PX * x:.1f}" x2="{left + _BAR_PX * (x + length):.1f}"'
                f' stroke="{colour}" stroke-width="{_ROW_PX - _MARGIN_PX}"/>'
            )

        shapes, before = [], self.score
        for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
            shapes.append(
                f'<g transform="translate(0 {_MARGIN_PX + _ROW_PX * (index + 0.5):g})">'
                f'<text x="{_MARGIN_PX}" dy="0.35em">{escape(row.stage)}</text>'
                + bar(0, row.score, _KEPT_COLOUR)
                + bar(before, row.score, _GAIN_COLOUR if row.gain >= 0 else _LOSS_COLOUR)
                + f'<text x="{labels_x}" dy="0.35em">{label}</text></g>'
            )
            before = row.score
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            ' font-family="monospace" font-size="13" role="img"><title>Ceiling analysis</title>'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
        )

    def __str__(self) -> str:
        return self.table()

    def _repr_svg_(self) -> str:
        return self.svg()


def ceiling_analysis(
    stages: Mapping[str, Callable[[Any], Any]],
    sample: Iterable[tuple[Any, Mapping[str, Any]]],
    score: Callable[[Any, Any], float],
    *,
    higher_is_better: bool = True,
) -> CeilingAnalysis:
    """Replaces the stages with the truth one after another, and scores the chain each time.

    Each stage is called with the output of the one before it, and the first with an example's
    input. `score(output, truth)` judges the last stage's output; scores are averaged.
    """
    names = list(stages)
    if not names:
        raise Invalid("a ceiling analysis needs at least one stage")
    # Entry i is for the chain with its first i stages replaced.
    totals, count = [0.0] * (len(names) + 1), 0
    for count, (given, truths) in enumerate(sample, 1):
        if missing := [name for name in names if name not in truths]:
            raise Invalid(f"example {count} has no true output for {missing[0]!r}", row=count)
        for replaced, start in enumerate([given, *(truths[name] for name in names)]):
            # A stage may change its argument, which must not spoil the truth for later runs.
            output = deepcopy(start)
            for name in names[replaced:]:
                output = stages[name](output)
            totals[replaced] += float(score(output, truths[names[-1]]))
        if not all(map(math.isfinite, totals)):
            raise Invalid(f"a score of example {count} is not a finite number", row=count)
    if not count:
        raise Invalid("a ceiling analysis needs at least one example")
    means = [total / count for total in totals]
    ceilings = (
        Ceiling(name, after, after - before if higher_is_better else before - after)
        for name, (before, after) in zip(names, pairwise(means), strict=True)
    )
    return CeilingAnalysis(means[0], tuple(ceilings), count)
