"""The log entries that carry no events. A command refuses before it changes anything."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rillet.engine import feedback, uploads
from rillet.engine.history import History
from rillet.engine.metrics.comparison import Comparison
from rillet.engine.model import LIVE, Erasure, Model
from rillet.engine.outcomes import Note
from rillet.engine.schemas import Schemas
from rillet.engine.slot import Slot
from rillet.errors import Conflict, Damaged, Invalid, NotFound, RilletError
from rillet.learners.base import Json
from rillet.learners.ids import NONE
from rillet.learners.registry import learner_for, parse_spec
from rillet.learners.spec import Spec
from rillet.learners.state import State

MAX_CHALLENGERS = 8
MAX_SNAPSHOTS = 50
CATALOGUE = "catalogue."
_SHARED_KEYS = {"kind", "target", "ignore", "features", "positive_label", "max_classes"}
_ERASED_FROM = {"forget_user": "recommender", "merge_users": "recommender", "forget_key": "anomaly"}

Command = Callable[..., Json | None]
_COMMANDS: dict[str, Command] = {}


def command(function: Command) -> Command:
    """A command's name and its parameters' names are part of the stored format."""
    _COMMANDS[function.__name__] = function
    return function


def run_command(model: Model, op: str, args: Json, staged: State | None) -> Note:
    try:
        return _COMMANDS[op](model, **(args if staged is None else args | {"staged": staged}))
    except Damaged:
        raise
    except RilletError as refusal:
        return refusal


def staged_manifest(model: Model, op: str, args: Json) -> str | None:
    """The manifest of the stored state that a command needs, which it gets as `staged`."""
    if op == restore.__name__:
        return model.snapshots.get(args["tag"], {}).get("manifest")
    return args["manifest"] if op in (replace_model.__name__, merge.__name__) else None


def _find(things: dict[str, Any], noun: str, name: str) -> Any:
    if name not in things:
        raise NotFound(f"the model has no {noun} named {name!r}")
    return things[name]


def challenger_slot(model: Model, name: str) -> Slot:
    slot: Slot = _find(model.challengers, "challenger", name)
    return slot


def _operating(spec: Spec) -> frozenset[str]:
    return spec.operating | spec.last_step().operating


def _retuned(spec: Spec, changes: Json) -> Spec:
    """A key that a pipeline lacks is its last step's."""
    given = spec.as_json()
    last = given["steps"][-1] if "steps" in given else given
    for key, value in changes.items():
        (given if key in given else last)[key] = value
    changed = parse_spec(given)
    for key in changes.keys() - _operating(spec):
        pairs = (spec, changed), (spec.last_step(), changed.last_step())
        if any(getattr(old, key, None) != getattr(new, key, None) for old, new in pairs):
            allowed = ", ".join(sorted(_operating(spec)))
            raise Invalid(f"{key} is fixed at creation; these can change: {allowed}", field=key)
    return changed


@command
def retune(model: Model, changes: Json) -> None:
    """Challengers follow, so that a promotion does not undo the change."""
    specs = [_retuned(model.spec, changes)]
    for challenger in model.challengers.values():
        operating = _operating(challenger.spec)
        specs.append(
            _retuned(challenger.spec, {k: v for k, v in changes.items() if k in operating})
        )
    for slot, spec in zip(model.slots(), specs, strict=True):
        slot.learner.retune(spec)


def challenger_spec(live: Spec, given: Json) -> Spec:
    """A challenger starts from the live model's fields and operating settings."""
    inherited = {
        key: value
        for key, value in live.as_json().items()
        if key in _SHARED_KEYS or key in live.operating or key.endswith("_field")
    }
    known = learner_for({"kind": live.kind} | given).spec_type.model_fields
    spec = parse_spec({key: value for key, value in inherited.items() if key in known} | given)
    if not Schemas(live).suit(spec):
        raise Invalid("a challenger must have the model's kind, target and field settings")
    return spec


@command
def add_challenger(model: Model, name: str, spec: Json) -> Json:
    parsed = challenger_spec(model.spec, spec)
    if name in model.challengers:
        if model.challengers[name].spec != parsed:
            raise Conflict(f"challenger {name!r} exists with another spec; delete it first")
        return {"created": False}
    if len(model.challengers) >= MAX_CHALLENGERS:
        raise Invalid(f"a model can have {MAX_CHALLENGERS} challengers; delete one first")
    model.seat(Slot(parsed), name)
    return {"created": True}


@command
def drop_challenger(model: Model, name: str) -> None:
    challenger_slot(model, name)
    del model.challengers[name]


def _restart_comparisons(model: Model) -> None:
    for slot in model.slots():
        slot.comparison = Comparison()


