"""Maps pieces to branches of the model, and reduces those to one."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from rillet.backfill.pieces import Piece
from rillet.backfill.plan import Job
from rillet.backfill.workers import Done, Workers, naming
from rillet.client import ROWS_PER_REQUEST
from rillet.client.replies import Json, Skipped
from rillet.client.upload import LISTED_SKIPS, Tally
from rillet.engine.backfill_result import BackfillResult, open_estimator
from rillet.engine.export import from_file, to_file
from rillet.engine.model import LIVE
from rillet.errors import RilletError
from rillet.events.body import Body, ReadOptions
from rillet.events.decode import decode
from rillet.events.files import Chunk
from rillet.learners.estimator import Estimator
from rillet.learners.merging.estimators import branch, merged
from rillet.limits import Limits

RAMP_ROWS = 3 * ROWS_PER_REQUEST
"""A young model changes too fast to be averaged, and has yet to give categories their slots."""


@dataclass
class Learned:
    tip: Estimator
    learned: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    """The first of the rows that were refused, counted from the start of the piece."""


@dataclass(frozen=True)
class Learn:
    pickled_base: bytes = field(repr=False)

    def base(self) -> Estimator:
        base: Estimator = pickle.loads(self.pickled_base)
        return base

    def __call__(self, chunks: Iterator[Chunk]) -> Learned:
        result, done = Learned(branch(self.base())), 0
        schema = result.tip.spec.event_schema("learn")
        for chunk in chunks:
            options = ReadOptions(skip_errors="on_error" in chunk.params)
            batch, [reading] = decode(
                [Body(chunk.data, chunk.content_type, options)], schema, Limits()
            )
            try:
                if isinstance(reading, RilletError):
                    raise reading
                result.tip.learner.admit(batch)
            except RilletError as error:
                error.row = error.row and error.row + chunk.first_row
                raise
            result.tip.learn(batch)
            result.learned += batch.size
            for skip in reading.skipped[: LISTED_SKIPS - len(result.skipped)]:
                result.skipped.append(_skip(skip.describe(), done))
            done += chunk.rows
        return result


def _skip(skip: Json, rows_before: int) -> Skipped:
    return cast(Skipped, skip | {"row": skip["row"] + rows_before})


def _pieces(jobs: list[Job], piece_bytes: int) -> Iterator[Piece]:
    for job in jobs:
        with naming(job.source.path):
            if pieces := job.pieces(piece_bytes):
                yield from pieces
            elif job is jobs[0]:
                head = RAMP_ROWS // ROWS_PER_REQUEST
                yield from (Piece(job.source, 0, head, 0), Piece(job.source, head, None, 1))
            else:
                yield Piece(job.source, 0, None, 1)


def learn_files(
    exported: bytes,
    jobs: list[Job],
    workers: Workers,
    piece_bytes: int,
    on_piece: Callable[[Done], object],
) -> tuple[bytes, list[Tally]]:
    """The body for the merge route, and what became of each file's rows.

    Each piece starts from all that has been merged so far.
    """
    state = from_file(exported)
    base = open_estimator(state, state[f"{LIVE}spec"], f"{LIVE}estimator.")
    total, tallies = branch(base), {job.source.path: Tally() for job in jobs}

    def next_task() -> Learn:
        return Learn(pickle.dumps(total))

    for done in workers.in_order(_pieces(jobs, piece_bytes), next_task, RAMP_ROWS):
        result, tally = done.result, tallies[done.piece.source.path]
        total = merged(total, done.task.base(), result.tip)
        tally.rows += done.rows
        tally.learned += result.learned
        tally.skipped_rows = tally.rows - tally.learned
        listed = result.skipped[: LISTED_SKIPS - len(tally.skipped)]
        tally.skipped += (_skip(skip, done.first_row) for skip in listed)
        on_piece(done)
    uploads = {
        str(job.upload): {
            "rows": tally.rows,
            "learned": tally.learned,
            "mark": job.mark(tally.rows),
        }
        for job, tally in zip(jobs, tallies.values(), strict=True)
    }
    return to_file(BackfillResult(base, total, uploads).state()), [*tallies.values()]
