"""Creating, describing, changing, moving and deleting models."""

from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter, Response

from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Admin, Reader, answer, json_body, run
from rillet.engine import commands, reports, uploads
from rillet.engine.schemas import Schemas

router = APIRouter(tags=["models"])
FILE_TYPE = "application/octet-stream"
_FILE = {"content": {FILE_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
SPEC = {"$ref": "#/components/schemas/Spec"}


@router.get("/v1/models")
async def list_models(call: Reader) -> Response:
    """Every model, with its spec, count of events and headline metrics."""
    cards, stale = await call.engine.describe_all()
    return json_reply({"models": cards}, stale).response()


@router.put(
    MODEL,
    status_code=201,
    responses={200: {"description": "The model exists with this spec."}},
    openapi_extra=json_body({"kind": "classifier"}, SPEC),
)
async def create_model(name: str, call: Admin) -> Response:
    """Create a model. If it exists with another spec, it is left as it is and the reply is 409."""
    card, created = await call.engine.create(name, await call.inbox.json())
    return json_reply(card, status=201 if created else 200).response()


@router.get(MODEL)
async def show_model(name: str, call: Reader) -> Response:
    return json_reply(*await call.engine.describe(name)).response()


@router.patch(MODEL, openapi_extra=json_body({"label_wait_s": 600}))
async def change_model(name: str, call: Admin) -> Response:
    """Change operating settings, keeping what has been learned."""
    await run(call, name, commands.retune, changes=await call.inbox.json())
    return await show_model(name, call)


@router.delete(MODEL, status_code=204)
async def delete_model(name: str, call: Admin) -> None:
    """Delete a model with its challengers and snapshots."""
    await call.engine.delete(name)


@router.get(f"{MODEL}/metrics")
async def show_metrics(name: str, call: Reader) -> Response:
    """Quality overall and lately, beside a naive baseline, with the learning curve and drifts."""
    return await answer(call, name, reports.metrics, slow=True)


@router.get(f"{MODEL}/summary")
async def show_summary(name: str, call: Reader) -> Response:
    """How each field was read, and what the model has learned."""
    return await answer(call, name, reports.summary, slow=True)


@router.get(f"{MODEL}/schema")
async def show_schema(
    name: str, call: Reader, route: Literal["events", "predict", "labels", "items"] = "events"
) -> Response:
    """Which fields a route gives a role, a type or no heed, for a program that reads files."""
    op = {"events": "learn", "labels": "label"}.get(route, route)
    return await answer(call, name, lambda model: asdict(Schemas(model.spec).of(op)))


@router.get(f"{MODEL}/uploads/{{upload:id}}")
async def show_upload(name: str, upload: str, call: Reader) -> Response:
    """How many rows of a resumable upload the model has taken, and how many it learned."""
    return await answer(call, name, lambda model: uploads.progress(model, upload))


@router.get(f"{MODEL}/export", response_class=Response, responses={200: _FILE})
async def export_model(name: str, call: Admin) -> Response:
    """The live model and its catalogue as one safetensors file."""
    data, stale = await call.engine.export(name)
    return Response(data, headers={"Rillet-Stale": "true"} if stale else {}, media_type=FILE_TYPE)


@router.post(f"{MODEL}/merge", openapi_extra={"requestBody": {"required": True} | _FILE})
async def merge_history(name: str, call: Admin) -> Response:
    """Add what `rillet backfill` has learned to the live model, between one event and the next."""
    data = await call.inbox.read(call.engine.context.limits.max_import_bytes)
    await call.engine.merge(name, data, call.idempotency_key)
    return await show_model(name, call)


@router.put(
    f"{MODEL}/import",
    status_code=201,
    responses={200: {"description": "The file replaced the live model."}},
    openapi_extra={"requestBody": {"required": True} | _FILE},
)
async def import_model(name: str, call: Admin) -> Response:
    """Create a model from an exported file, or replace one of the same kind and fields."""
    data = await call.inbox.read(call.engine.context.limits.max_import_bytes)
    created = await call.engine.import_(name, data, call.idempotency_key)
    card, _ = await call.engine.describe(name)
    return json_reply(card, status=201 if created else 200).response()
