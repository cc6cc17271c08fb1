"""Compares specs on a file, in models that last only as long as the command."""

import shutil
import sys
import time
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rillet.cli import reading, views
from rillet.cli.failures import terminating_gently
from rillet.cli.options import AsJson, Settings, Url, connect, parse_settings, parse_spec
from rillet.cli.output import Content, print_table, report, warn
from rillet.errors import NotFound, RilletError

if TYPE_CHECKING:
    from rillet import Client

Specs = Annotated[
    list[str],
    typer.Argument(
        metavar="SPEC...", help="A kind with any settings, as in 'classifier l2=0.1', or JSON."
    ),
]


def _discard(client: "Client", name: str) -> None:
    try:
        with suppress(NotFound):
            client.delete(name)
    except RilletError as error:
        warn(f"the model {name} may be left over: {error.detail}")


def _spooled(stack: ExitStack, path: str) -> str:
    """A pipe is kept on disk, so that every spec can read it."""
    if path != "-" and Path(path).is_file():
        return path
    copy = Path(stack.enter_context(TemporaryDirectory())) / Path(path).name
    with (
        nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as source,
        copy.open("wb") as spool,
    ):
        shutil.copyfileobj(source, spool)
    return str(copy)


def _print_results(results: list[Content]) -> None:
    rows = []
    for result in results:
        metrics = result["metrics"]
        headline = views.headline(metrics)
        others = {k: v for k, v in metrics["overall"].items() if k != metrics["measure"]}
        rows.append({"spec": result["given"], **headline, **others, "seconds": result["seconds"]})
    print_table(rows)


def evaluate(
    path: reading.FileName,
    specs: Specs,
    settings: Settings = None,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare specs on a file, leaving no model behind.

    Each row is predicted before it is learned. --set applies to every spec.
    """
    from rillet.client.upload import send_file

    parsed = [parse_settings(settings, {}) | parse_spec(spec) for spec in specs]
    names = [f"evaluate-{token_hex(8)}" for _ in specs]
    results: list[dict[str, Any]] = []
    with terminating_gently(), ExitStack() as stack:
        client = stack.enter_context(connect(url))
        file = reading.open_file(
            _spooled(stack, path), on_error, delimiter, decimal, date_format, columns
        )
        client.ready()
        for name, spec in zip(names, parsed, strict=True):
            stack.callback(_discard, client, name)
            client.create(name, spec)
        for name, given in zip(names, specs, strict=True):
            started = time.monotonic()
            with reading.progress_bar(given) as progress:
                tally = send_file(client, name, file, on_chunk=progress.advance)
            seconds = round(time.monotonic() - started, 2)
            reading.warn_of_skips(tally.skipped, tally.skipped_rows)
            model = client.model(name)
            scores = {"spec": model["spec"], "events": model["events"], "metrics": model["metrics"]}
            results.append({"given": given, **scores, "seconds": seconds})
    report(results, as_json, _print_results)
