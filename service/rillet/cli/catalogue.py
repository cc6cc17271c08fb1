"""Reading what a recommender holds: its catalogue, and one user."""

from typing import Annotated

import typer

from rillet.cli.options import AsJson, Name, Url, connect
from rillet.cli.output import print_content, print_lines, print_pairs, report

PAGE = 1000


def catalogue(
    name: Name,
    item: Annotated[str | None, typer.Argument(help="Left out for all of them.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show one item of a recommender's catalogue, or print a line of JSON for each."""
    with connect(url) as client:
        if item is not None:
            report(client.item(name, item), as_json, print_pairs)
            return
        offset: int | None = 0
        while offset is not None:
            page = client.items(name, offset=offset, limit=PAGE)
            print_lines(page["items"])
            offset = page["next"]


def user(name: Name, user: str, url: Url = None, as_json: AsJson = False) -> None:
    """Show all that a recommender holds on a user."""
    with connect(url) as client:
        report(client.user(name, user), as_json, print_content)
