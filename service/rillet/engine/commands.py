"""The log entries that carry no events. A command refuses before it changes anything."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from rillet.engine import uploads
from rillet.engine.backfill_result import BackfillResult
from rillet.engine.entry import Part
from rillet.engine.kind import all_kinds, only_for
from rillet.engine.model import LIVE, WINDOWS, Erasure, Model, Snapshot, Upload
from rillet.engine.outcomes import Note
from rillet.engine.schemas import Schemas
from rillet.engine.variant import Variant, scorecard_for
from rillet.errors import Conflict, Damaged, Invalid, NotFound, RilletError
from rillet.learners.base import Json
from rillet.learners.registry import learner_for, parse_spec
from rillet.learners.spec import Spec
from rillet.metrics.comparison import Comparison
from rillet.state.stateful import Count, State, require, take

MAX_CHALLENGERS = 8
MAX_SNAPSHOTS = 50
FORGET_VALUE = "forget_value"


class Command(NamedTuple):
    name: str
    """This, and the names of the function's parameters, are what the log stores."""
    run: Callable[..., Json | None]
    frees_room: bool
    """Whether it is taken while Redis is full."""
    manifest: Callable[[Model, Json], str | None] | None
    """Finds the stored state that it needs, which it gets as `staged`."""
    widens: bool
    """Whether the model may read more of an event after it; see `Log.append`."""


_COMMANDS: dict[str, Command] = {}


def command(
    name: str,
    frees_room: bool = False,
    manifest: Callable[[Model, Json], str | None] | None = None,
    widens: bool = False,
) -> Callable[[Callable[..., Json | None]], Command]:
    def register(function: Callable[..., Json | None]) -> Command:
        _COMMANDS[name] = Command(name, function, frees_room, manifest, widens)
        return _COMMANDS[name]

    return register


def named(op: str) -> Command:
    if op not in _COMMANDS:
        dict(all_kinds())  # Importing a kind registers its commands.
    return _COMMANDS[op]


def run_command(model: Model, op: str, args: Json, staged: State | None) -> Note:
    try:
        return named(op).run(model, **(args if staged is None else args | {"staged": staged}))
    except Damaged:
        raise
    except RilletError as refusal:
        return refusal


def staged_manifest(model: Model, part: Part) -> str | None:
    find = named(part.op).manifest if part.rows is None else None
    return find(model, part.args) if find else None


def _find(things: dict[str, Any], noun: str, name: str) -> Any:
    if name not in things:
        raise NotFound(f"the model has no {noun} named {name!r}")
    return things[name]


def _operating(spec: Spec) -> frozenset[str]:
    return spec.operating | spec.last_step().operating


def _changed(spec: Spec, changes: Json, free: frozenset[str], refusal: str) -> Spec:
    """Only the `free` settings may differ. `refusal` has a place for the name of another."""
    changed = parse_spec(spec.with_changes(changes))
    pairs = (spec, changed), (spec.last_step(), changed.last_step())
    for key in sorted(changes.keys() - free):
        if any(getattr(old, key, None) != getattr(new, key, None) for old, new in pairs):
            raise Invalid(f"{refusal.format(key)}: {', '.join(sorted(free))}", field=key)
    return changed


def _retuned(spec: Spec, changes: Json) -> Spec:
    if isinstance(added := changes.get("ignore"), list):
        changes = changes | {"ignore": spec.ignore + [n for n in added if n not in spec.ignore]}
    return _changed(spec, changes, _operating(spec), "{} is fixed at creation; these can change")


@command("retune")
def retune(model: Model, changes: Json) -> None:
    """Challengers follow, so that a promotion does not undo the change."""
    specs = [_retuned(model.spec, changes)]
    for challenger in model.challengers.values():
        operating = _operating(challenger.spec)
        specs.append(
            _retuned(challenger.spec, {k: v for k, v in changes.items() if k in operating})
        )
    for variant, spec in zip(model.variants(), specs, strict=True):
        variant.learner.retune(spec)
    model.follow_specs()


def _copied_spec(live: Spec, changes: Json) -> Spec:
    """What has been learned must still fit."""
    free = _operating(live) | {"windows", "time_field"}
    return _changed(live, changes, free, "a copy of the live model has its {}; these can differ")


