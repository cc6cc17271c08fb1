"""Removing one user, item, key, value or remembered event from a model."""

from typing import Annotated

import typer

from rillet.cli.options import AsJson, Name, Url, connect
from rillet.cli.output import report

forget = typer.Typer(no_args_is_help=True, help="Remove one thing from a model.")


@forget.command()
def user(name: Name, user: str, url: Url = None, as_json: AsJson = False) -> None:
    """Forget a recommender's user."""
    with connect(url) as client:
        client.forget_user(name, user)
    report({"forgotten": user}, as_json, f"Forgot the user {user}.")


@forget.command()
def item(name: Name, item: str, url: Url = None, as_json: AsJson = False) -> None:
    """Remove a recommender's item, with what was learned of it."""
    with connect(url) as client:
        client.forget_item(name, item)
    report({"forgotten": item}, as_json, f"Forgot the item {item}.")


@forget.command()
def key(name: Name, key: str, url: Url = None, as_json: AsJson = False) -> None:
    """Forget one key of an anomaly model."""
    with connect(url) as client:
        client.forget_key(name, key)
    report({"forgotten": key}, as_json, f"Forgot the key {key}.")


@forget.command()
def event(name: Name, event_id: str, url: Url = None, as_json: AsJson = False) -> None:
    """Drop a remembered event, so that it is never learned."""
    with connect(url) as client:
        client.drop_pending(name, event_id)
    report({"forgotten": event_id}, as_json, f"Dropped the event {event_id}.")


@forget.command()
def value(name: Name, field: str, value: str, url: Url = None, as_json: AsJson = False) -> None:
    """Forget one value of a field, such as a user's id, with its weights and windows."""
    with connect(url) as client:
        client.forget_value(name, field, value)
    report({"forgotten": value}, as_json, f"Forgot {field} {value}.")


def merge(
    name: Name,
    user: Annotated[str, typer.Argument(help="The account that gets the history.")],
    visitor: Annotated[str, typer.Argument(help="The id that has it now.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Move a visitor's history to an account."""
    with connect(url) as client:
        report(client.merge_users(name, user, visitor), as_json, f"Merged {visitor} into {user}.")
