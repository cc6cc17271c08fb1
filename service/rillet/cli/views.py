"""Replies about a model's quality, laid out for reading."""

from typing import Any

from rillet.cli.output import Content, cell, print_pairs, print_table

_SPANS = {
    "overall": "overall",
    "baseline": "baseline",
    "recent": "recent",
    "recent_baseline": "recent baseline",
}
_LISTED_FIELDS = 40


def headline(metrics: Content) -> dict[str, Any]:
    """The model's main measure, beside the naive baseline's."""
    measure = metrics["measure"]
    spans = {span: metrics[span].get(measure) for span in ("overall", "recent", "baseline")}
    return {"measure": measure} | spans


def print_quality(metrics: Content, title: str = "quality") -> None:
    rows = [
        {"measure": measure} | {name: metrics[span].get(measure) for span, name in _SPANS.items()}
        for measure in metrics["overall"]
    ]
    print_table(rows, title)


def print_metrics(metrics: Content) -> None:
    print_quality(metrics)
    for number, step in enumerate(metrics.get("steps", [])[:-1], 1):
        print_quality(step, f"step {number}: {step['kind']}")
    for table in "thresholds", "calibration":
        if metrics.get(table):
            print_table(metrics[table], table)
    if any(metrics.get("labels", {}).values()):
        print_pairs(metrics["labels"], "late labels")
    if metrics.get("drifts"):
        print_table(metrics["drifts"], "drifts")


def print_fields(fields: list[Content]) -> None:
    """A field that was read in several ways shows how often it was read in each."""
    rows = [
        {
            "field": field["name"],
            "read as": field["read_as"] if len(field["read_as"]) > 1 else field["type"],
            "missing": field["missing"],
            "distinct": field["distinct"],
        }
        for field in fields[:_LISTED_FIELDS]
    ]
    if rows:
        shown = f" (the first {len(rows)} of {len(fields):,})" if len(fields) > len(rows) else ""
        print_table(rows, f"fields{shown}")


def cluster_row(cluster: Content) -> Content:
    def fact(told: Content) -> str:
        if "value" in told:
            return f"{told['field']} {told['value']}: {told['share']:.0%} ({told['overall']:.0%})"
        return f"{told['field']} {cell(told['mean'])} ({cell(told['overall'])})"

    return {
        "cluster": cluster["cluster"],
        "size": cluster["size"],
        "set apart by (all events)": "; ".join(map(fact, cluster["distinctive"])),
        "centre": cluster["centre"],
    }


def print_model(model: Content) -> None:
    print_pairs({key: model[key] for key in ("name", "events", "memory_bytes")})
    print_pairs(model["spec"], "spec")
    print_metrics(model["metrics"])


def print_models(models: list[Content]) -> None:
    rows = [
        {
            "name": model["name"],
            "kind": model["spec"]["kind"],
            "algorithm": model["spec"]["algorithm"],
            "events": model["events"],
            **headline(model["metrics"]),
            **{key: model[key] for key in ("stale", "error") if key in model},
        }
        for model in models
    ]
    print_table(rows)


def print_challengers(challengers: list[Content]) -> None:
    rows = [
        {
            "name": challenger["name"],
            "algorithm": challenger["spec"]["algorithm"],
            **challenger["comparison"],
            **headline(challenger["metrics"]),
        }
        for challenger in challengers
    ]
    print_table(rows)
