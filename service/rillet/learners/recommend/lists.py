"""Queries in, replies out."""

import numpy as np

from rillet.events.texts import Texts
from rillet.learners.base import Json
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.catalogue import Catalogue, category_keys
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.query import Page, Query, SimilarQuery
from rillet.learners.recommend.ranking import rank
from rillet.learners.recommend.workspace import NO_CATEGORIES, Request, scratch


def _page(
    memory: Memory, catalogue: Catalogue, query: Page, recent: tuple[str, ...], similar: bool
) -> tuple[list[Json], bool]:
    """The page's items, and whether anything known of the user or the visit led to them."""
    if query.candidate == ():
        return [], False
    candidates = list(dict.fromkeys(query.candidate or ()))
    hashes = Texts.of([query.user or "", *recent, *query.exclude, *candidates]).hashes()
    first_excluded = 1 + len(recent)
    first_candidate = first_excluded + len(query.exclude)
    request = Request(
        hashes[1:first_excluded],
        hashes[first_excluded:first_candidate],
        hashes[first_candidate:],
        category_keys(query.category) if query.category else NO_CATEGORIES,
        query.include_seen,
        similar,
        query.offset,
        query.offset + query.n,
    )
    work = scratch.workspace
    count = rank(memory.model(), catalogue.listings(), hashes[:1], request, work)
    page = work.picks[query.offset : count]
    sources = work.search.sources[: work.search.tally["sources"][0]]
    reasons = work.reasons[: len(page)]

    rows = np.concatenate([sources["row"], page["ref"]])
    if candidates:
        # A candidate may be unknown to the model.
        given = dict(zip(request.candidates.tolist(), candidates, strict=True))
        names = memory.item_names.get(rows[: len(sources)]).strings()
        names += map(given.__getitem__, page["item"].tolist())
    else:
        names = memory.item_names.get(rows).strings()
    ranked = zip(names[len(sources) :], page["score"].tolist(), reasons.tolist(), strict=True)
    items = [
        {"item": name, "score": score, "because": [names[at] for at in because if at != NONE]}
        for name, score, because in ranked
    ]
    return items, len(sources) > 0


def recommendations(memory: Memory, catalogue: Catalogue, query: Query) -> Json:
    items, is_personal = _page(memory, catalogue, query, query.recent, similar=False)
    strategy = "personalized" if is_personal else "trending"
    return {"items": items, "strategy": strategy if memory.blends else "factorization"}


def similar_items(memory: Memory, catalogue: Catalogue, query: SimilarQuery) -> Json:
    items, is_known = _page(memory, catalogue, query, (query.item,), similar=True)
    items = [{"item": item["item"], "score": item["score"]} for item in items]
    return {"items": items, "strategy": "similar" if is_known else "popular"}
