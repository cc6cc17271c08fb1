"""Other versions of a model: challengers and snapshots."""

from fastapi import APIRouter, Response

from rillet.api.replies import json_reply
from rillet.api.routes.common import MODEL, Admin, Reader, answer, json_body, run
from rillet.api.routes.models import show_model
from rillet.engine import commands, reports, saving
from rillet.engine.engine import check_name
from rillet.errors import RilletError

router = APIRouter(tags=["versions"])
CHALLENGER = f"{MODEL}/challengers/{{challenger:name}}"
SNAPSHOT = f"{MODEL}/snapshots/{{tag:name}}"


@router.get(f"{MODEL}/challengers")
async def list_challengers(name: str, call: Reader) -> Response:
    return await answer(call, name, reports.challengers)


@router.put(
    CHALLENGER,
    status_code=201,
    responses={200: {"description": "The challenger exists with this spec."}},
    openapi_extra=json_body({"algorithm": "linear"}),
)
async def add_challenger(name: str, challenger: str, call: Admin) -> Response:
    """Add a second spec that learns from the same events and is scored beside the model."""
    check_name("challenger", challenger)
    spec = await call.body.json()
    await call.engine.prepare_challenger(name, spec)
    outcome = await run(call, name, commands.add_challenger, name=challenger, spec=spec)
    return await answer(
        call, name, lambda model: reports.challenger(model, challenger), created=outcome["created"]
    )


@router.get(CHALLENGER)
async def show_challenger(name: str, challenger: str, call: Reader) -> Response:
    """The challenger's metrics, and whether its lead over the model is more than noise."""
    return await answer(call, name, lambda model: reports.challenger(model, challenger))


@router.delete(CHALLENGER, status_code=204)
async def delete_challenger(name: str, challenger: str, call: Admin) -> None:
    await run(call, name, commands.drop_challenger, name=challenger)


@router.post(f"{CHALLENGER}/promote")
async def promote_challenger(name: str, challenger: str, call: Admin) -> Response:
    """Swap the challenger and the model, between one event and the next."""
    await run(call, name, commands.promote, name=challenger)
    return await show_model(name, call)


@router.get(f"{MODEL}/snapshots")
async def list_snapshots(name: str, call: Reader) -> Response:
    return await answer(call, name, reports.snapshots)


@router.put(SNAPSHOT, status_code=201, responses={200: {"description": "It replaced the tag."}})
async def take_snapshot(name: str, tag: str, call: Admin) -> Response:
    """Save the live model under a tag."""
    check_name("snapshot", tag)
    snapshot = await call.engine.using(name, lambda handle: saving.take_snapshot(handle, tag))
    return json_reply(snapshot, status=201 if snapshot.pop("created") else 200).response()


@router.delete(SNAPSHOT, status_code=204)
async def delete_snapshot(name: str, tag: str, call: Admin) -> None:
    await run(call, name, commands.drop_snapshot, tag=tag)


@router.post(f"{SNAPSHOT}/restore")
async def restore_snapshot(name: str, tag: str, call: Admin) -> Response:
    """Roll the live model back. Users and keys forgotten since then stay forgotten."""
    try:
        await run(call, name, commands.restore, tag=tag)
    except RilletError as failure:
        if failure.status == RilletError.status:
            await call.engine.using(name, lambda handle: saving.check_snapshot(handle, tag))
        raise
    return await show_model(name, call)
