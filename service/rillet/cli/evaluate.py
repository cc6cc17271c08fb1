"""Compares specs on a file, in models that last only as long as the command."""

import math
import shutil
import sys
import time
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from rillet.cli import reading, views
from rillet.cli.failures import terminating_gently
from rillet.cli.options import AsJson, Settings, Url, connect, option, parse_settings, parse_spec
from rillet.cli.output import Content, print_table, report, warn
from rillet.errors import Invalid, NotFound, RilletError

if TYPE_CHECKING:
    from rillet import Client
    from rillet.client.files import File

Specs = Annotated[
    list[str],
    typer.Argument(
        metavar="SPEC...", help="A kind with any settings, as in 'classifier l2=0.1', or JSON."
    ),
]

Holdout = Annotated[
    float | None, option("HOLDOUT", "Score a frozen model on this share of rows: the last.")
]
Test = Annotated[str | None, option("TEST", "Score a frozen model on this file.", metavar="FILE")]
LabelDelay = Annotated[int, option("LABEL_DELAY", "Hold each label back by so many rows.", min=0)]


class _Trial(NamedTuple):
    file: "File"
    holdout: float | None
    test: "File | None"
    label_delay: int

    @property
    def is_frozen(self) -> bool:
        return bool(self.holdout or self.test)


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


def _check_kind(spec: Content, trial: _Trial) -> None:
    kind = spec.get("steps", [spec])[-1]["kind"]
    needs_labels = trial.label_delay or (trial.is_frozen and kind != "recommender")
    if needs_labels and kind not in ("classifier", "regressor"):
        raise Invalid(f"a {kind} has no labels to hold back; evaluate it without these options")


def _run(client: "Client", name: str, trial: _Trial, progress: reading.Progress) -> Content:
    """Returns the model's metrics."""
    from rillet.client.replay import Replay, rows_between

    file, replay, cut = trial.file, Replay(client, name, progress.advance), math.inf
    if trial.holdout:
        rows = sum(chunk.rows for chunk in file.chunks(client.schema(name)))
        cut = round(rows * (1 - trial.holdout))
        if not 0 < cut < rows:
            raise Invalid(f"--holdout {trial.holdout} of {rows} rows leaves none on one side")
    if trial.label_delay:
        replay.learn_late(file, trial.label_delay, stop=cut)
    else:
        replay.learn(file, cut)
    test, start = (trial.test, 0) if trial.test else (file, int(cut) if trial.holdout else 0)
    if trial.is_frozen and client.model(name)["spec"]["kind"] == "recommender":
        from rillet.cli.next_visit import score_next_visit

        schema = client.schema(name)
        learned = rows_between(file.chunks(schema), 0, cut)
        held_out = rows_between(test.chunks(schema), start, math.inf)
        metrics = score_next_visit(client, name, learned, held_out)
    else:
        if trial.is_frozen:
            client.reset_metrics(name)
            replay.learn_late(test, math.inf, start)
        metrics = client.model(name)["metrics"]
    skipped = [*{(skip["row"], skip["detail"]): skip for skip in replay.skipped}.values()]
    reading.warn_of_skips(skipped, len(skipped))
    return metrics


def _print_results(results: list[Content]) -> None:
    rows = []
    for result in results:
        metrics = result["metrics"]
        headline = views.headline({"recent": {}} | metrics)
        others = {k: v for k, v in metrics["overall"].items() if k != metrics["measure"]}
        rows.append({"spec": result["given"], **headline, **others, "seconds": result["seconds"]})
    print_table(rows)


def evaluate(
    path: reading.FileName,
    specs: Specs,
    settings: Settings = None,
    holdout: Holdout = None,
    test: Test = None,
    label_delay: LabelDelay = 0,
    on_error: reading.OnError = reading.ErrorRule.FAIL,
    delimiter: reading.Delimiter = None,
    columns: reading.Columns = None,
    decimal: reading.Decimal = None,
    date_format: reading.DateFormat = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare specs on a file, leaving no model behind.

    Each row is predicted before it is learned. --set applies to every spec. A frozen recommender is
    scored by its precision at 10 on the next visit, beside that of the best sellers.
    """
    if holdout is not None and (test or not 0 < holdout < 1):
        raise typer.BadParameter("give a share between 0 and 1, or --test", param_hint="--holdout")
    parsed = [parse_settings(settings, {}) | parse_spec(spec) for spec in specs]
    names = [f"evaluate-{token_hex(8)}" for _ in specs]
    results: list[dict[str, Any]] = []
    with terminating_gently(), ExitStack() as stack:
        client = stack.enter_context(connect(url))
        options = on_error, delimiter, decimal, date_format, columns
        file = reading.open_file(_spooled(stack, path), *options)
        test_file = reading.open_file(_spooled(stack, test), *options) if test else None
        trial = _Trial(file, holdout, test_file, label_delay)
        client.ready()
        for name, spec in zip(names, parsed, strict=True):
            stack.callback(_discard, client, name)
            _check_kind(client.create(name, spec)["spec"], trial)
        for name, given in zip(names, specs, strict=True):
            started = time.monotonic()
            with reading.progress_bar(given) as progress:
                metrics = _run(client, name, trial, progress)
            seconds = round(time.monotonic() - started, 2)
            model = client.model(name)
            scores = {"spec": model["spec"], "events": model["events"], "metrics": metrics}
            results.append({"given": given, **scores, "seconds": seconds})
    report(results, as_json, _print_results)
