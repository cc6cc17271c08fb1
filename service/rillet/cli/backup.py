"""The whole service to and from one file."""

from pathlib import Path
from typing import Annotated

import typer

from rillet.cli.failures import terminating_gently
from rillet.cli.options import AsJson, Url, connect, option
from rillet.cli.output import counted, report, warn


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write it.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Save every model, whole, while the service runs."""
    with terminating_gently(), connect(url) as client:
        saved = client.backup(file)
    report(saved, as_json, f"Saved {counted(len(saved['models']), 'model')} to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(help="What `rillet backup` wrote.")],
    replace: Annotated[
        bool, option("REPLACE", "Replace the models that exist.", "--replace")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Restore every model in a backup to a running service."""
    with connect(url) as client:
        restored = client.restore_backup(file, replace=replace)
    for name in restored["left_out"]:
        warn(f"warning: {name!r} could not be saved in this backup, so it was not restored")
    report(restored, as_json, f"Restored {counted(len(restored['models']), 'model')}.")
