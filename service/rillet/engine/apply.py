"""Applies a log entry to a model. Every worker gets the same state and the same outcomes."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from rillet.engine import feedback, uploads
from rillet.engine.commands import run_command
from rillet.engine.entry import Entry, Op, Part
from rillet.engine.model import Model, Predictions
from rillet.engine.outcomes import Note
from rillet.errors import Invalid, RilletError
from rillet.events.batch import Batch
from rillet.events.texts import Texts
from rillet.learners.base import Json
from rillet.learners.recommend.base import Recommender
from rillet.learners.state import State
from rillet.store.log import Header, Verdict


class Outcome(NamedTuple):
    counts: Json
    predictions: Predictions | None = None


Result = Outcome | RilletError


class RequestFailed(Exception):
    """An unexpected error, which has left the model in no known state."""

    def __init__(self, request: int) -> None:
        self.request = request


class Application:
    """One entry's application. `staged` is the stored state that its command names, if any.

    `singly` takes each request by itself, so that a failure is traced to the one at fault.
    """

    def __init__(self, model: Model, header: Header, staged: State | None, singly: bool) -> None:
        self.model, self.header, self.staged, self.singly = model, header, staged, singly
        self.results: list[Result] = []

    def run(self, entry: Entry) -> list[Result]:
        model = self.model
        model.seq, model.key_ttl_s = self.header.seq, entry.key_ttl_s
        model.clock = max(model.clock, self.header.stamp)
        try:
            for part in entry.parts:
                self._apply(part)
        except MemoryError:
            raise
        except Exception as error:
            raise RequestFailed(len(self.results)) from error
        return self.results

    def _apply(self, part: Part) -> None:
        first, count = len(self.results), len(part.keys)
        has_verdict = any(first <= request < first + count for request in self.header.verdicts)
        if count == 1 and has_verdict:
            self.results.append(recalled(self.model, part, self.header.verdicts[first]))
            return
        refusal = None if has_verdict else _refusal(self.model, part)
        if count > 1 and (has_verdict or refusal or self.singly):
            for half in part.split():
                self._apply(half)
        elif refusal:
            self.model.outcomes.record(part.keys, [refusal], self.model.clock)
            self.results.append(refusal)
        else:
            self._accept(part)

    def _accept(self, part: Part) -> None:
        model = self.model
        events = model.events
        notes: list[Note]
        predictions: Predictions = []
        if part.batch is None:
            notes = [run_command(model, part.op, part.args, self.staged)]
        else:
            notes, predictions = _HANDLERS[part.op](model, part, part.batch)
        model.outcomes.record(part.keys, notes, model.clock)
        results = []
        for (start, stop), note in zip(_spans(part), notes, strict=True):
            answers = predictions[start:stop] if part.wants_predictions else None
            result = _result(model, part.op, stop - start, note, answers)
            if part.op == Op.LEARN and isinstance(result, Outcome):
                events = result.counts["events"] = events + result.counts["learned"]
            results.append(result)
        self.results += results


def _spans(part: Part) -> "pairwise[tuple[int, int]]":
    return pairwise(accumulate(part.sizes, initial=0))


def _result(model: Model, op: str, size: int, note: Note, answers: Predictions | None) -> Result:
    if isinstance(note, RilletError):
        return note
    counts: Json = {}
    if op in (Op.LEARN, Op.LABEL):
        counts = {"learned": size, "events": model.events}
    if op == Op.LABEL:
        counts |= {"unknown": []}
    elif op == Op.ITEMS and model.catalogue:
        counts = {"upserted": size, "items": model.catalogue.size}
    return Outcome(counts | note if note else counts, answers)


def recalled(model: Model, part: Part, verdict: Verdict | None) -> Result:
    """The result of a lone request that is not applied now. With no verdict, it was before."""
    if verdict is Verdict.KEY_REUSED:
        return Invalid("this Idempotency-Key was used before, for a different request")
    if verdict is Verdict.SKIPPED:
        failure = RilletError("the request met a fault in the service; none of it was learned")
        model.outcomes.record(part.keys, [failure], model.clock)
        return failure
    note = model.outcomes.recall(part.keys[0])
    if verdict and not isinstance(note, RilletError):
        note = (note or {}) | {"duplicate": True}
    answers = None
    if part.op == Op.REMEMBER and part.batch:
        # The caller lost the first reply, and still needs an answer.
        answers = model.predict(_with_ids(part, part.batch))
    return _result(model, part.op, part.sizes[0], note, answers)


def _refusal(model: Model, part: Part) -> RilletError | None:
    if part.batch is None or part.op == Op.REMEMBER:
        return None
    try:
        if part.op == Op.ITEMS and model.catalogue:
            model.catalogue.admit(part.batch, model.live.learner.spec)
        elif not (part.args and uploads.is_repeat(model, **part.args)):
            model.live.learner.admit(part.batch)
    except RilletError as refusal:
        return refusal
    return None


def _learn(model: Model, part: Part, batch: Batch) -> tuple[list[Note], Predictions]:
    if part.args and uploads.is_repeat(model, **part.args):
        return [{"learned": 0, "duplicate": True}], [None] * batch.size
    notes: list[Note] = [None] * len(part.keys)
    unseen = model.unseen(batch)
    if unseen is None or unseen.all():
        learned = batch.size
        predictions = model.learn(batch, part.wants_predictions)
    else:
        learned = int(np.count_nonzero(unseen))
        answers = iter(model.learn(batch.take(np.flatnonzero(unseen)), part.wants_predictions))
        predictions = [next(answers, None) if is_new else None for is_new in unseen.tolist()]
        for index, (start, stop) in enumerate(_spans(part)):
            if repeats := int(np.count_nonzero(~unseen[start:stop])):
                notes[index] = {"learned": stop - start - repeats, "deduplicated": repeats}
    if part.args:
        uploads.advance(model, learned, **part.args)
    return notes, predictions


def _with_ids(part: Part, batch: Batch) -> Batch:
    """Ids are made from the request's key, so that a retry is given the same ones."""
    given = batch.ids["event_id"]
    if given.present().all():
        return batch
    requests = zip(part.keys, part.sizes, strict=True)
    made = (f"{key:016x}-{row + 1}" for key, size in requests for row in range(size))
    ids = Texts.of(own or other for own, other in zip(given.strings(), made, strict=True))
    return replace(batch, ids=batch.ids | {"event_id": ids})


