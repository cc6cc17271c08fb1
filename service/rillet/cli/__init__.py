"""The `rillet` command. Importing it loads neither Numba nor River.

Commands import the client and Rich when they run, so that help and completion stay instant.
"""

import os
from typing import Annotated

import typer

from rillet.cli import (
    answers,
    backfill,
    backup,
    catalogue,
    choosing,
    demo,
    evaluate,
    forgetting,
    models,
    monitoring,
    rows,
    send,
    serve,
    versions,
)
from rillet.cli.failures import Commands

app = typer.Typer(
    name="rillet",
    cls=Commands,
    help="Rillet learns from a stream of events, and answers with what it has learned so far.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serve.serve)
app.command()(demo.demo)
app.command("compile")(serve.compile_)
app.command()(models.status)
app.command()(models.create)
app.command()(send.send)
app.command()(backfill.backfill)
app.command()(rows.predict)
app.command()(choosing.rank)
app.command()(choosing.decide)
app.command()(evaluate.evaluate)
app.command("list")(models.list_)
app.command()(models.show)
app.command("set")(models.set_)
app.command()(models.delete)
app.command()(models.metrics)
app.command()(models.summary)
app.command()(rows.label)
app.command()(rows.items)
app.command()(catalogue.catalogue)
app.command()(catalogue.user)
app.command()(answers.recommend)
app.command()(answers.similar)
app.command()(monitoring.incidents)
app.command()(monitoring.accept)
app.command()(monitoring.anomalies)
app.command()(monitoring.keys)
app.command()(monitoring.forecast)
app.command()(forgetting.merge)
app.command()(models.export)
app.command("import")(models.import_)
app.command()(backup.backup)
app.command()(backup.restore)
app.add_typer(versions.challengers, name="challengers")
app.add_typer(versions.snapshots, name="snapshots")
app.add_typer(forgetting.forget, name="forget")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"rillet {version('rillet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the release.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Kubernetes sets this in every pod beside a Service named rillet.
    if os.environ.get("RILLET_PORT", "").startswith("tcp://"):
        del os.environ["RILLET_PORT"]
    app(prog_name="rillet")
