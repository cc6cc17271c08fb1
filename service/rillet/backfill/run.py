"""A backfill from start to end: merges the files where the model allows it, or else sends them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from rillet.backfill.learning import learn_files
from rillet.backfill.pieces import Piece, Source
from rillet.backfill.plan import Job, Planner
from rillet.backfill.workers import Done, Workers, naming
from rillet.client.clients import Client
from rillet.client.files import File
from rillet.client.upload import Tally, send_file
from rillet.engine.uploads import MAX_UPLOADS
from rillet.errors import Invalid
from rillet.events.body import ReadOptions
from rillet.events.files import Chunk
from rillet.events.schema import Schema
from rillet.learners.merging.estimators import check_mergeable
from rillet.learners.merging.fork import Unmergeable
from rillet.learners.registry import parse_spec
from rillet.limits import MIB

MIN_PIECE_BYTES, MAX_PIECE_BYTES = MIB // 4, 16 * MIB
ROUNDS = 16
"""Within those bounds, each worker gets so many pieces."""


@dataclass(frozen=True, kw_only=True)
class _ParallelFile(File):
    """Gives `send_file` the rows that workers have parsed."""

    pieces: Callable[[], Iterator[Piece] | None]
    workers: Workers

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        if (pieces := self.pieces()) is None:
            yield from super().chunks(schema)
            return
        for done in self.workers.in_order(pieces, lambda: list):
            first_row = done.first_row
            for chunk in done.result:
                yield chunk._replace(first_row=first_row)
                first_row += chunk.rows


@dataclass
class Backfill:
    client: Client
    name: str
    workers: Workers
    tell: Callable[[str], object]
    on_progress: Callable[[int, float], object]
    """Gets the rows read, and the share of the work that is done."""
    merged: dict[Path, Tally] = field(default_factory=dict)
    sent: dict[Path, Tally] = field(default_factory=dict)
    """This and `merged` are what the model has taken, so they also hold after a failure."""
    _read: dict[Path, tuple[int, float]] = field(default_factory=dict)
    _total_bytes: int = 0

    def run(self, paths: Sequence[Path], options: ReadOptions, again: bool = False) -> None:
        if len(paths) > MAX_UPLOADS:
            raise Invalid(f"a model keeps track of {MAX_UPLOADS} files; join these into fewer")
        spec = self.client.model(self.name)["spec"]
        with closing(Planner(self.client, self.name, again)) as planner:
            self._learn([*self._plan(planner, paths, options, self.client.schema(self.name))], spec)

    def _learn(self, jobs: list[Job], spec: dict[str, object]) -> None:
        self._total_bytes = sum(job.source.size for job in jobs)
        if new := [job for job in jobs if job.upload]:
            try:
                self._check(spec)
                self._merge(new)
            except Unmergeable as reason:
                self._read.clear()
                self.tell(
                    f"{self.name} cannot be learned in parallel: {reason.detail}."
                    " The files are decoded in parallel and sent in order."
                )
        for job in jobs:
            if job.source.path not in self.merged:
                self._send(job)

    def _plan(
        self,
        planner: Planner,
        paths: Sequence[Path],
        options: ReadOptions,
        schema: Schema,
    ) -> Iterator[Job]:
        for path in paths:
            size = path.stat().st_size
            if not path.is_file():
                raise Invalid(f"{path} is not a regular file; `rillet send` reads pipes")
            with naming(path):
                job = planner.job(Source(path.absolute(), size, options, schema))
            if job:
                yield job
            else:
                self.tell(f"{path} has no rows that are new to {self.name}.")

    def _check(self, spec: dict[str, object]) -> None:
        check_mergeable(parse_spec(spec))
        if spec["dedupe_s"]:
            raise Unmergeable("dedupe_s has to see every event's id")
        if self.client.challengers(self.name):
            raise Unmergeable("its challengers have to learn the same events")

    def _piece_bytes(self) -> int:
        even = self._total_bytes // (ROUNDS * self.workers.count())
        return min(max(even, MIN_PIECE_BYTES), MAX_PIECE_BYTES)

    def _advance(self, source: Source, rows: int, share: float) -> None:
        self._read[source.path] = rows, share * source.size / self._total_bytes
        all_rows, shares = zip(*self._read.values(), strict=True)
        self.on_progress(sum(all_rows), sum(shares))

    def _merge(self, jobs: list[Job]) -> None:
        def on_piece(done: Done) -> None:
            self._advance(done.piece.source, done.first_row + done.rows, done.piece.progress)

        exported = self.client.export_model(self.name)
        history, tallies = learn_files(exported, jobs, self.workers, self._piece_bytes(), on_piece)
        self.client.merge_history(self.name, history)
        self.merged = {job.source.path: tally for job, tally in zip(jobs, tallies, strict=True)}

    def _send(self, job: Job) -> None:
        def on_chunk(chunk: Chunk) -> None:
            self._advance(source, chunk.first_row + chunk.rows, chunk.progress or 0)

        source = job.source
        file = _ParallelFile(
            source.path,
            source.options,
            pieces=lambda: job.pieces(self._piece_bytes()),
            workers=self.workers,
        )
        tally = self.sent[source.path] = Tally()
        with naming(source.path):
            send_file(
                self.client, self.name, file, tally, again=bool(job.upload), on_chunk=on_chunk
            )
