"""All that commands print. Users' text stays text: no markup, no terminal escapes."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import typer

Content = Mapping[str, Any]
MISSING = "-"
_UNLIMITED_WIDTH = 10_000
_LISTED_MEMBERS = 12
_LEFT_RAW_BY_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c).strip("'") for c in text)


def say(message: str) -> None:
    typer.echo(printable(message))


def warn(message: str) -> None:
    typer.echo(printable(message), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def confirm(question: str, yes: bool) -> None:
    """A script is not asked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(question), abort=True, err=True)


def print_lines(values: Iterable[Any]) -> None:
    """One line of JSON for each."""
    import msgspec

    lines = msgspec.json.Encoder().encode_lines(values)
    if not lines.isascii():
        lines = _LEFT_RAW_BY_JSON.sub(lambda c: f"\\u{ord(c[0]):04x}", lines.decode()).encode()
    typer.echo(lines, nl=False)


def cell(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, dict):
        return cell([f"{key}: {_member(member)}" for key, member in value.items()])
    if isinstance(value, list):
        more = [f"and {len(value) - _LISTED_MEMBERS} more"] if len(value) > _LISTED_MEMBERS else []
        return ", ".join([*map(_member, value[:_LISTED_MEMBERS]), *more]) or MISSING
    return printable(str(value))


def _member(value: Any) -> str:
    return f"({cell(value)})" if isinstance(value, dict | list) else cell(value)


def print_table(rows: Sequence[Content], title: str = "", header: bool = True) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_header=header, show_edge=False, pad_edge=False)
    keys = dict.fromkeys(key for row in rows for key in row)
    for key in keys:
        is_numeric = header and all(type(row.get(key) or 0) in (int, float) for row in rows)
        table.add_column(
            Text(cell(key)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(cell(row.get(key))) for key in keys))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    if title:
        console.print(Text(f"\n{printable(title)}", style="bold"))
    console.print(table if rows else "none")


def print_pairs(content: Content, title: str = "") -> None:
    print_table([{"key": key, "value": value} for key, value in content.items()], title, False)


def print_content(content: Content) -> None:
    """Any reply: a table for each list of objects, after its other members."""
    tables = {
        key: value
        for key, value in content.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    if pairs := {key: value for key, value in content.items() if key not in tables}:
        print_pairs(pairs)
    for key, rows in tables.items():
        print_table(rows, key)


def report(content: Any, as_json: bool, readable: Callable[[Any], None] | str) -> None:
    """Prints a reply as JSON, or else by a function or as a sentence."""
    if isinstance(content, dict) and content.get("stale"):
        warn("warning: the service cannot reach Redis, so this may be out of date")
    if as_json:
        print_lines([content])
    elif isinstance(readable, str):
        say(readable)
    else:
        readable(content)