def challenger_spec(live: Spec, given: Json) -> Spec:
    """A challenger starts from the live model's fields and operating settings."""
    given = dict(given)
    source = given.pop("from", None)
    if source not in (None, "live"):
        raise Invalid(f'from can only be "live"; received {source!r:.80}', field="from")
    if source:
        spec = _copied_spec(live, given)
    else:
        known = learner_for({"kind": live.kind} | given).spec_type.model_fields
        inherited = {
            key: value
            for key, value in live.as_json().items()
            if key in known and (key in live.inherited | live.operating or key.endswith("_field"))
        }
        spec = parse_spec(inherited | given)
    if not Schemas(live).suit(spec):
        raise Invalid("a challenger must have the model's kind, target and field settings")
    return spec


def _check_clocks(specs: list[Spec]) -> None:
    """Variants share their windows, and so their time."""
    roles = {role for spec in specs for role in spec.roles("learn") if role.name == "time"}
    clocks = {is_timed for spec in specs for _, is_timed in spec.timed_windows()}
    if len(roles) > 1 or len(clocks) > 1:
        detail = "a model and its challengers must have one time_field for their windows"
        raise Invalid(detail, field="time_field")


@command("add_challenger", widens=True)
def add_challenger(model: Model, name: str, spec: Json) -> Json:
    parsed = challenger_spec(model.spec, spec)
    _check_clocks([parsed, *(variant.spec for variant in model.variants())])
    if name in model.challengers:
        if model.challengers[name].spec != parsed:
            raise Conflict(f"challenger {name!r} exists with another spec; delete it first")
        return {"created": False}
    if len(model.challengers) >= MAX_CHALLENGERS:
        raise Invalid(f"a model can have {MAX_CHALLENGERS} challengers; delete one first")
    variant = Variant(parsed)
    if spec.get("from"):
        variant.estimator.load(copy.deepcopy(model.live.estimator.state()))
        variant.learner.retune(parsed)
    model.install(variant, name)
    return {"created": True}


@command("drop_challenger", frees_room=True)
def drop_challenger(model: Model, name: str) -> None:
    model.variant(name)
    del model.challengers[name]
    model.follow_specs()


def _restart_comparisons(model: Model) -> None:
    for variant in model.variants():
        variant.comparison = Comparison()


@command("promote")
def promote(model: Model, name: str) -> None:
    model.variant(name)
    model.promote(name)
    _restart_comparisons(model)


@command("erase", frees_room=True)
def erase(model: Model, method: str, hashes: list[int]) -> None:
    if method not in model.kind.erasures:
        raise Invalid(only_for(lambda kind: method in kind.erasures, model.spec))
    for variant in model.variants():
        model.kind.erasures[method](variant.estimator, *hashes)
    model.side.erase(method, hashes)
    if model.snapshots or model.taking_snapshot:
        model.erasures.append(Erasure(model.seq, model.clock, method, hashes))


@command(FORGET_VALUE, frees_room=True)
def forget_value(model: Model, field: str, key: int, hashes: list[int]) -> None:
    """`key` is the value as a window's key, and `hashes` are for the kind's erasure."""
    if FORGET_VALUE in model.kind.erasures:
        erase.run(model, FORGET_VALUE, hashes)
    model.windows.forget(field, key)


@command("reset_metrics")
def reset_metrics(model: Model) -> None:
    model.live.scorecard = scorecard_for(model.spec)


class SavedVariant(NamedTuple):
    """A snapshot or an export, opened."""

    live: Variant
    events: int
    uploads: dict[str, Upload]
    rest: State

    @classmethod
    def open(cls, state: State) -> "SavedVariant":
        rest = dict(state)
        live = Variant.open(take(rest, LIVE))
        counts = rest.pop("events", None), rest.pop("uploads", None)
        try:
            events, uploads = msgspec.convert(counts, tuple[Count, dict[str, Upload]])
        except msgspec.ValidationError:
            raise Damaged("the stored model's counts of events are not valid") from None
        return cls(live, events, uploads, rest)

    def state(self) -> State:
        return self.live.state(LIVE) | {"events": self.events, "uploads": self.uploads}


