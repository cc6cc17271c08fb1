"""The routes for late labels. Events are remembered through `predict`."""

from fastapi import APIRouter

from rillet.api.hot import rows_route
from rillet.api.routes.common import MODEL, Writer, run
from rillet.events.texts import hash_text
from rillet.kinds.labels import Labelling
from rillet.kinds.supervised import feedback

router = APIRouter(tags=["forgetting"])
HOT_ROUTES = {
    ("POST", "labels"): rows_route(
        Labelling.name,
        "add_labels",
        "Give late labels for remembered events, or verdicts on flagged anomalies.",
        ({"event_id": "a1", "y": True}, {"learned": 1, "events": 1043, "unknown": []}),
    )
}


@router.delete(f"{MODEL}/pending/{{event_id:id}}", status_code=204)
async def drop_pending(name: str, event_id: str, call: Writer) -> None:
    """Drop a remembered event, so that it is never learned."""
    await run(call, name, feedback.drop_pending, event=hash_text(event_id))
