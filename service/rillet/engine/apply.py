"""Applies a log entry to a model. Every worker gets the same state and the same outcomes."""

from typing import NamedTuple

from rillet.engine.commands import run_command
from rillet.engine.entry import Entry, Part
from rillet.engine.kind import Applied, Operation, Predictions
from rillet.engine.learning import LEARN, operation_named
from rillet.engine.model import Interrupted, Model
from rillet.engine.outcomes import Note
from rillet.errors import Invalid, RilletError
from rillet.events.batch import Batch
from rillet.learners.base import Json
from rillet.state.stateful import State
from rillet.store.log import Exclusion, Header

_FAILURES = {
    Exclusion.SKIPPED: RilletError(
        "the request met a fault in the service; none of it was learned"
    ),
    Exclusion.FATAL: Invalid(
        "the request stopped every worker that tried it, most likely for lack of memory, and was"
        " skipped; none of it was learned"
    ),
}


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
        except (MemoryError, Interrupted):
            raise
        except Exception as error:
            raise RequestFailed(len(self.results)) from error
        return self.results

    def _apply(self, part: Part) -> None:
        first, count = len(self.results), len(part.keys)
        excludes = any(first <= request < first + count for request in self.header.exclusions)
        if count == 1 and excludes:
            exclusion = self.header.exclusions[first]
            if exclusion in _FAILURES:
                self.model.outcomes.record(part.keys, [_FAILURES[exclusion]], self.model.clock)
            self.results.append(recalled(self.model, part, exclusion))
            return
        refusal = None if excludes else _refusal(self.model, part)
        if count > 1 and (excludes or refusal or self.singly):
            for half in part.split():
                self._apply(half)
        elif refusal:
            self.model.outcomes.record(part.keys, [refusal], self.model.clock)
            self.results.append(refusal)
        else:
            self._accept(part)

    def _accept(self, part: Part) -> None:
        model, operation = self.model, _operation(self.model, part)
        events = model.events
        if operation is None:
            notes, predictions = Applied([run_command(model, part.op, part.args, self.staged)], [])
        else:
            notes, predictions = _applied(model, operation, part)
            operation.finish(model, part, notes)
        model.outcomes.record(part.keys, notes, model.clock)
        results = []
        for (start, stop), note in zip(part.spans(), notes, strict=True):
            answers = predictions[start:stop] if part.wants_predictions else None
            result = _result(model, operation, stop - start, note, answers)
            if operation is LEARN and isinstance(result, Outcome):
                events = result.counts["events"] = events + result.counts["learned"]
            results.append(result)
        self.results += results


def _operation(model: Model, part: Part) -> Operation | None:
    return None if part.rows is None else operation_named(model.kind, part.op)


def _applied(model: Model, operation: Operation, part: Part) -> Applied:
    if isinstance(part.rows, Batch):
        return operation.apply(model, part, part.rows)
    if operation.is_whole:
        return operation.apply(model, part, part.whole())
    totals: Json = {}
    noted: set[str] = set()
    predictions: Predictions = []
    for piece, batch in part.slices():
        [note], answers = operation.apply(model, piece, batch)
        assert not isinstance(note, RilletError), "what can refuse is in admit"
        predictions += answers
        noted.update(note or ())
        # Counts and lists add up over the slices.
        for name, value in (operation.counts(model, batch.size) | (note or {})).items():
            totals[name] = totals[name] + value if name in totals and value is not True else value
    return Applied([{name: totals[name] for name in sorted(noted)} or None], predictions)


def _result(
    model: Model, operation: Operation | None, size: int, note: Note, answers: Predictions | None
) -> Result:
    if isinstance(note, RilletError):
        return note
    counts = operation.counts(model, size) if operation else {}
    return Outcome(counts | note if note else counts, answers)


def recalled(model: Model, part: Part, exclusion: Exclusion | None) -> Result:
    """The result of a lone request that is not applied now. Changes nothing.

    With no exclusion, it was applied before.
    """
    if exclusion is Exclusion.KEY_REUSED:
        return Invalid("this Idempotency-Key was used before, for a different request")
    if exclusion in _FAILURES:
        return type(_FAILURES[exclusion])(_FAILURES[exclusion].detail)
    note, operation, answers = model.outcomes.recall(part.keys[0]), _operation(model, part), None
    if isinstance(note, RilletError):
        return note
    if exclusion:
        note = (note or {}) | {"duplicate": True}
    if operation and operation.predicts and part.wants_predictions:
        # The caller lost the first reply, and still needs an answer.
        pieces = [(part, part.whole())] if operation.is_whole else part.slices()
        answers = [one for piece in pieces for one in operation.answer_again(model, *piece)]
    return _result(model, operation, part.sizes[0], note, answers)


def _refusal(model: Model, part: Part) -> RilletError | None:
    try:
        if operation := _operation(model, part):
            operation.admit(model, part)
    except RilletError as refusal:
        return refusal
    return None
