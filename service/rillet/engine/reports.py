"""A model described for users. Nothing here changes it."""

from datetime import UTC, datetime

from rillet.engine.commands import challenger_slot
from rillet.engine.feed import Feed
from rillet.engine.model import Model
from rillet.errors import Invalid
from rillet.learners.base import Json
from rillet.learners.recommend.base import Recommender


def _counters(model: Model) -> Json:
    counters: Json = {"deduplicated": model.deduplicated} if model.spec.dedupe_s else {}
    if model.pending:
        counters["labels"] = model.pending.report()
    if isinstance(model.live.learner, Recommender):
        counters |= model.live.learner.counts()
    return counters


def card(model: Model) -> Json:
    scorecard = model.live.scorecard
    last_drifts = [*{drift["field"]: drift for drift in scorecard.drifts}.values()]
    drift = {"drift_count": scorecard.drift_count, "last_drifts": last_drifts}
    return {
        "spec": model.spec.as_json(),
        "events": model.events,
        "metrics": scorecard.headline(model.live.estimator) | drift | _counters(model),
        "memory_bytes": model.array_bytes(),
    }


def metrics(model: Model) -> Json:
    return model.live.scorecard.report(model.live.estimator) | _counters(model)


def summary(model: Model) -> Json:
    return {"events": model.events} | model.live.estimator.summary()


def challenger(model: Model, name: str) -> Json:
    slot = challenger_slot(model, name)
    comparison = slot.comparison.report()
    return {
        "name": name,
        "spec": slot.spec.as_json(),
        "events": slot.estimator.fields.rows,
        "metrics": slot.scorecard.headline(slot.estimator),
        "comparison": comparison,
        "verdict": comparison["verdict"],
    }


def challengers(model: Model) -> Json:
    return {"challengers": [challenger(model, name) for name in model.challengers]}


def snapshots(model: Model) -> Json:
    listed = [
        {
            "tag": tag,
            "events": snapshot["events"],
            "time": datetime.fromtimestamp(snapshot["time"], UTC).isoformat(timespec="seconds"),
            "size_bytes": snapshot["size"],
        }
        for tag, snapshot in model.snapshots.items()
    ]
    return {"snapshots": listed}


def feed(model: Model) -> Feed:
    if not model.feed:
        raise Invalid(f"only an anomaly model flags events; this one's kind is {model.spec.kind}")
    return model.feed


def recommender(model: Model) -> Recommender:
    if not isinstance(model.live.learner, Recommender):
        raise Invalid(f"only a recommender lists items; this model's kind is {model.spec.kind}")
    return model.live.learner