def _remember(model: Model, part: Part, batch: Batch) -> tuple[list[Note], Predictions]:
    predictions = feedback.remember(model, _with_ids(part, batch), part.wants_predictions)
    return [None] * len(part.keys), predictions


def _label(model: Model, part: Part, batch: Batch) -> tuple[list[Note], Predictions]:
    joined = feedback.join_labels(model, batch)
    if joined.all():
        return [None] * len(part.keys), []
    event_ids = batch.ids["event_id"].strings()
    notes: list[Note] = []
    for start, stop in _spans(part):
        unknown = [event_ids[row] for row in range(start, stop) if not joined[row]]
        notes.append(
            {"learned": stop - start - len(unknown), "unknown": unknown} if unknown else None
        )
    return notes, []


def _items(model: Model, part: Part, batch: Batch) -> tuple[list[Note], Predictions]:
    assert model.catalogue
    model.catalogue.upsert(batch)
    for slot in model.slots():
        assert isinstance(slot.learner, Recommender)
        slot.learner.items_changed(batch.ids["item"].hashes())
    return [None] * len(part.keys), []


_HANDLERS = {
    Op.LEARN.value: _learn,
    Op.REMEMBER.value: _remember,
    Op.LABEL.value: _label,
    Op.ITEMS.value: _items,
}
