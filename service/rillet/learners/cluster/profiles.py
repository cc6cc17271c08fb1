"""Describes clusters in the user's terms: their centres, and what sets each apart."""

import calendar
from typing import NamedTuple

import numpy as np

from rillet.events.schema import derived_field, source_field
from rillet.kernels import F64, I64
from rillet.learners.base import Json
from rillet.learners.cluster.ward import squared_distances
from rillet.learners.common.scaling import sums_by
from rillet.learners.common.vectors import Vectorizer

MOST_DISTINCTIVE, MOST_CATEGORIES = 5, 5
LEAST_GAP = 0.05
"""Of the largest squared gap in any one field, for another field to be named."""


class Groups(NamedTuple):
    """A row for each cluster, and a last one for all events; a column for each slot."""

    means: F64
    """In the user's units, which for a category is its share."""
    points: F64
    """As distances are measured."""


def _title(name: str, text: str) -> tuple[str, str]:
    is_weekday = name == derived_field(source_field(name), "weekday")
    return name.lower(), calendar.day_name[int(text)].lower() if is_weekday else text


class Profiles:
    def __init__(
        self, groups: Groups, slots: Vectorizer, fields: list[str], texts: dict[int, str]
    ) -> None:
        self._means, self._points = groups
        width = self._means.shape[1]
        self._numbers, self._number_names = slots.number_fields(fields, width)
        self._columns = slots.by_slot.columns[:width]
        self._titles: dict[int, tuple[str, str | None]] = {
            slot: _title(fields[self._columns[slot]], text)
            for slot, text in texts.items()
            if slot < width
        }
        self._categories = np.array(sorted(self._titles), np.int64)
        # A date-time's waves say nothing that its hour and weekday do not say better.
        numbers = zip(self._numbers.tolist(), self._number_names, strict=True)
        self._titles |= {slot: (name, None) for slot, name in numbers if name == source_field(name)}
        self._named = np.array(sorted(self._titles), np.int64)
        distances = squared_distances(self._points[:-1])
        np.fill_diagonal(distances, np.inf)
        self._neighbours = distances.argmin(axis=1)

    def of(self, cluster: int) -> Json:
        means = self._means[cluster]
        categories: dict[str, Json] = {}
        for slot in self._categories[np.argsort(-means[self._categories], kind="stable")].tolist():
            field, text = self._titles[slot]
            shares = categories.setdefault(field, {})
            if means[slot] and len(shares) < MOST_CATEGORIES:
                shares[str(text)] = means.item(slot)
        return {
            "centre": dict(zip(self._number_names, means[self._numbers].tolist(), strict=True)),
            "categories": dict(sorted(categories.items())),
            "distinctive": [self._fact(cluster, slot) for slot in self._distinctive(cluster)],
        }

    def _distinctive(self, cluster: int) -> list[int]:
        """Against all events, and always the field that tells it from its nearest cluster."""
        slots = self._apart(cluster, -1)
        for slot in self._apart(cluster, self._neighbours[cluster])[:1]:
            if self._columns[slot] not in self._columns[slots]:
                slots = [*slots[: MOST_DISTINCTIVE - 1], slot]
        return slots

    def _apart(self, cluster: int, other: int) -> list[int]:
        """For each of the fields that differ most, the slot that shows it best."""
        named, columns = self._named, self._columns[self._named]
        gaps = self._points[cluster] - self._points[other]
        # Every slot counts towards its field's gap, with a name or without.
        by_column: F64 = sums_by(self._columns, gaps**2)
        # What a cluster has says more than what it lacks.
        telling = np.where(gaps[named] > 0, 2, -1) * gaps[named]
        order: I64 = np.lexsort((-telling, columns, -by_column[columns]))
        order = order[np.diff(columns[order], prepend=-1) != 0][:MOST_DISTINCTIVE]
        least = LEAST_GAP * by_column[columns].max(initial=0)
        slots: list[int] = named[order[by_column[columns[order]] > least]].tolist()
        return slots

    def _fact(self, cluster: int, slot: int) -> Json:
        field, text = self._titles[slot]
        own, overall = self._means.item(cluster, slot), self._means.item(-1, slot)
        if text is None:
            return {"field": field, "mean": own, "overall": overall}
        return {"field": field, "value": text, "share": own, "overall": overall}
