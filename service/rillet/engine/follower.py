"""Keeps one model in memory at the head of its log."""

import asyncio
import logging
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import msgspec

from rillet.engine.apply import Application, RequestFailed, Result
from rillet.engine.commands import staged_manifest
from rillet.engine.entry import Entry, decode_entry
from rillet.engine.manifest import Manifest, check_format, read_state
from rillet.engine.meter import CostMeter, workload
from rillet.engine.model import Interrupted, Model
from rillet.engine.trials import Fatal, Superseded, Trials
from rillet.engine.variant import Variant, stored_spec
from rillet.engine.warm import warm_spec
from rillet.errors import Damaged, Unavailable
from rillet.state.stateful import State
from rillet.store.aof_watch import AofVersion
from rillet.store.checkpoints import Checkpoint, CheckpointStore
from rillet.store.connection import Connection
from rillet.store.log import INLINE_BYTES, Exclusion, Header, Log, Position, Receipt, Replaced
from rillet.store.registry import ModelRegistry

SENDER_DECIDES_S = 10.0
"""A request that fails here may have succeeded for its sender, which gets so long to save it."""
DECISION_POLL_S = 0.05
RECHECK_S = 0.1
"""Reads ask Redis this often even if nothing is written, so that they notice an outage."""
THREADED_FROM_BYTES = 16 * INLINE_BYTES
_NO_TRIAL = nullcontext()
logger = logging.getLogger(__name__)


class _Trimmed(Exception):
    """An entry's payload is no longer in the log."""


@dataclass(slots=True)
class OwnEntry:
    entry: Entry
    applied_as: str = ""
    """The token under which the model in memory took it, and so gave `results`."""
    results: list[Result] | None = None


def log_failure(message: str, name: str, error: BaseException) -> None:
    """An exception's text can quote an event, so only its type and place are logged."""
    where = "".join(traceback.format_tb(error.__traceback__))
    logger.error(message, extra={"model": name, "error": type(error).__name__, "trace": where})


def _open(checkpoint: Checkpoint, state: State | None) -> Model:
    if state is None:
        model = Model(Variant(stored_spec(msgspec.json.decode(checkpoint.spec))))
    else:
        model = Model.open(state)
    for variant in model.variants():
        warm_spec(variant.spec)
    return model


def _decoded(header: Header, payload: bytes) -> Entry:
    if not header.matches(payload):
        raise Damaged(f"entry {header.seq} of the model's log fails its checksum")
    try:
        return decode_entry(payload)
    except ValueError:
        raise Damaged(f"entry {header.seq} of the model's log is unreadable") from None


