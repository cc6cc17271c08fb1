"""Queries in, replies out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from rillet.events.texts import Texts
from rillet.kernels import U64
from rillet.learners.base import Json
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.blend import NEXT_VISIT
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.filters import Filtered
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.query import Page
from rillet.learners.recommend.ranking import make_list
from rillet.learners.recommend.workspace import Request, scratch

RESEND = (
    "these items were stored when the catalogue kept only hashes of their fields; send them again"
)


class Ranked(NamedTuple):
    items: list[Json]
    is_personal: bool
    """Whether anything known of the user or the visit led to them."""
    is_new_visit: bool


class _FixedTypes:
    """Calls a kernel whose arguments always have the same types.

    Numba would work them out for each call, which for a model's many arrays takes 20 µs.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            self._compiled = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._compiled(*arguments)


_make_list = _FixedTypes(make_list)


def _read(texts: Blobs, rows: Iterable[int]) -> dict[int, str]:
    """For a few rows, this is several times as fast as `Blobs.get`."""
    data, firsts, lengths = texts.data.data, texts.firsts.data, texts.lengths.data
    return {row: str(data[firsts[row] : firsts[row] + lengths[row]], "utf-8") for row in rows}


class Lister:
    """Makes lists to one query, for one user after another."""

    def __init__(
        self,
        memory: Memory,
        catalogue: Catalogue,
        filtered: Filtered,
        query: Page,
        users: Sequence[str],
        recent: Sequence[str],
        similar: bool,
    ) -> None:
        self._memory, self._catalogue, self._filtered = memory, catalogue, filtered
        self._query, self._lacking = query, set[int]()
        candidates = [*dict.fromkeys(query.candidate or ())]
        self._hashes = hashes = Texts.of([*users, *recent, *query.exclude, *candidates]).hashes()
        first_excluded = len(users) + len(recent)
        first_candidate = first_excluded + len(query.exclude)
        self._request = Request(
            hashes[len(users) : first_excluded],
            hashes[first_excluded:first_candidate],
            hashes[first_candidate:],
            filtered.selection,
            query.include_seen,
            similar,
            query.offset,
            query.offset + query.n,
            query.max_per_category or 0,
        )
        # A candidate may be unknown to the model.
        self._names = dict(zip(self._request.candidates.tolist(), candidates, strict=True))

    def ranked(self, user: int, time: int) -> Ranked:
        """`user` is a position among those given."""
        memory, query, work = self._memory, self._query, scratch.workspace
        if query.candidate == ():
            return Ranked([], False, False)
        listings, user_hash = self._catalogue.listings(), self._hashes[user : user + 1]
        count, sources, case = _make_list(
            memory.model(), listings, user_hash, time, self._request, work
        )
        page = work.picks[query.offset : count]
        picks, reasons = page.tolist(), work.reasons[: len(page)].tolist()
        names = _read(memory.item_names, {row for _, _, row in picks}.union(*reasons) - {NONE})
        items = [
            {
                "item": self._names[item] if row == NONE else names[row],
                "score": score,
                "because": [names[source] for source in because if source != NONE],
            }
            for (score, item, row), because in zip(picks, reasons, strict=True)
        ]
        if query.fields:
            self._add_fields(items, np.ascontiguousarray(page["item"]))
        return Ranked(items, sources > 0, case == NEXT_VISIT)

    def _add_fields(self, items: list[Json], hashes: U64) -> None:
        catalogue, fields = self._catalogue, self._query.fields
        rows = catalogue.ids.find(hashes)
        listed = iter(catalogue.describe(rows[rows != NONE]))
        for item, row in zip(items, rows.tolist(), strict=True):
            described = {} if row == NONE else next(listed)
            item |= {spelled: described.get(name) for spelled, name in fields}
            if described and catalogue.lacks(row, described, [name for _, name in fields]):
                self._lacking.add(row)

    def notes(self) -> Json:
        """What the catalogue could not do for these lists."""
        _, unknown, hashed, count = self._filtered
        notes: Json = {"unknown_fields": [*unknown]} if unknown else {}
        if count or self._lacking:
            asked = (name for _, name in self._query.fields if self._lacking)
            fields = sorted({*hashed, *asked})
            count = max(count, len(self._lacking))
            notes["resend"] = {"items": count, "fields": fields, "detail": RESEND}
        return notes
