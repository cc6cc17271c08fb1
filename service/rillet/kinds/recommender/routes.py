"""Lists of items, the catalogue, and forgetting or merging users."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from rillet.api.call import Call
from rillet.api.guard import Role
from rillet.api.hot import HotRoute, rows_route
from rillet.api.params import from_query, validated
from rillet.api.replies import Reply, json_reply
from rillet.api.routes.common import MODEL, Writer, json_body, run
from rillet.engine import commands
from rillet.engine.model import Model
from rillet.events.texts import hash_text
from rillet.kinds.recommender.items import UpsertItems, recommender_of
from rillet.learners.base import Json
from rillet.learners.recommend.query import Id, Query, SimilarQuery

LONG_LIST = 200
"""Lists that reach deeper than this are made in a thread."""
_LISTED = {"items": [{"item": "sku-7", "score": 0.82}], "strategy": "personalized"}


def _list_route(
    name: str, summary: str, kind: type[Query | SimilarQuery], example: Json
) -> HotRoute:
    async def list_items(call: Call, model_name: str) -> Reply:
        given = validated(kind, await call.body.json()) if is_post else from_query(kind, call.query)

        def listed(model: Model) -> Json:
            recommender = recommender_of(model)
            if isinstance(given, Query):
                return recommender.recommend(given)
            return recommender.similar(given)

        depth = given.offset + given.n + len(given.candidate or ()) + len(given.exclude)
        return json_reply(*await call.engine.query(model_name, listed, depth > LONG_LIST))

    is_post = name.startswith("post_")
    return HotRoute(name, summary, list_items, Role.READ, kind, (example, _LISTED))


_FOR_USER, _FOR_ITEM = (Query, {"user": "u1", "n": 10}), (SimilarQuery, {"item": "sku-3", "n": 10})
_AS_GET = "The same as GET, for lists too long for a URL."
HOT_ROUTES = {
    ("POST", "items"): rows_route(
        UpsertItems.name,
        "upsert_items",
        "Add to or change a recommender's catalogue. Fields left out keep their values.",
        ({"item": "sku-7", "categories": ["tea"], "price": 4}, {"upserted": 1, "items": 90}),
    ),
    ("GET", "recommendations"): _list_route(
        "get_recommendations",
        "List the items that a user or a visit is most likely to want.",
        *_FOR_USER,
    ),
    ("POST", "recommendations"): _list_route("post_recommendations", _AS_GET, *_FOR_USER),
    ("GET", "similar"): _list_route(
        "get_similar", "List the items that go with an item.", *_FOR_ITEM
    ),
    ("POST", "similar"): _list_route("post_similar", _AS_GET, *_FOR_ITEM),
}
router = APIRouter(tags=["forgetting"])


class Merge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: Id = Field(alias="from")


@router.post(
    f"{MODEL}/users/{{user:id}}/merge",
    openapi_extra=json_body({"from": "cookie-id"}, Merge.model_json_schema()),
)
async def merge_users(name: str, user: str, call: Writer) -> Response:
    """Move a visitor's history to an account."""
    source = validated(Merge, await call.body.json()).source
    hashes = [hash_text(user), hash_text(source)]
    await run(call, name, commands.erase, method="merge_users", hashes=hashes)
    return json_reply({"user": user, "from": source}).response()


@router.delete(f"{MODEL}/users/{{user:id}}", status_code=204)
async def forget_user(name: str, user: str, call: Writer) -> None:
    await run(call, name, commands.erase, method="forget_user", hashes=[hash_text(user)])
