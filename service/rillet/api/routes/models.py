"""Creating, describing, changing, moving and deleting models."""

from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter, Response

from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Admin, Reader, answer, json_body, run
from rillet.engine import commands, reports, uploads
from rillet.engine.listing import describe_all

router = APIRouter(tags=["models"])
SPEC = {"$ref": "#/components/schemas/Spec"}


@router.get("/v1/models")
async def list_models(call: Reader) -> Response:
    """Every model that the key may read, with its spec, count of events and headline metrics.

    No model is loaded for this. One that is busy is marked `stale`, and lacks its latest events.
    """
    infos, stale = await describe_all(call.engine, call.caller.sees)
    return json_reply({"models": infos}, stale).response()


@router.put(
    MODEL,
    status_code=201,
    responses={200: {"description": "The model exists with this spec."}},
    openapi_extra=json_body({"kind": "classifier"}, SPEC),
)
async def create_model(name: str, call: Admin) -> Response:
    """Create a model. If it exists with another spec, it is left as it is and the reply is 409."""
    info, created = await call.engine.create(name, await call.body.json())
    return json_reply(info, status=201 if created else 200).response()


@router.get(MODEL)
async def show_model(name: str, call: Reader) -> Response:
    return json_reply(*await call.engine.describe(name)).response()


@router.patch(MODEL, openapi_extra=json_body({"label_wait_s": 600}))
async def change_model(name: str, call: Admin) -> Response:
    """Change operating settings, keeping what has been learned."""
    await run(call, name, commands.retune, changes=await call.body.json())
    return await show_model(name, call)


@router.delete(MODEL, status_code=204)
async def delete_model(name: str, call: Admin) -> None:
    """Delete a model with its challengers and snapshots."""
    await call.engine.delete(name)


@router.get(f"{MODEL}/metrics")
async def show_metrics(name: str, call: Reader) -> Response:
    """Quality overall and lately, beside a naive baseline, with the learning curve and drifts."""
    return await answer(call, name, reports.metrics, slow=True)


@router.delete(f"{MODEL}/metrics", status_code=204)
async def reset_metrics(name: str, call: Admin) -> None:
    """Start the scores, the curve and the drifts again, keeping what has been learned."""
    await run(call, name, commands.reset_metrics)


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
    return await answer(call, name, lambda model: asdict(model.schemas.of(op)))


@router.get(f"{MODEL}/uploads/{{upload:id}}")
async def show_upload(name: str, upload: str, call: Reader) -> Response:
    """How many rows of a resumable upload the model has taken, and how many it learned."""
    return await answer(call, name, lambda model: {**uploads.progress(model, upload)})
