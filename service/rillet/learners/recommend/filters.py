"""Turns a list's filters and boosts into a factor for each item of the catalogue."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import Bools
from rillet.learners.recommend.attributes import CATEGORIES, EVERYTHING, Selection
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.columns import Column, meeting, needs_numbers, read_column
from rillet.learners.recommend.conditions import Boost, Condition
from rillet.learners.recommend.query import Page

MAX_COLUMNS = 32
MAX_SELECTIONS, MAX_SELECTED_BYTES = 1024, 32 << 20
"""Of the selections that are kept for the next list."""
QUICK_ROWS, QUICK_COMPARISONS = 1000, 4_000_000
"""What can be read, and compared, in about 2 ms."""
LARGEST_FACTOR = 1e30


class Rules(NamedTuple):
    required: tuple[Condition, ...]
    excluded: tuple[Condition, ...]
    boosts: tuple[Boost, ...]

    @staticmethod
    def of(page: Page) -> "Rules":
        wanted = (Condition(CATEGORIES, page.category),) if page.category else ()
        unwanted = (Condition(CATEGORIES, page.exclude_category),) if page.exclude_category else ()
        return Rules(page.where + wanted, unwanted, page.boost)

    def conditions(self) -> list[Condition]:
        return [*self.required, *self.excluded, *(c for b in self.boosts for c in b.where)]


class Filtered(NamedTuple):
    selection: Selection
    unknown_fields: tuple[str, ...] = ()
    """That no item has."""
    hashed_fields: tuple[str, ...] = ()
    hashed_items: int = 0
    """Whose values for those fields are too coarse for the conditions."""

    def size(self) -> int:
        return sum(part.nbytes for part in self.selection if isinstance(part, np.ndarray))


UNFILTERED = Filtered(EVERYTHING)


class Filters:
    """All that it holds is a cache, from which the least recently used go first."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._columns: dict[str, tuple[int, Column]] = {}
        self._filtered: dict[Rules, Filtered] = {}
        self._changes, self._bytes = catalogue.changes, 0

    def is_slow(self, rules: Rules) -> bool:
        catalogue = self._catalogue
        if not any(rules) or (self._changes == catalogue.changes and rules in self._filtered):
            return False
        conditions, rows = rules.conditions(), 0
        for field in {condition.field for condition in conditions}:
            held = self._columns.get(field)
            rows += catalogue.changes - held[0] if held else catalogue.size
        values = sum(4 + len(each.texts) + 2 * len(each.numbers) for each in conditions)
        return rows > QUICK_ROWS or values * catalogue.size > QUICK_COMPARISONS

    def _column(self, field: str) -> Column:
        catalogue = self._catalogue
        if field not in self._columns:
            column = read_column(catalogue, field, catalogue.rows())
        else:
            changes, column = self._columns.pop(field)
            if changes != catalogue.changes:
                changed = catalogue.changed_since(changes)
                kept = column.take(~np.isin(column.rows, changed))
                column = Column.concat([kept, read_column(catalogue, field, changed)])
        self._columns[field] = catalogue.changes, column
        if len(self._columns) > MAX_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column

    def _apply(self, rules: Rules) -> Filtered:
        size = self._catalogue.ids.used
        unknown, coarse, is_coarse = {}, {}, np.zeros(size, np.bool_)

        def all_met(conditions: tuple[Condition, ...]) -> Bools:
            met = np.ones(size, np.bool_)
            for condition in conditions:
                column = self._column(condition.field)
                met &= meeting(column, condition, size)
                if not len(column.rows):
                    unknown[condition.field] = True
                elif needs_numbers(condition) and column.hashed.any():
                    coarse[condition.field] = is_coarse[column.rows[column.hashed]] = True
            return met

        allowed = all_met(rules.required)
        if rules.excluded:
            allowed &= ~all_met(rules.excluded)
        selection = EVERYTHING._replace(allowed=allowed)
        if rules.required:
            selection = selection._replace(listed_only=True, rows=np.flatnonzero(allowed))
        if rules.boosts:
            factors = allowed.astype(np.float32)
            for where, factor in rules.boosts:
                np.multiply(factors, factor, out=factors, where=all_met(where))
                np.minimum(factors, LARGEST_FACTOR, out=factors)
            largest, boosted = float(factors.max(initial=1)), np.flatnonzero(factors > 1)
            selection = selection._replace(factors=factors, largest=largest, boosted=boosted)
        return Filtered(selection, (*unknown,), (*coarse,), int(np.count_nonzero(is_coarse)))

    def apply(self, rules: Rules) -> Filtered:
        if not any(rules):
            return UNFILTERED
        if self._changes != self._catalogue.changes:
            self._changes, self._filtered, self._bytes = self._catalogue.changes, {}, 0
        if (filtered := self._filtered.pop(rules, None)) is None:
            filtered = self._apply(rules)
            self._bytes += filtered.size()
            while self._filtered and (
                len(self._filtered) >= MAX_SELECTIONS or self._bytes > MAX_SELECTED_BYTES
            ):
                self._bytes -= self._filtered.pop(next(iter(self._filtered))).size()
        self._filtered[rules] = filtered
        return filtered
