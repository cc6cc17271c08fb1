"""The command that teaches a model a file."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from rillet.cli import reading, views
from rillet.cli.failures import terminating_gently
from rillet.cli.options import AsJson, Name, Url, connect, option
from rillet.cli.output import counted, print_lines, say, warn
from rillet.errors import Invalid, Malformed, TooLarge

if TYPE_CHECKING:
    from rillet.client.upload import Tally


def _advice(failure: BaseException, tally: "Tally", again: bool) -> list[str]:
    from rillet.client.session import Unconfirmed
    from rillet.client.upload import FileChanged

    if isinstance(failure, FileChanged):
        return [
            "Nothing was learned. If this is other data, --again sends all of it. If it is the"
            f" same file, edited, --skip-rows {failure.rows} goes on where it stopped."
        ]
    certainty = " for certain" if isinstance(failure, Unconfirmed) else ""
    advice = [f"Learned {counted(tally.learned, 'row')}{certainty}."]
    if done := tally.earlier + tally.rows:
        how = "without --again" if again and tally.rows else "again"
        advice.append(f"The file is sent up to row {done}; run the command {how} to go on.")
    if isinstance(failure, Invalid | Malformed) and failure.row:
        advice.append("Fix the row first, or leave bad rows out with --on-error skip.")
    elif isinstance(failure, TooLarge):
        advice.append("--rows-per-request makes requests smaller.")
    return advice


def _outcome(tally: "Tally", seconds: float) -> str:
    parts = [f"Learned {counted(tally.learned, 'row')} in {seconds:.1f} s"]
    if tally.earlier and tally.rows:
        parts.append(f"went on after row {tally.earlier}")
    if tally.skipped_rows:
        parts.append(f"skipped {tally.skipped_rows:,}")
    if tally.deduplicated:
        parts.append(f"dropped {tally.deduplicated:,} whose ids had been seen")
    return f"{'; '.join(parts)}."


def send(
    name: Name,
    path: reading.FileName,
    again: Annotated[
        bool, option("AGAIN", "Send every row, even if the model has had it.", "--again")
    ] = False,
    skip_rows: Annotated[int, option("SKIP_ROWS", "Leave out the first rows.", min=0)] = 0,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    rows_per_request: reading.RowsPerRequest = None,
    retry_s: Annotated[
        float | None, option("RETRY_S", "How long to wait out a failure.", min=0)
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Learn from a file, or from the rest of it.

    The model knows which rows of the file it has had, so running this again never repeats them.
    """
    from rillet.client.upload import Tally, send_file

    file = reading.open_file(
        path, on_error, delimiter, decimal, date_format, columns, rows_per_request
    )
    tally, started = Tally(), time.monotonic()
    with connect(url, retry_s=retry_s) as client:
        try:
            with terminating_gently(), reading.progress_bar(path) as progress:
                send_file(
                    client,
                    name,
                    file,
                    tally,
                    again=again,
                    skip_rows=skip_rows,
                    on_chunk=progress.advance,
                )
        except BaseException as failure:
            for sentence in _advice(failure, tally, again):
                failure.add_note(sentence)
            if as_json:
                print_lines([asdict(tally) | {"finished": False}])
            raise
        finally:
            reading.warn_of_skips(tally.skipped, tally.skipped_rows)
        seconds = time.monotonic() - started
        if not tally.rows:
            repeated = f"{name} has had all {tally.earlier:,} rows already; --again sends them anew"
            warn(repeated if tally.earlier else "the file has no rows")
        if not as_json:
            say(_outcome(tally, seconds))
        model, fields = client.model(name), client.summary(name)["fields"]
    if as_json:
        about = {"events": model["events"], "fields": fields, "metrics": model["metrics"]}
        print_lines([asdict(tally) | {"finished": True} | about])
    elif tally.rows:
        views.print_fields(fields)
        views.print_quality(model["metrics"])
