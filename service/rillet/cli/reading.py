"""What the commands that read a file share: its options, and a progress bar."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from rillet.cli.options import option
from rillet.cli.output import printable, warn
from rillet.events.body import ReadOptions, split_columns

if TYPE_CHECKING:
    from rillet.client.files import File
    from rillet.events.files import Chunk

SHOWN_SKIPS = 10


class ErrorRule(StrEnum):
    FAIL = "fail"
    SKIP = "skip"


FileName = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, JSON, JSON Lines, Parquet, Arrow or xlsx, also gzipped; - is stdin.",
    ),
]
OnError = Annotated[ErrorRule, option("ON_ERROR", "Stop at a bad row, or leave it out.")]
Delimiter = Annotated[
    str | None, option("DELIMITER", "A CSV file's separator: a character, tab, whitespace or ::")
]
Columns = Annotated[
    str | None, option("COLUMNS", "Names the fields of a table with no header: a,b,c.")
]
Decimal = Annotated[str | None, option("DECIMAL", "The decimal mark: . or ,")]
DateFormat = Annotated[str | None, option("DATE_FORMAT", "How dates are written, as in %d/%m/%Y.")]
RowsPerRequest = Annotated[
    int | None,
    option("ROWS_PER_REQUEST", "At most so many at a time; by default it adapts.", min=1),
]


def open_file(
    path: str,
    on_error: ErrorRule,
    delimiter: str | None,
    decimal: str | None,
    date_format: str | None,
    columns: str | None,
    rows_per_request: int | None = None,
) -> "File":
    from rillet.client.files import File

    options = ReadOptions(
        on_error is ErrorRule.SKIP, delimiter, decimal, date_format, split_columns(columns)
    )
    return File(path, options, rows_per_request)


class Progress(NamedTuple):
    show: Callable[[int, float | None], None]
    """Takes the rows done, and their share of all if that is known."""

    def advance(self, chunk: "Chunk") -> None:
        self.show(chunk.first_row + chunk.rows, chunk.progress)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Shown only on a terminal."""
    if not sys.stderr.isatty():
        yield Progress(lambda rows, share: None)
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=None, rows=0)

        def show(rows: int, share: float | None) -> None:
            bar.update(task, total=None if share is None else 1, completed=share, rows=rows)

        yield Progress(show)


def warn_of_skips(skipped: Sequence[Mapping[str, Any]], count: int) -> None:
    for skip in skipped[:SHOWN_SKIPS]:
        warn(f"skipped row {skip['row']}: {skip['detail']}")
    if count > SHOWN_SKIPS:
        warn(f"skipped {count - SHOWN_SKIPS:,} more")
