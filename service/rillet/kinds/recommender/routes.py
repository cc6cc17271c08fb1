"""Reading and changing the catalogue, and reading, forgetting or merging users."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from rillet.api.hot import rows_route
from rillet.api.params import validated
from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Reader, Writer, answer, json_body, run
from rillet.engine import commands
from rillet.engine.model import Model
from rillet.errors import NotFound
from rillet.events.bounds import shown
from rillet.events.texts import hash_text
from rillet.kernels import I64
from rillet.kinds.recommender.items import FORGET_ITEM, UpsertItems, catalogue_of, recommender_of
from rillet.kinds.recommender.lists import LIST_ROUTES
from rillet.learners.base import Json
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.query import MAX_PAGE, Id

HOT_ROUTES = LIST_ROUTES | {
    ("POST", "items"): rows_route(
        UpsertItems.name,
        "upsert_items",
        "Add to or change a recommender's catalogue. Fields left out keep their values.",
        ({"item": "sku-7", "categories": ["tea"], "price": 4}, {"upserted": 1, "items": 90}),
    ),
}
router = APIRouter(tags=["items and users"])


def _described(catalogue: Catalogue, rows: I64) -> list[Json]:
    pairs = zip(rows.tolist(), catalogue.describe(rows), strict=True)
    return [item | {"resend": True} if catalogue.lacks(row, item) else item for row, item in pairs]


@router.get(f"{MODEL}/items")
async def list_items(
    name: str,
    call: Reader,
    offset: Annotated[int, Query(ge=0, lt=2**53, description="How many to skip.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
) -> Response:
    """A page of the catalogue. `next` is the offset of the following page, if there is one."""

    def page(model: Model) -> Json:
        catalogue = catalogue_of(model)
        items, stop = _described(catalogue, catalogue.rows()[offset:][:limit]), offset + limit
        total = catalogue.size
        return {"items": items, "total": total, "next": stop if stop < total else None}

    return await answer(call, name, page, slow=True)


@router.get(f"{MODEL}/items/{{item:id}}")
async def get_item(name: str, item: str, call: Reader) -> Response:
    def described(model: Model) -> Json:
        catalogue = catalogue_of(model)
        rows = catalogue.ids.find(np.array([hash_text(item)], np.uint64))
        if rows[0] == NONE:
            raise NotFound(f"the catalogue has no item {shown(item)}")
        return _described(catalogue, rows)[0]

    return await answer(call, name, described)


@router.delete(f"{MODEL}/items/{{item:id}}", status_code=204)
async def forget_item(name: str, item: str, call: Writer) -> None:
    """Remove an item from the catalogue, and forget what was learned of it."""
    await run(call, name, commands.erase, method=FORGET_ITEM, hashes=[hash_text(item)])


@router.get(f"{MODEL}/users/{{user:id}}")
async def get_user(name: str, user: str, call: Writer) -> Response:
    """All that is held on a user. This is personal data, so it needs a key that can write."""

    def described(model: Model) -> Json:
        held = recommender_of(model).describe_user(hash_text(user))
        if held is None:
            raise NotFound(f"the model holds nothing on the user {shown(user)}")
        return {"user": user} | held

    return await answer(call, name, described, slow=True)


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
