"""Lists that a model gives: items and anomalies."""

from itertools import islice
from typing import Annotated, Any

import typer

from rillet.cli.options import AsJson, Name, Url, connect, option
from rillet.cli.output import Content, print_content, print_table, report

Count = Annotated[int, option("N", "How many items.", "--n", "-n")]
Offset = Annotated[int, option("OFFSET", "How many of the best to skip.")]
Exclude = Annotated[list[str] | None, option("EXCLUDE", "An item to leave out; repeatable.")]
Category = Annotated[list[str] | None, option("CATEGORY", "Only this category; repeatable.")]
Candidate = Annotated[list[str] | None, option("CANDIDATE", "Rank only this item; repeatable.")]
IncludeSeen = Annotated[bool, option("INCLUDE_SEEN", "Keep seen items.", "--include-seen")]


def _given(**filters: Any) -> dict[str, Any]:
    return {key: value for key, value in filters.items() if value}


def recommend(
    name: Name,
    user: Annotated[str | None, typer.Argument(help="Left out for an unknown visitor.")] = None,
    recent: Annotated[list[str] | None, option("RECENT", "An item of this visit.")] = None,
    n: Count = 10,
    offset: Offset = 0,
    exclude: Exclude = None,
    category: Category = None,
    candidate: Candidate = None,
    include_seen: IncludeSeen = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the best items for a user or a visit."""
    lists = _given(recent=recent, exclude=exclude, category=category, candidate=candidate)
    with connect(url) as client:
        items = client.recommend(name, user, n, offset=offset, include_seen=include_seen, **lists)
    report(items, as_json, print_content)


def similar(
    name: Name,
    item: str,
    n: Count = 10,
    offset: Offset = 0,
    exclude: Exclude = None,
    category: Category = None,
    candidate: Candidate = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the items that go with an item."""
    lists = _given(exclude=exclude, category=category, candidate=candidate)
    with connect(url) as client:
        report(client.similar(name, item, n, offset=offset, **lists), as_json, print_content)


def _reasons(anomaly: Content) -> str:
    return ", ".join(f"{reason['field']} {reason['share']:.0%}" for reason in anomaly["reasons"])


def _print_anomalies(flagged: list[Content]) -> None:
    print_table([{**each, "id": str(each["id"]), "reasons": _reasons(each)} for each in flagged])


def anomalies(
    name: Name,
    after: Annotated[int | None, option("AFTER", "Only those after this id.", min=0)] = None,
    count: Annotated[int | None, option("N", "How many at most.", "--n", "-n", min=1)] = None,
    follow: Annotated[bool, option("FOLLOW", "Print them as they come.", "--follow", "-f")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the latest flagged events, or follow them."""
    with connect(url) as client:
        if not follow:
            report(client.anomalies(name, after=after, limit=count), as_json, _print_anomalies)
            return
        for anomaly in islice(client.follow_anomalies(name, after=after), count):
            names = " ".join(filter(None, (anomaly["key"], anomaly["event_id"])))
            place = f"{anomaly['id']}  {anomaly['time']}  {names}".rstrip()
            report(anomaly, as_json, f"{place}  score {anomaly['score']:.4g}  {_reasons(anomaly)}")
