"""Models as files: exports, backups and the results of backfills."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Admin
from rillet.api.routes.models import show_model
from rillet.engine import transfer
from rillet.state.stateful import State

router = APIRouter(tags=["files"])
FILE_TYPE = "application/octet-stream"
_FILE = {"content": {FILE_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
_FILE_BODY = {"requestBody": {"required": True} | _FILE}


class _Download(StreamingResponse):
    """Lets go of what it holds however the reply ends."""

    def __init__(
        self, pieces: AsyncIterator[bytes], held: AsyncExitStack, stale: bool = False
    ) -> None:
        super().__init__(
            pieces, headers={"Rillet-Stale": "true"} if stale else {}, media_type=FILE_TYPE
        )
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._held:
            await super().__call__(scope, receive, send)


@router.get(f"{MODEL}/export", response_class=Response, responses={200: _FILE})
async def export_model(name: str, call: Admin) -> Response:
    """The live model and its catalogue as one safetensors file."""
    held, (frozen, stale) = AsyncExitStack(), await transfer.export(call.engine, name)
    return _Download(transfer.pieces_of(held.enter_context(frozen)), held, stale)


@router.put(
    f"{MODEL}/import",
    status_code=201,
    responses={200: {"description": "The file replaced the live model."}},
    openapi_extra=_FILE_BODY,
)
async def import_model(name: str, call: Admin) -> Response:
    """Create a model from an exported file, or replace one of the same kind and fields."""
    state = await call.body.only_state(call.engine.context.limits.max_import_bytes)
    created = await transfer.import_(call.engine, name, state, call.idempotency_key)
    info, _ = await call.engine.describe(name)
    return json_reply(info, status=201 if created else 200).response()


@router.post(f"{MODEL}/merge", openapi_extra=_FILE_BODY)
async def merge_history(name: str, call: Admin) -> Response:
    """Add what `rillet backfill` has learned to the live model, between one event and the next."""
    state = await call.body.only_state(call.engine.context.limits.max_import_bytes)
    await transfer.merge(call.engine, name, state, call.idempotency_key)
    return await show_model(name, call)


@router.get(f"{MODEL}/backup", response_class=Response, responses={200: _FILE})
async def back_up_model(name: str, call: Admin) -> Response:
    """The whole model at one moment, with its challengers, snapshots and remembered events."""
    held = AsyncExitStack()
    pieces = await call.engine.using(
        name, lambda handle: held.enter_async_context(transfer.backup(handle)), False
    )
    return _Download(pieces, held)


@router.put(
    f"{MODEL}/backup",
    status_code=201,
    responses={200: {"description": "The backup took the model's place."}},
    openapi_extra=_FILE_BODY,
)
async def restore_backup(name: str, call: Admin, replace: bool = False) -> Response:
    """Create a model from its backup, all or nothing. Without `replace`, a name in use gets 409."""
    limits = call.engine.context.limits

    async def next_state() -> State:
        # Each is in Redis, or is the model, by the time that the next is read.
        call.body.charge.release()
        return await call.body.state(max(limits.max_import_bytes, limits.max_loaded_bytes))

    info, created = await transfer.restore(
        call.engine, name, next_state, call.body.end, replace, call.idempotency_key
    )
    return json_reply({"name": name} | info, status=201 if created else 200).response()
