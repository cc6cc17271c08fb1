"""Lists for every user in a file."""

import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rillet.cli import reading
from rillet.cli.output import print_lines, warn
from rillet.errors import Invalid
from rillet.events.schema import Role, Schema, normal_text

if TYPE_CHECKING:
    from rillet import Client

USERS_AT_A_TIME = 2000
_PLAIN_SUFFIXES = {"", ".txt", ".csv"}
_SAMPLED_LINES = 20
"""More than one, since a table can have notes above its header."""
_TABLE_MARKS = frozenset(',;\t"{[')


def _from_table(path: str, field: str) -> Iterator[str]:
    from rillet.cli.records import read_fields
    from rillet.client.files import File

    schema = Schema((Role("user", (field,), "id"),), features=False)
    for number, [user] in enumerate(read_fields(File(path).chunks(schema), [field]), 1):
        if not user:
            raise Invalid(f"the required field {field!r} is missing", row=number, field=field)
        yield user


def read_users(path: str, field: str) -> Iterator[str]:
    """One id a line, or the users' column of any table that `rillet send` reads."""
    if path == "-" or Path(path).suffix.lower() in _PLAIN_SUFFIXES:
        with sys.stdin if path == "-" else Path(path).open(encoding="utf-8-sig") as lines:
            ids = filter(None, map(str.strip, lines))
            first = [*islice(ids, _SAMPLED_LINES)]
            if path == "-" or all(map(_TABLE_MARKS.isdisjoint, first)):
                has_header = bool(first) and normal_text(first[0]) == field
                yield from chain(first[has_header:], ids)
                return
    yield from _from_table(path, field)


def warn_of_notes(reply: Any, warned: set[str]) -> None:
    """Of what the catalogue could not do, unless that has been said."""
    notes = [f"no item has the field {field!r}" for field in reply.get("unknown_fields", ())]
    if resend := reply.get("resend"):
        notes.append(f"for {', '.join(resend['fields'])}, {resend['detail']}")
    for note in notes:
        if note not in warned:
            warn(f"warning: {note}")
    warned.update(notes)


def print_lists(client: "Client", name: str, path: str, n: int, filters: dict[str, Any]) -> None:
    users = read_users(path, client.model(name)["spec"].get("user_field", "user"))
    done, warned = 0, set[str]()
    with reading.progress_bar(path) as progress:
        while some := [*islice(users, USERS_AT_A_TIME)]:
            reply = client.recommend_many(name, some, n, **filters)
            warn_of_notes(reply, warned)
            print_lines(reply["lists"])
            done += len(some)
            progress.show(done, None)