def open_snapshot(model: Model, state: State, seq: int, erasures: list[Erasure]) -> SavedVariant:
    """As it was saved at `seq`, less what has been erased since."""
    saved = SavedVariant.open(state)
    for erasure in erasures:
        if erasure.seq > seq:
            model.kind.erasures[erasure.method](saved.live.estimator, *erasure.hashes)
    return saved


@command("begin_snapshot")
def begin_snapshot(model: Model, tag: str) -> None:
    if tag not in model.snapshots and len(model.snapshots) >= MAX_SNAPSHOTS:
        raise Invalid(f"a model can have {MAX_SNAPSHOTS} snapshots; delete one first")
    model.taking_snapshot = True


def _prune_erasures(model: Model) -> None:
    oldest = min((snapshot["seq"] for snapshot in model.snapshots.values()), default=model.seq)
    if not model.taking_snapshot:
        model.erasures = [erasure for erasure in model.erasures if erasure.seq > oldest]


@command("finish_snapshot")
def finish_snapshot(model: Model, tag: str, snapshot: Json) -> Json:
    created = tag not in model.snapshots
    model.snapshots[tag] = msgspec.convert(snapshot | {"time": model.clock}, Snapshot)
    model.taking_snapshot = False
    _prune_erasures(model)
    return {"created": created}


@command("finish_scrub", frees_room=True)
def finish_scrub(model: Model, seq: int, manifests: dict[str, str]) -> None:
    """`manifests` hold the snapshots as they are after every erasure up to `seq`."""
    for tag, snapshot in model.snapshots.items():
        snapshot["seq"] = max(snapshot["seq"], seq)
        snapshot["manifest"] = manifests.get(tag, snapshot["manifest"])
    model.taking_snapshot = False
    _prune_erasures(model)


@command("drop_snapshot", frees_room=True)
def drop_snapshot(model: Model, tag: str) -> None:
    _find(model.snapshots, "snapshot", tag)
    del model.snapshots[tag]
    _prune_erasures(model)


def _go_live(model: Model, saved: SavedVariant) -> None:
    model.install(saved.live)
    model.events, model.uploads, model.counts_from_zero = saved.events, saved.uploads, None
    _restart_comparisons(model)


def _snapshot_manifest(model: Model, args: Json) -> str | None:
    return model.snapshots[args["tag"]]["manifest"] if args["tag"] in model.snapshots else None


def _given_manifest(model: Model, args: Json) -> str:
    return str(args["manifest"])


@command("restore", manifest=_snapshot_manifest, widens=True)
def restore(model: Model, tag: str, staged: State | None = None) -> None:
    seq = _find(model.snapshots, "snapshot", tag)["seq"]
    assert staged
    _go_live(model, open_snapshot(model, staged, seq, model.erasures))


@command("replace_model", manifest=_given_manifest, widens=True)
def replace_model(model: Model, manifest: str, staged: State) -> None:
    adopt(model, SavedVariant.open(staged))


@command("merge", manifest=_given_manifest)
def merge(model: Model, manifest: str, staged: State) -> None:
    """Challengers go without these events, as they do without all that came before them."""
    result = BackfillResult.open(staged)
    if not model.uploads.keys().isdisjoint(result.uploads):
        raise Conflict("the model has had one of these files already; nothing was merged")
    model.live.estimator = result.merged_into(model.live.estimator)
    for upload, cursor in result.uploads.items():
        uploads.advance(model, cursor["learned"], upload, 0, cursor["rows"], cursor["mark"])
        model.events += cursor["learned"]
    _restart_comparisons(model)


def exported_state(model: Model) -> State:
    state = model.live_state() | model.windows.state(WINDOWS)
    return state | (model.side_state() if model.side.exported else {})


def adopt(model: Model, exported: SavedVariant) -> None:
    """Unlike a restore, it takes nothing over from the variant that was live."""
    if model.side.exported:
        model.side.load(take(exported.rest, f"{model.side.key}."))
    model.windows.load(take(exported.rest, WINDOWS))
    require(not exported.rest, "other parts")
    model.live = exported.live
    _go_live(model, exported)
    if model.side.exported:
        for name, challenger in model.challengers.items():
            model.install(challenger, name)


@command("expire")
def expire(model: Model) -> None:
    model.side.expire(model)
    model.outcomes.expire(model.clock - model.key_ttl_s)
