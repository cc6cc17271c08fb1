"""A kind that the engine and the API have never heard of: a running total, with notes."""

import numpy as np
from fastapi import APIRouter

from loadtest.service import Service, running_first
from rillet.api.hot import rows_route
from rillet.api.routes.common import MODEL, Reader, answer
from rillet.engine.kind import Applied, Kind, Operation, SideState
from rillet.events.schema import Role, Schema
from rillet.learners.base import Learner
from rillet.learners.spec import Spec
from rillet.metrics.scorer import LossScorer
from rillet.state.stateful import Stored
from tests.support import ok


class Total(Learner):
    kind, algorithm, spec_type = "total", "auto", Spec
    stored = Stored({"total": float})

    def __init__(self, spec):
        super().__init__(spec)
        self.total = 0.0

    @classmethod
    def sample_events(cls, count, seed):
        return [{"x": number} for number in range(count)]

    def learn(self, batch, detail=False):
        starts, _, values = batch.numbers
        totals = np.cumsum([self.total, *values])[starts]
        self.total = float(totals[-1])
        return {"total": totals[:-1]}

    def predict(self, batch, detail=False):
        return {"total": np.full(batch.size, self.total)}

    def render(self, outputs, fields):
        return [{"total": total} for total in outputs["total"].tolist()]

    def summary(self, fields):
        return {"total": self.total}


class TotalScorer(LossScorer):
    measure = loss = "size"

    def score(self, batch, outputs, keep):
        return np.abs([outputs["total"]] * 2)


class Notes(SideState):
    stored = Stored({"notes": list[str]})

    def __init__(self):
        self.notes = []

    def counters(self, model):
        return {"notes": len(self.notes)}


class AddNotes(Operation):
    name = "note"

    def schema(self, spec):
        return Schema((Role("note", ("note",), "id", required=True),), features=False)

    def apply(self, model, part, batch):
        model.side.notes += batch.ids["note"].strings()
        return Applied([None] * len(part.keys), [])

    def counts(self, model, rows):
        return {"noted": rows}


HOT_ROUTES = {("POST", "notes"): rows_route("note", "add_notes", "Add notes.", ({}, {}))}
router = APIRouter()


@router.get(f"{MODEL}/notes")
async def list_notes(name: str, call: Reader):
    return await answer(call, name, lambda model: {"notes": model.side.notes})


HERE = "tests.kinds.test_new_kind"
TOTAL = Kind({"auto": f"{HERE}:Total"}, TotalScorer, Notes, [AddNotes()], routes=HERE)


def test_it_is_served_saved_and_backed_up(tmp_path):
    register = f"from rillet.learners.registry import KINDS; KINDS['total'] = '{HERE}:TOTAL'"
    service, model = Service(tmp_path, env=running_first(tmp_path, register)), "/v1/models/m"
    with service, service.api() as api:
        ok(api.put(model, json={"kind": "total"}), 201)
        ok(api.post(f"{model}/events", json=[{"x": 1}, {"x": 2, "z": 4}]))
        assert ok(api.post(f"{model}/notes", json=[{"note": "a"}, {"note": "b"}])) == {"noted": 2}
        assert "post" in ok(api.get("/openapi.json"))["paths"]["/v1/models/{name}/notes"]
        ok(api.put("/v1/models/other", json={"kind": "pca"}), 201)
        refusal = ok(api.post("/v1/models/other/notes", json={"note": "a"}), 422)
        assert "of the kind total" in refusal["detail"]
    with service, service.api() as api:
        ok(api.put(f"{model}2/backup", content=api.get(f"{model}/backup").content), 201)
        for path in model, f"{model}2":
            assert ok(api.post(f"{path}/predict", json={"x": 0})) == {"total": 7}
            assert ok(api.get(f"{path}/notes")) == {"notes": ["a", "b"]}
            assert ok(api.get(f"{path}/metrics"))["notes"] == 2
