"""What a request will cost, and whether it makes sense, before any work is done or logged.

A model's own caps are another matter: they are checked as each entry is applied. Nothing here is
part of a model's history, so these rules can differ between workers and releases.
"""

from collections.abc import Sequence

import numpy as np

from rillet.engine.entry import Part
from rillet.engine.learning import operation_named
from rillet.engine.model import Model
from rillet.engine.request import Request
from rillet.engine.variant import Variant
from rillet.errors import Invalid, TooLarge
from rillet.events.batch import Batch
from rillet.events.bounds import shown
from rillet.events.slices import Slices
from rillet.events.timestamps import LAST_SPELLED_DATE, spells_date
from rillet.learners.base import Cost
from rillet.learners.fields import STEADY_ROWS
from rillet.limits import MIB, Limits

HEAVY = Cost(seconds=2.0, added_bytes=8 * MIB)
HEAVY_PAYLOAD_BYTES = 32 * MIB
"""Past any of these, an entry could be what stops a worker; see `trials`."""
UNCHARGED_ANSWER_VALUES = 1 << 15
ROW_OVERHEAD_BYTES = 48
"""Of holding one row's answer."""
NAMED_FIELDS = 20


def cost_of(model: Model, part: Part) -> Cost:
    assert part.rows is not None
    return operation_named(model.kind, part.op).cost(model, part.outline(), part.rows.values)


def is_heavy(cost: Cost) -> bool:
    return cost.seconds > HEAVY.seconds or cost.added_bytes > HEAVY.added_bytes


def _answer_values(model: Model, outline: Batch, detail: bool) -> int:
    return outline.size * model.live.learner.last_step().answer_size(outline, detail)


def has_short_answers(model: Model, outline: Batch, detail: bool, limits: Limits) -> bool:
    most = min(UNCHARGED_ANSWER_VALUES, limits.max_answer_values)
    return _answer_values(model, outline, detail) <= most


def _may_hold_dates(model: Model, outline: Batch) -> bool:
    times = outline.times()
    return model.counts_from_zero is False and len(times) > 0 and times.min() < LAST_SPELLED_DATE


def is_routine(model: Model, part: Part, limits: Limits) -> bool:
    """Whether every request of a part is sure to pass `check_write`, and is light."""
    outline, cost = part.outline(), cost_of(model, part)
    return not (
        is_heavy(cost)
        or cost.seconds > limits.max_request_s
        or cost.added_bytes > limits.max_growth_bytes
        or _may_hold_dates(model, outline)
        or (part.wants_predictions and not has_short_answers(model, outline, False, limits))
    )


def _check_time(cost: Cost, rows: int, limits: Limits) -> None:
    if cost.seconds > limits.max_request_s:
        most = max(int(rows * limits.max_request_s / cost.seconds), 1)
        raise TooLarge(
            f"this model would take over {limits.max_request_s:g} s for these events;"
            f" send at most {most:,} at a time"
        )


def check_write(model: Model, part: Part, request: Request, limits: Limits) -> Cost:
    outline, cost = part.outline(), cost_of(model, part)
    if cost.added_bytes > limits.max_growth_bytes:
        raise TooLarge(
            f"these events would add about {cost.added_bytes / MIB:,.0f} MiB to the model;"
            f" one request may add {limits.max_growth_bytes // MIB:,} MiB"
        )
    _check_time(cost, outline.size, limits)
    if _may_hold_dates(model, outline) and all(map(spells_date, np.unique(outline.times()))):
        [role] = (
            r
            for r in operation_named(model.kind, part.op).schema(model.spec).roles
            if r.name == "time"
        )
        raise Invalid(
            f"{shown(role.fields[0])} must be a Unix time or an ISO date such as 2024-01-31;"
            f" received {outline.times()[0]:.15g}, which looks like a date in another form",
            row=int(np.isnan(outline.amounts["time"]).argmin()) + 1,
            field=role.fields[0],
        )
    if request.wants_predictions:
        _charge_answers(model, outline, request, part.args.get("detail", False), limits)
    return cost


def check_question(model: Model, request: Request, detail: bool, limits: Limits) -> None:
    assert request.rows is not None
    outline = request.rows.outline
    check_fields(model, request.rows, request)
    _check_time(model.live.estimator.cost(outline, request.rows.values), outline.size, limits)
    _charge_answers(model, outline, request, detail, limits)


def _charge_answers(
    model: Model, outline: Batch, request: Request, detail: bool, limits: Limits
) -> None:
    if (values := _answer_values(model, outline, detail)) > limits.max_answer_values:
        most = max(outline.size * limits.max_answer_values // values, 1)
        if outline.size > most:
            raise TooLarge(f"this model answers for at most {most:,} events in one request")
    name_bytes = max(map(len, model.live.estimator.fields.names), default=0) if detail else 0
    row_bytes = model.live.learner.last_step().answer_bytes(outline, detail, name_bytes)
    ids = len(outline.ids["event_id"].data)
    request.charge.add(outline.size * (row_bytes + ROW_OVERHEAD_BYTES) + ids)


def _answering(model: Model, request: Request) -> Variant:
    return model.challengers.get(request.args.get("challenger") or "", model.live)


def note_unknown_fields(model: Model, rows: Batch | Slices, requests: Sequence[Request]) -> bool:
    """Tells each request of its own. Returns whether any has no other fields."""
    variant, start, is_blind = _answering(model, requests[0]), 0, False
    fields, is_read = variant.estimator.fields, variant.selection.__getitem__
    has_unknown = bool(fields.unknown(filter(is_read, rows.outline.fields)))
    for request in requests:
        request.unknown_fields = ()
        if has_unknown:
            stop = start + request.size
            held = rows.fields_held(start, stop) if isinstance(rows, Batch) else rows.outline.fields
            held = [*filter(is_read, held)]
            request.unknown_fields, start = fields.unknown(held), stop
            is_blind |= bool(held) and not fields.knows_any(held) and fields.rows >= STEADY_ROWS
    return is_blind


def check_fields(model: Model, rows: Batch | Slices, request: Request) -> None:
    if note_unknown_fields(model, rows, [request]) and (
        usual := _answering(model, request).estimator.fields.usual()
    ):
        got, expected = (
            ", ".join(map(shown, names[:NAMED_FIELDS])) for names in (request.unknown_fields, usual)
        )
        raise Invalid(f"the model has learned none of these fields: {got}. It expects {expected}")
