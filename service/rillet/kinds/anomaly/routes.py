"""Incidents and flagged events, as lists or as live streams; keys; and forecasts."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response

from rillet.api.routes.common import MODEL, Reader, Writer, answer, run
from rillet.engine import commands
from rillet.engine.model import Model
from rillet.events.texts import hash_text
from rillet.kinds.anomaly import reports
from rillet.kinds.anomaly.delivery import deliver
from rillet.kinds.anomaly.monitor import accept_incident, monitor_of
from rillet.kinds.anomaly.streams import PAGE_MAX, STREAM_TYPE, LastEventId, stream, wants_stream
from rillet.learners.base import Json

router = APIRouter(tags=["monitoring"])
BACKGROUND = deliver
MAX_STEPS, MAX_STEP_S = 10_000, 366 * 86_400
_STREAMS: Any = {200: {"content": {STREAM_TYPE: {}}}}

After = Annotated[int | None, Query(ge=0, lt=2**53, description="Only those with a higher id.")]
Limit = Annotated[int, Query(ge=1, le=PAGE_MAX)]
Key = Annotated[str | None, Query(min_length=1, description="Several fields are joined by `|`.")]
Since = Annotated[datetime | None, Query(description="ISO 8601, by default in UTC, or Unix time.")]
IncidentId = Annotated[int, Path(ge=1, lt=2**53)]


def _seconds(time: datetime | None) -> float | None:
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()


@router.get(f"{MODEL}/incidents", responses=_STREAMS)
async def list_incidents(
    name: str,
    call: Reader,
    request: Request,
    state: Literal["open", "resolved"] | None = None,
    key: Key = None,
    since: Since = None,
    after: After = None,
    limit: Limit = 100,
    last_event_id: LastEventId = None,
) -> Response:
    """The latest incidents, or those from `after` or `since` on, oldest first.

    `Accept: text/event-stream` follows them as they open and resolve.
    """
    wanted = reports.Filter(state, key, _seconds(since), after)
    if not wants_stream(request):
        return await answer(call, name, lambda model: reports.incident_list(model, wanted, limit))

    def newer(model: Model, position: int) -> tuple[list[tuple[int, Json]], int]:
        return reports.incident_changes(model, wanted, position, PAGE_MAX)

    latest, _ = await call.engine.query(name, lambda m: monitor_of(m).incidents.changes.position)
    start = latest if after is None and since is None else 0
    return stream(call, request, name, newer, start if last_event_id is None else last_event_id)


@router.get(f"{MODEL}/incidents/{{incident_id}}")
async def get_incident(name: str, incident_id: IncidentId, call: Reader) -> Response:
    return await answer(call, name, lambda model: reports.incident(model, incident_id))


@router.post(f"{MODEL}/incidents/{{incident_id}}/accept", name="accept_incident")
async def accept(name: str, incident_id: IncidentId, call: Writer) -> Response:
    """Resolve an incident, and take the key's new level, or its silence, as normal."""
    await run(call, name, accept_incident, incident_id=incident_id)
    return await get_incident(name, incident_id, call)


@router.get(f"{MODEL}/anomalies", responses=_STREAMS)
async def list_anomalies(
    name: str,
    call: Reader,
    request: Request,
    key: Key = None,
    since: Since = None,
    after: After = None,
    limit: Limit = 100,
    last_event_id: LastEventId = None,
) -> Response:
    """The latest flagged events, or those from `after` or `since` on, oldest first.

    `Accept: text/event-stream` follows them.
    """
    wanted = key, _seconds(since)

    def listed(model: Model) -> Json:
        return {"anomalies": monitor_of(model).after(after, limit, *wanted)}

    def newer(model: Model, position: int) -> tuple[list[tuple[int, Json]], int]:
        feed = monitor_of(model)
        # Ids start again in a model that has been made anew.
        entries = feed.after(position if position <= feed.last_id else 0, PAGE_MAX, *wanted)
        reached = entries[-1]["id"] if len(entries) == PAGE_MAX else feed.last_id
        return [(entry["id"], entry) for entry in entries], reached

    if not wants_stream(request):
        return await answer(call, name, listed)
    latest, _ = await call.engine.query(name, lambda model: monitor_of(model).last_id)
    places = last_event_id, after, latest if since is None else 0
    return stream(call, request, name, newer, next(at for at in places if at is not None))


@router.get(f"{MODEL}/forecast")
async def forecast(
    name: str,
    call: Reader,
    key: Key = None,
    steps: Annotated[int, Query(ge=1, le=MAX_STEPS)] = 24,
    step_s: Annotated[
        float | None, Query(ge=0.001, le=MAX_STEP_S, description="By default the key's own pace.")
    ] = None,
) -> Response:
    """A series from its latest event on, with 90% intervals."""
    return await answer(call, name, lambda model: reports.forecast(model, key, steps, step_s))


@router.get(f"{MODEL}/keys")
async def list_keys(
    name: str,
    call: Reader,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Limit = 100,
) -> Response:
    """An anomaly model's keys, by name."""
    return await answer(call, name, lambda model: reports.key_list(model, after, limit), slow=True)


@router.delete(f"{MODEL}/keys/{{key:id}}", status_code=204)
async def forget_key(name: str, key: str, call: Writer) -> None:
    """Forget one key in an anomaly model: its baseline, flagged events and incidents."""
    await run(call, name, commands.erase, method="forget_key", hashes=[hash_text(key)])
