"""The command that teaches a model large files in parallel."""

import os
import time
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rillet.cli import reading
from rillet.cli.failures import terminating_gently
from rillet.cli.options import AsJson, Name, Url, connect, option
from rillet.cli.output import counted, print_lines, say, warn
from rillet.errors import Invalid, Malformed, RilletError
from rillet.events.body import ReadOptions, split_columns
from rillet.startup import NUMERIC_ENVIRONMENT, loading_for_good

if TYPE_CHECKING:
    from rillet.backfill.run import Backfill

MAX_PROCESSES = 1024


def _learned(run: "Backfill") -> int:
    return sum(tally.learned for tally in (run.merged | run.sent).values())


def _advice(failure: BaseException, run: "Backfill") -> str:
    from rillet.client.upload import FileChanged

    if isinstance(failure, FileChanged):
        return "If it holds other data, backfill that file by itself with --again."
    if isinstance(failure, Invalid | Malformed) and failure.row:
        return (
            f"Learned {counted(_learned(run), 'row')}. Fix the row, or leave bad rows out with"
            " --on-error skip, and run the command again."
        )
    return "Running the command again, without --again, repeats no row that was learned."


def backfill(
    name: Name,
    paths: Annotated[list[Path], typer.Argument(metavar="FILES...", help="As for send, in order.")],
    scheduler: Annotated[
        str | None, option("SCHEDULER", "A Dask cluster whose workers see the same files.")
    ] = None,
    processes: Annotated[
        int | None,
        option("PROCESSES", "Local workers; by default one a core.", min=1, max=MAX_PROCESSES),
    ] = None,
    again: Annotated[
        bool, option("AGAIN", "Learn every row, even if the model has had it.", "--again")
    ] = False,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Learn from large files in parallel, while the model keeps serving.

    The model knows which files it has had, so running this again never repeats them.
    """
    if scheduler and processes:
        raise typer.BadParameter("give --scheduler or --processes, not both")
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise RilletError("backfill needs Dask, which the extra rillet[backfill] installs")
    started = time.monotonic()
    # For the merges in this process as well as for local workers.
    os.environ.update(NUMERIC_ENVIRONMENT)
    if not scheduler:
        from rillet.backfill.parent import start_parent

        start_parent()
    with loading_for_good():
        from rillet.backfill.run import Backfill
        from rillet.backfill.workers import Workers

    options = ReadOptions(
        on_error is reading.ErrorRule.SKIP, delimiter, decimal, date_format, split_columns(columns)
    )
    with (
        terminating_gently(),
        connect(url) as client,
        closing(Workers(scheduler, processes)) as workers,
        reading.progress_bar(name) as progress,
    ):
        run = Backfill(client, name, workers, warn, progress.show)
        try:
            run.run(paths, options, again)
        except BaseException as failure:
            failure.add_note(_advice(failure, run))
            raise
        events = client.model(name)["events"]
    tallies = run.merged | run.sent
    for path, tally in tallies.items():
        if tally.skipped_rows:
            warn(f"in {path}:")
            reading.warn_of_skips(tally.skipped, tally.skipped_rows)
    if as_json:
        files = [
            {"path": str(path), "merged": path in run.merged} | asdict(tally)
            for path, tally in tallies.items()
        ]
        print_lines([{"learned": _learned(run), "events": events, "files": files}])
    else:
        how = f"merged {counted(len(run.merged), 'file')} and sent {len(run.sent)}"
        say(
            f"Learned {counted(_learned(run), 'row')} in {time.monotonic() - started:.1f} s; {how}."
        )