class Follower:
    """Whoever touches the model, or calls a method here, holds `lock`."""

    def __init__(self, connection: Connection, name: str, checkpoint: Checkpoint) -> None:
        self.name = name
        self.log, self.checkpoints = Log(connection, name), CheckpointStore(connection, name)
        self._registry = ModelRegistry(connection)
        self.lock = asyncio.Lock()
        self.position = checkpoint.position
        self.loaded: Model | None = None
        self.own: dict[str, OwnEntry] = {}
        """This worker's appends by ticket, which need no fetching and want their results."""
        self.meter = CostMeter()
        self.size = 0
        """Bytes, as of the last load or maintenance."""
        self.is_ready = False
        """Whether the model that is loaded has once been at the head of its log."""
        self._trials = Trials(connection, name, self.interrupt)
        self._aof = connection.aof
        self._checked: AofVersion | None = None
        """Redis's files as they were before the model in memory last caught up for a read."""
        self._recheck_at = 0.0
        self._is_closed = False
        self._suspect: Position | None = None
        """Where an entry last failed. It is tried once more there, a request at a time."""

    @property
    def model(self) -> Model:
        if self.loaded is None:
            raise Unavailable("the model is being reloaded from Redis")
        return self.loaded

    def interrupt(self, for_good: bool = False) -> None:
        """Ends the work on the model at its next slice. It needs no lock."""
        self._is_closed |= for_good
        if self.loaded:
            self.loaded.is_interrupted = True

    async def make_current(self) -> None:
        """Has the model reflect every write that has been acknowledged, by any worker."""
        version = self._aof.version() if self._aof else None
        now = asyncio.get_running_loop().time()
        if not (self.loaded and version and version == self._checked and now < self._recheck_at):
            self._checked = None
            await self.catch_up()
            self._checked, self._recheck_at = version, now + RECHECK_S

    async def catch_up(self) -> None:
        """Applies the log at least up to where its head is now."""
        try:
            if self.loaded and self.is_ready:
                await self._follow()
            else:
                self.is_ready = False
                async with self._trials.of_loading(self.position):
                    await self._follow()
                self.is_ready = True
        except MemoryError:
            raise self._out_of_memory() from None
        except Damaged as damage:
            self.loaded = None
            await self.report(damage)
            raise

    def _out_of_memory(self) -> Unavailable:
        self.loaded = None
        logger.error("The worker ran out of memory", extra={"model": self.name})
        return Unavailable("the worker ran out of memory")

    async def report(self, damage: Damaged) -> None:
        """Shows in the model list, and makes a worker that has the model in memory save it anew."""
        logger.error("The model cannot be loaded: %s", damage, extra={"model": self.name})
        with suppress(Unavailable):
            await self.checkpoints.report_damage(self.position.incarnation, damage.detail)
            await self._registry.mark(self.name)

    async def _follow(self) -> None:
        target = dead_end = None
        while target is None or self.loaded is None or self.position.seq < target:
            tail = await self.log.read(self.position) if self.loaded else None
            if tail is None:
                if self.loaded:
                    if self.position == dead_end:
                        raise Damaged(f"the model's log is broken after entry {self.position.seq}")
                    dead_end = self.position
                await self.reload()
                target = None
                continue
            head, entries = tail
            target = head if target is None else min(target, head)
            for header, payload in entries:
                if not await self._advance(header, payload):
                    break

    async def reach(self, receipt: Receipt) -> None:
        """Applies the log up to this worker's own append, without asking Redis if it comes next."""
        header, position = receipt.header, self.position
        if self.loaded and receipt.epoch == position.epoch:
            if self.own[header.ticket].applied_as == header.token:
                return
            try:
                if header.previous == position.token and await self._advance(header, b""):
                    return
            except MemoryError:
                self._out_of_memory()
        await self.catch_up()

    async def reload(self) -> None:
        if self._is_closed:
            raise Interrupted
        self._checked = None
        try:
            checkpoint, state = await self._fetch()
            model = await asyncio.to_thread(_open, checkpoint, state)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            log_failure("A checkpoint could not be opened", self.name, error)
            raise Damaged("the model's checkpoint is whole, but cannot be opened") from None
        lost = self.position.seq > checkpoint.position.seq
        if self.loaded and lost and self.position.epoch == checkpoint.position.epoch:
            await self._note_lost_tail()
        for own in self.own.values():
            own.applied_as, own.results = "", None
        self.loaded, self.position, self.size = model, checkpoint.position, model.array_bytes()

    async def _note_lost_tail(self) -> None:
        if await self.log.read(self.position) is None:
            await self.checkpoints.report_lost_tail(self.position.incarnation)
            logger.error("Redis lost the end of the model's log", extra={"model": self.name})

    async def _fetch(self) -> tuple[Checkpoint, State | None]:
        tried = None
        while True:
            checkpoint = await self.checkpoints.checkpoint()
            if checkpoint is None or checkpoint.position.incarnation != self.position.incarnation:
                raise Replaced
            check_format(checkpoint.format)
            if not checkpoint.manifest and not checkpoint.position.seq:
                return checkpoint, None
            try:
                return checkpoint, await read_state(
                    self.checkpoints, Manifest.parse(checkpoint.manifest)
                )
            except Damaged as damage:
                # A newer checkpoint drops this one's chunks; only a second failure is damage.
                if checkpoint == tried:
                    raise Damaged(f"the model's checkpoint is damaged: {damage}") from None
                tried = checkpoint

    async def _entry(self, header: Header, payload: bytes) -> Entry:
        if own := self.own.get(header.ticket):
            return own.entry
        stored = payload or await self.log.payload(header)
        if stored is None:
            raise _Trimmed
        if len(stored) >= THREADED_FROM_BYTES:
            return await asyncio.to_thread(_decoded, header, stored)
        return _decoded(header, stored)

    async def _staged(self, header: Header, entry: Entry) -> State | None:
        part = entry.parts[0]
        manifest = staged_manifest(self.model, part)
        if manifest is None or header.exclusions:
            return None
        try:
            return await read_state(self.checkpoints, Manifest.parse(manifest))
        except Damaged as damage:
            raise RequestFailed(0) from damage

    async def _advance(self, header: Header, payload: bytes) -> bool:
        """False if the entry could not be applied, and the log has to be read again."""
        suspected = self._suspect == self.position
        trial = self._trials.of_entry(self.position, header) if header.is_provisional else None
        try:
            async with trial or _NO_TRIAL:
                results = await self._apply(header, payload, suspected)
        except _Trimmed:
            await self._confirm_trimmed(header)
            return False
        except Fatal:
            # A provisional entry holds one request.
            if await self.log.skip(header, [0], Exclusion.FATAL):
                place = {"model": self.name, "seq": header.seq}
                logger.error("Skipped a request that stops every worker that tries it", extra=place)
            return False
        except (Interrupted, Superseded):
            self.loaded = None
            return False
        except RequestFailed as failure:
            self.loaded, self._suspect = None, self.position
            log_failure("A log entry failed", self.name, failure.__cause__ or failure)
            if suspected:
                await self._skip(header, failure.request)
            return False
        except BaseException:
            # The model can be part of the way through the entry, or past it unconfirmed.
            if self.loaded and self.loaded.seq != self.position.seq:
                self.loaded = None
            raise
        self.position = self.position._replace(seq=header.seq, token=header.token)
        if own := self.own.get(header.ticket):
            own.applied_as, own.results = header.token, results
        return True

    async def _apply(self, header: Header, payload: bytes, singly: bool) -> list[Result]:
        model, entry = self.model, await self._entry(header, payload)
        application = Application(model, header, await self._staged(header, entry), singly)
        work = sum(workload(part.rows) for part in entry.parts)
        slow = entry.parts[0].rows is None or header.is_provisional or model.is_slow(entry.rows)
        try:
            return await self.meter.run(partial(application.run, entry), work, slow)
        except BaseException:
            self.loaded = None
            raise

    async def _confirm_trimmed(self, header: Header) -> None:
        """Or lost in a failover, after which the log goes on from here without it."""
        _, entries = await self.log.read(self.position) or (0, [])
        is_listed = any(listed.token == header.token for listed, _ in entries)
        if is_listed and await self.log.payload(header) is None:
            raise Damaged(f"entry {header.seq} of the model's log is missing")

    async def _skip(self, header: Header, request: int) -> None:
        if header.exclusions.get(request) is Exclusion.SKIPPED:
            raise Damaged(f"entry {header.seq} of the model's log fails even when skipped")
        # The log stops going on from here once a worker has decided, or a checkpoint has passed.
        while await self.log.read(self.position):
            status = await self.checkpoints.status()
            if status is None or status.saved >= header.seq:
                return
            if header.ticket in self.own or status.now >= header.stamp + SENDER_DECIDES_S:
                await self.log.skip(header, [request], Exclusion.SKIPPED)
                place = {"model": self.name, "seq": header.seq}
                logger.error("Skipped a request that fails", extra=place)
                return
            await asyncio.sleep(DECISION_POLL_S)
