"""Creating, describing, changing, moving and deleting models."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rillet.cli import views
from rillet.cli.options import (
    KINDS,
    AsJson,
    Name,
    Settings,
    Url,
    Yes,
    connect,
    option,
    parse_settings,
    parse_spec,
)
from rillet.cli.output import Content, confirm, counted, print_content, report, say
from rillet.errors import Conflict, NotFound

Kind = Annotated[
    str,
    typer.Argument(help=f"{', '.join(KINDS)}, or a spec as JSON.", autocompletion=lambda: KINDS),
]


def create(
    name: Annotated[str, typer.Argument(help="The new model's name.")],
    kind: Kind,
    settings: Settings = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a model."""
    with connect(url) as client:
        model = client.create(name, parse_settings(settings, parse_spec(kind)))
    spec, events = model["spec"], counted(model["events"], "event")
    report(model, as_json, f"{name} is ready: {spec['kind']} ({spec['algorithm']}), {events}.")


def list_(url: Url = None, as_json: AsJson = False) -> None:
    """List the models."""
    with connect(url) as client:
        report(client.models(), as_json, views.print_models)


def show(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Show a model's spec, size and quality."""
    with connect(url) as client:
        report(client.model(name), as_json, views.print_model)


def set_(
    name: Name,
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Change operating settings, keeping what was learned."""
    changes = parse_settings(settings, {})
    with connect(url) as client:
        report(client.update(name, **changes), as_json, f"Set {', '.join(changes)} on {name}.")


def delete(name: Name, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a model with its challengers and snapshots."""
    confirm(f"Delete {name} and all that it has learned?", yes)
    with connect(url) as client:
        client.delete(name)
    report({"deleted": name}, as_json, f"Deleted {name}.")


def metrics(
    name: Name,
    reset: Annotated[bool, option("RESET", "Then start the scores again.", "--reset")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show quality beside a naive baseline, and drifts."""
    with connect(url) as client:
        report(client.metrics(name), as_json, views.print_metrics)
        if reset:
            client.reset_metrics(name)


def _print_summary(summary: Content) -> None:
    shown = {key: value for key, value in summary.items() if key != "fields"}
    if "log_scaled" in summary:
        shown["clusters"] = [*map(views.cluster_row, summary["clusters"])]
    print_content(shown)
    views.print_fields(summary["fields"])


def summary(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Show what was learned, and how each field was read."""
    with connect(url) as client:
        report(client.summary(name), as_json, _print_summary)


def export(
    name: Name,
    file: Annotated[Path, typer.Argument(help="Where to write it; - is standard output.")],
    url: Url = None,
) -> None:
    """Save the live model as one file, to import it elsewhere."""
    from rillet.client.backup import replacing

    with connect(url) as client:
        data = client.export_model(name)
    if file == Path("-"):
        typer.echo(data, nl=False)
        return
    with replacing(file) as output:
        output.write(data)
    say(f"Wrote {counted(len(data), 'byte')} to {file}.")


def import_(
    name: Name,
    file: Annotated[Path, typer.Argument(help="An exported model; - is standard input.")],
    replace: Annotated[
        bool, option("REPLACE", "Replace the model if it exists.", "--replace")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a model from an exported file."""
    data = sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
    with connect(url) as client:
        if not replace:
            with suppress(NotFound):
                client.model(name)
                raise Conflict(f"model {name!r} exists; --replace puts the file in its place")
        model = client.import_model(name, data)
    report(model, as_json, f"Imported {name}, with {counted(model['events'], 'event')}.")


def status(url: Url = None, as_json: AsJson = False) -> None:
    """Check that the service is ready."""
    with connect(url, retry_s=0) as client:
        report(client.ready(), as_json, print_content)
