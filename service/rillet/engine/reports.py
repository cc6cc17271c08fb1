"""A model described for users. Nothing here changes it."""

from datetime import UTC, datetime

from rillet.engine.model import Model
from rillet.learners.base import Json


def _counters(model: Model) -> Json:
    counters: Json = {"deduplicated": model.deduplicated} if model.spec.dedupe_s else {}
    return counters | model.side.counters(model)


def info(model: Model) -> Json:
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
    return (
        model.live.scorecard.report(model.live.estimator)
        | _counters(model)
        | model.side.report(model)
    )


def summary(model: Model) -> Json:
    own = model.spec.timed_windows()
    windows = [one.summary() for one in model.windows.all if (one.window, one.is_timed) in own]
    about = {"events": model.events} | ({"windows": windows} if windows else {})
    return about | model.live.estimator.summary() | model.side.report(model)


def challenger(model: Model, name: str) -> Json:
    variant = model.variant(name)
    comparison = variant.comparison.report()
    return {
        "name": name,
        "spec": variant.spec.as_json(),
        "events": variant.estimator.fields.rows,
        "metrics": variant.scorecard.headline(variant.estimator),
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
