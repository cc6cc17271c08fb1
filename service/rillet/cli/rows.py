"""The other commands that post a file's rows: predictions, labels and items."""

from typing import TYPE_CHECKING, Annotated, Any

from rillet.cli import reading
from rillet.cli.options import AsJson, Challenger, Name, Url, connect, option
from rillet.cli.output import counted, print_lines, report, warn

if TYPE_CHECKING:
    from rillet.client.files import File
    from rillet.client.rows import Route
    from rillet.events.files import Chunk


def predict(
    name: Name,
    path: reading.FileName,
    explain: Annotated[
        bool, option("EXPLAIN", "Add the fields that moved each answer most.", "--explain")
    ] = False,
    reconstruct: Annotated[
        bool, option("RECONSTRUCT", "Add a pca or nmf reconstruction.", "--reconstruct")
    ] = False,
    remember: Annotated[
        bool, option("REMEMBER", "Keep each event for a late label.", "--remember")
    ] = False,
    challenger: Challenger = None,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    rows_per_request: reading.RowsPerRequest = None,
    url: Url = None,
    as_json: Annotated[
        bool, option("JSON", "It always prints JSON.", "--json", hidden=True)
    ] = True,
) -> None:
    """Print one line of JSON for each row of a file."""
    from rillet.client.files import post_file

    unknown: set[str] = set()

    def print_answers(chunk: "Chunk", reply: dict[str, Any]) -> None:
        skipped = reply.get("skipped", [])
        reading.warn_of_skips(skipped, len(skipped))
        if fields := [field for field in reply.get("unknown_fields", ()) if field not in unknown]:
            unknown.update(fields)
            warn(f"warning: the model has never learned {', '.join(map(repr, fields))}")
        print_lines(reply["predictions"])

    file = reading.open_file(
        path, on_error, delimiter, decimal, date_format, columns, rows_per_request
    )
    params = {"explain": explain, "reconstruct": reconstruct, "remember": remember}
    with connect(url) as client:
        post_file(client, name, "predict", file, params | {"challenger": challenger}, print_answers)


def _write(url: str | None, name: str, route: "Route", file: "File") -> dict[str, Any]:
    from rillet.client.files import post_file
    from rillet.client.rows import add_reply

    total: dict[str, Any] = {"rows": 0}
    with connect(url) as client, reading.progress_bar(str(file.path)) as progress:

        def add(chunk: "Chunk", reply: dict[str, Any]) -> None:
            add_reply(total, reply | {"rows": chunk.first_row + chunk.rows})
            progress.advance(chunk)

        try:
            post_file(client, name, route, file, {}, add)
        except BaseException as failure:
            failure.add_note(f"Sent {counted(total['rows'], 'row')} before this.")
            raise
    skipped = total.get("skipped", [])
    reading.warn_of_skips(skipped, len(skipped))
    return total


def label(
    name: Name,
    path: reading.FileName,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    rows_per_request: reading.RowsPerRequest = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send late labels, or verdicts on anomalies."""
    file = reading.open_file(path, on_error, delimiter, decimal, None, columns, rows_per_request)
    total = _write(url, name, "labels", file)
    learned, unknown = total.get("learned", 0), len(total.get("unknown", ()))
    report(
        total, as_json, f"Learned {counted(learned, 'label')}; {counted(unknown, 'id')} unknown."
    )


def items(
    name: Name,
    path: reading.FileName,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    rows_per_request: reading.RowsPerRequest = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Add to or change a recommender's catalogue."""
    file = reading.open_file(
        path, on_error, delimiter, decimal, date_format, columns, rows_per_request
    )
    total = _write(url, name, "items", file)
    report(total, as_json, f"Added or changed {counted(total.get('upserted', 0), 'item')}.")
