"""Choosing among candidates in a context: ranking them, or having a bandit decide."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from rillet.cli.options import AsJson, Challenger, Name, Url, connect, option
from rillet.cli.output import Content, print_pairs, print_table, report, warn
from rillet.errors import Invalid

if TYPE_CHECKING:
    from rillet.client.clients import Client

Context = Annotated[str, option("CONTEXT", 'The shared fields, as in {"city": "Oslo"}.')]


def _object(text: str, what: str) -> dict[str, Any]:
    import msgspec

    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.MsgspecError as error:
        raise Invalid(f"{what} must be a JSON object: {error}") from None


def _rows(client: "Client", name: str, path: str) -> list[dict[str, Any]]:
    from dataclasses import replace

    from rillet.client.files import File, rows_of
    from rillet.events.schema import Role, normal_text

    schema = replace(client.schema(name, "predict"), roles=(Role("id", ("id",), "id"),))
    rows: list[dict[str, Any]] = []
    for chunk in File(path).chunks(schema):
        held = rows_of(chunk)
        rows += [_object(r, "a row") for r in held] if isinstance(held, list) else held.to_pylist()
    return [{normal_text(field): value for field, value in row.items()} for row in rows]


def _print_ranking(ranking: Content) -> None:
    if fields := ranking.get("unknown_fields"):
        warn(f"warning: the model has never learned {', '.join(map(repr, fields))}")
    print_table(ranking["items"])


def rank(
    name: Name,
    path: Annotated[str, typer.Argument(metavar="FILE", help="Candidates, each with an id.")],
    context: Context = "{}",
    n: Annotated[int, option("N", "How many of the best.", "--n", "-n")] = 10,
    label: Annotated[str | None, option("LABEL", "The class whose probability counts.")] = None,
    challenger: Challenger = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score a file's rows in one context, and list the best."""
    with connect(url) as client:
        asked = _object(context, "--context"), _rows(client, name, path), n
        ranking = client.rank(name, *asked, label=label, challenger=challenger)
    report(ranking, as_json, _print_ranking)


def _print_decision(decision: Content) -> None:
    print_pairs({"event_id": decision["event_id"]})
    print_table(decision["actions"])


def decide(
    name: Name,
    actions: Annotated[list[str], typer.Argument(help='Ids, or as in {"id": "a", "price": 4}.')],
    context: Context = "{}",
    n: Annotated[int, option("N", "How many to choose.", "--n", "-n")] = 1,
    event_id: Annotated[str | None, option("EVENT_ID", "By default one is made.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Have a bandit choose. Send the reward with `rillet label`."""
    offered = [_object(one, "an action") if one.startswith("{") else one for one in actions]
    with connect(url) as client:
        decision = client.decide(name, _object(context, "--context"), offered, n, event_id=event_id)
    report(decision, as_json, _print_decision)
