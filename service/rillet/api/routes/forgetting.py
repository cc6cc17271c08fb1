"""Removing one user, key or remembered event from a model."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from rillet.api.params import validated
from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Writer, json_body, run
from rillet.engine import commands
from rillet.events.texts import hash_text
from rillet.learners.recommend.query import Id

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
    source = validated(Merge, await call.inbox.json()).source
    hashes = [hash_text(user), hash_text(source)]
    await run(call, name, commands.erase, method="merge_users", hashes=hashes)
    return json_reply({"user": user, "from": source}).response()


@router.delete(f"{MODEL}/users/{{user:id}}", status_code=204)
async def forget_user(name: str, user: str, call: Writer) -> None:
    await run(call, name, commands.erase, method="forget_user", hashes=[hash_text(user)])


@router.delete(f"{MODEL}/keys/{{key:id}}", status_code=204)
async def forget_key(name: str, key: str, call: Writer) -> None:
    """Forget one key's baseline in an anomaly model."""
    await run(call, name, commands.erase, method="forget_key", hashes=[hash_text(key)])


@router.delete(f"{MODEL}/pending/{{event_id:id}}", status_code=204)
async def drop_pending(name: str, event_id: str, call: Writer) -> None:
    """Drop a remembered event, so that it is never learned."""
    await run(call, name, commands.drop_pending, event=hash_text(event_id))
