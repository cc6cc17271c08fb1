"""The routes that list items: for a user, for many users, or like an item."""

from functools import partial

from rillet.api.call import Call
from rillet.api.guard import Role
from rillet.api.hot import HotRoute, HotRoutes
from rillet.api.params import ChallengerParams, cached_params, from_query, validated
from rillet.api.replies import Reply, encode, json_reply, listing_reply
from rillet.engine.model import Model
from rillet.kinds.recommender.items import catalogue_of, recommender_of
from rillet.learners.base import Json
from rillet.learners.recommend.query import BulkQuery, Query, SimilarQuery

LONG_LIST = 200
"""Lists that reach deeper than this are made in a thread."""
PLACES_A_TURN = 2000
"""Of lists for many users. Other requests to the model are served between turns."""
_LISTED = {"items": [{"item": "sku-7", "score": 0.82}], "strategy": "personalized"}


def _depth(query: Query | SimilarQuery) -> int:
    named = len(query.candidate or ()) + len(query.exclude)
    pages = query.offset // query.n if query.max_per_category else 0
    return query.offset + query.n + named + pages * LONG_LIST // 2


def _one_list(query: Query | SimilarQuery, in_thread: bool, model: Model) -> Json | None:
    """None if it must be made in a thread after all."""
    recommender = recommender_of(model, query.challenger)
    if not in_thread and recommender.is_slow_to_filter(query):
        return None
    time = catalogue_of(model).time_of_list(recommender, query.timestamp)
    if isinstance(query, Query):
        return recommender.recommend(query, time)
    return recommender.similar(query, time)


def _some_lists(query: Query, users: tuple[str, ...], model: Model) -> tuple[list[bytes], Json]:
    recommender = recommender_of(model, query.challenger)
    time = catalogue_of(model).time_of_list(recommender, query.timestamp)
    notes = recommender.recommend_to(users, query, time)
    return [*map(encode, notes.pop("lists"))], notes


async def _many_lists(call: Call, name: str, query: Query, users: tuple[str, ...]) -> Reply:
    lists: list[bytes] = []
    notes: Json = {}
    step, is_stale = max(PLACES_A_TURN // (_depth(query) + len(query.recent)), 1), False
    for start in range(0, max(len(users), 1), step):
        at = partial(_some_lists, query, users[start : start + step])
        (some, noted), stale = await call.engine.query(name, at, slow=True)
        call.body.charge.add(sum(map(len, some)))
        lists += some
        notes, is_stale = notes | noted, is_stale or stale
    return listing_reply(notes, {"lists": lists}, is_stale)


def _route(name: str, summary: str, kind: type[Query | SimilarQuery], example: Json) -> HotRoute:
    async def list_items(call: Call, model: str) -> Reply:
        if is_post:
            asked = cached_params(ChallengerParams, call.query).model_dump(exclude_none=True)
            query = validated(kind, await call.body.json() | asked)
        else:
            query = from_query(kind, call.query)
        if isinstance(query, BulkQuery) and query.users is not None:
            return await _many_lists(call, model, query, query.users)
        for in_thread in _depth(query) > LONG_LIST, True:
            at = partial(_one_list, query, in_thread)
            listed, stale = await call.engine.query(model, at, in_thread)
            if listed is not None:
                break
        return json_reply(listed, stale)

    is_post = name.startswith("post_")
    return HotRoute(name, summary, list_items, Role.READ, kind, (example, _LISTED))


_FOR_USER, _FOR_ITEM = {"user": "u1", "n": 10}, {"item": "sku-3", "n": 10}
LIST_ROUTES: HotRoutes = {
    ("GET", "recommendations"): _route(
        "get_recommendations",
        "List the items that a user or a visit is most likely to want.",
        Query,
        _FOR_USER,
    ),
    ("POST", "recommendations"): _route(
        "post_recommendations",
        "The same as GET. With `users`, the reply holds `lists`, one for each.",
        BulkQuery,
        _FOR_USER,
    ),
    ("GET", "similar"): _route(
        "get_similar", "List the items that go with an item.", SimilarQuery, _FOR_ITEM
    ),
    ("POST", "similar"): _route(
        "post_similar", "The same as GET, for lists too long for a URL.", SimilarQuery, _FOR_ITEM
    ),
}