@command
def promote(model: Model, name: str) -> None:
    challenger_slot(model, name)
    model.promote(name)
    _restart_comparisons(model)


@command
def erase(model: Model, method: str, hashes: list[int]) -> None:
    kind = model.spec.last_step().kind
    if kind != _ERASED_FROM[method]:
        raise Invalid(f"this route is for the kind {_ERASED_FROM[method]}; the model's is {kind}")
    erasure = Erasure(model.seq, model.clock, method, hashes)
    for slot in model.slots():
        _undergo(slot, erasure)
    if model.feed:
        model.feed.forget_key(*hashes)
    if model.snapshots or model.taking_snapshot:
        model.erasures.append(list(erasure))


def _undergo(slot: Slot, erasure: Erasure) -> None:
    getattr(slot.learner.last_step(), erasure.method)(*erasure.hashes)


def open_snapshot(state: State, seq: int, erasures: list[Any]) -> Slot:
    """The slot that was saved at `seq`, less what has been erased since."""
    slot = Slot.open(state, LIVE)
    for erasure in map(Erasure._make, erasures):
        if erasure.seq > seq:
            _undergo(slot, erasure)
    return slot


@command
def begin_snapshot(model: Model, tag: str) -> None:
    if tag not in model.snapshots and len(model.snapshots) >= MAX_SNAPSHOTS:
        raise Invalid(f"a model can have {MAX_SNAPSHOTS} snapshots; delete one first")
    model.taking_snapshot = True


def _prune_erasures(model: Model) -> None:
    oldest = min((snapshot["seq"] for snapshot in model.snapshots.values()), default=model.seq)
    if not model.taking_snapshot:
        model.erasures = [saved for saved in model.erasures if Erasure(*saved).seq > oldest]


@command
def finish_snapshot(model: Model, tag: str, snapshot: Json) -> Json:
    created = tag not in model.snapshots
    model.snapshots[tag] = snapshot | {"time": model.clock}
    model.taking_snapshot = False
    _prune_erasures(model)
    return {"created": created}


@command
def finish_scrub(model: Model, seq: int, manifests: dict[str, str]) -> None:
    """`manifests` hold the snapshots as they are after every erasure up to `seq`."""
    for tag, snapshot in model.snapshots.items():
        snapshot["seq"] = max(snapshot["seq"], seq)
        snapshot["manifest"] = manifests.get(tag, snapshot["manifest"])
    model.taking_snapshot = False
    _prune_erasures(model)


@command
def drop_snapshot(model: Model, tag: str) -> None:
    _find(model.snapshots, "snapshot", tag)
    del model.snapshots[tag]
    _prune_erasures(model)


def _go_live(model: Model, slot: Slot, state: State) -> None:
    model.seat(slot)
    model.events, model.uploads = state["events"], state["uploads"]
    _restart_comparisons(model)


@command
def restore(model: Model, tag: str, staged: State | None = None) -> None:
    seq = _find(model.snapshots, "snapshot", tag)["seq"]
    assert staged
    _go_live(model, open_snapshot(staged, seq, model.erasures), staged)


@command
def replace_model(model: Model, manifest: str, staged: State) -> None:
    adopt(model, Slot.open(staged, LIVE), staged)


@command
def merge(model: Model, manifest: str, staged: State) -> None:
    """Challengers go without these events, as they do without all that came before them."""
    history = History.open(staged)
    if not model.uploads.keys().isdisjoint(history.uploads):
        raise Conflict("the model has had one of these files already; nothing was merged")
    model.live.estimator = history.merged_into(model.live.estimator)
    for upload, cursor in history.uploads.items():
        uploads.advance(model, cursor["learned"], upload, 0, cursor["rows"], cursor["mark"])
        model.events += cursor["learned"]
    _restart_comparisons(model)


def exported_state(model: Model) -> State:
    return model.live_state() | (model.catalogue.state(CATALOGUE) if model.catalogue else {})


def adopt(model: Model, slot: Slot, exported: State) -> None:
    if model.catalogue:
        model.catalogue.load(exported, CATALOGUE)
        for name, challenger in model.challengers.items():
            model.seat(challenger, name)
    _go_live(model, slot, exported)


@command
def drop_pending(model: Model, event: int) -> None:
    rows = model.pending.find(np.array([event], np.uint64)) if model.pending else None
    if model.pending is None or rows is None or rows[0] == NONE:
        raise NotFound("no remembered event has this id")
    model.pending.drop(rows)


@command
def expire(model: Model) -> None:
    if model.pending:
        feedback.end_waits(model)
    model.outcomes.expire(model.clock - model.key_ttl_s)
