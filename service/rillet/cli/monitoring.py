"""An anomaly model's incidents, flagged events, keys and forecasts."""

from itertools import islice
from typing import Annotated, Literal

import typer

from rillet.cli.options import AsJson, Name, Url, connect, option
from rillet.cli.output import Content, cell, print_table, report
from rillet.errors import Invalid

After = Annotated[int | None, option("AFTER", "Only those after this id.", min=0)]
Count = Annotated[int | None, option("N", "How many at most.", "--n", "-n", min=1)]
Follow = Annotated[bool, option("FOLLOW", "Print them as they come.", "--follow", "-f")]
Key = Annotated[str | None, option("FOR_KEY", "Only this key's.")]
Since = Annotated[str | None, option("SINCE", "Only from this time on, such as 2025-03-01.")]


def _check_following(since: str | None) -> None:
    if since:
        raise Invalid("--follow starts from now, or from --after; it does not take --since")


def _reasons(anomaly: Content) -> str:
    return ", ".join(f"{reason['field']} {reason['share']:.0%}" for reason in anomaly["reasons"])


def _print_anomalies(flagged: list[Content]) -> None:
    print_table([{**each, "id": str(each["id"]), "reasons": _reasons(each)} for each in flagged])


def anomalies(
    name: Name,
    key: Key = None,
    since: Since = None,
    after: After = None,
    count: Count = None,
    follow: Follow = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the latest flagged events, or follow them."""
    with connect(url) as client:
        if not follow:
            listed = client.anomalies(name, key=key, since=since, after=after, limit=count)
            report(listed, as_json, _print_anomalies)
            return
        _check_following(since)
        for anomaly in islice(client.follow_anomalies(name, after=after, key=key), count):
            names = " ".join(filter(None, (anomaly["key"], anomaly["event_id"])))
            place = f"{anomaly['id']}  {anomaly['time']}  {names}".rstrip()
            report(anomaly, as_json, f"{place}  score {anomaly['score']:.4g}  {_reasons(anomaly)}")


def _print_incidents(listed: list[Content]) -> None:
    print_table([{**each, "id": str(each["id"])} for each in listed])


def _sentence(incident: Content) -> str:
    words = [str(incident["id"]), incident["ended"] or incident["started"], incident["state"]]
    words += filter(None, [incident["key"], incident["field"], incident["cause"]])
    numbers = [name for name in ("value", "expected", "severity") if incident[name] is not None]
    return "  ".join([*words, *(f"{name} {cell(incident[name])}" for name in numbers)])


def incidents(
    name: Name,
    state: Annotated[Literal["open", "resolved"] | None, option("STATE", "Only these.")] = None,
    key: Key = None,
    since: Since = None,
    after: After = None,
    count: Count = None,
    follow: Follow = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the latest incidents, or follow them as they open and resolve."""
    with connect(url) as client:
        if not follow:
            listed = client.incidents(
                name, state=state, key=key, since=since, after=after, limit=count
            )
            report(listed, as_json, _print_incidents)
            return
        _check_following(since)
        changes = client.follow_incidents(name, state=state, key=key, after=after)
        for incident in islice(changes, count):
            report(incident, as_json, _sentence(incident))


def accept(
    name: Name,
    incident: Annotated[int, typer.Argument(help="The incident's id.", min=1)],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Resolve an incident, and take the new level as normal."""
    with connect(url) as client:
        accepted = client.accept(name, incident)
    report(accepted, as_json, _sentence(accepted))


def keys(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """List an anomaly model's keys, and when each last reported."""
    with connect(url) as client:
        report(client.keys(name), as_json, print_table)


def forecast(
    name: Name,
    key: Annotated[str | None, option("FOR_KEY", "Needed if the model has a key_field.")] = None,
    steps: Annotated[int, option("STEPS", "How many steps ahead.", min=1)] = 24,
    step_s: Annotated[float | None, option("STEP_S", "By default the key's own pace.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Forecast a series, with 90% intervals."""
    with connect(url) as client:
        report(client.forecast(name, key, steps=steps, step_s=step_s), as_json, print_table)
