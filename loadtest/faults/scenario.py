"""One seed of the simulation: what clients do, and what must hold afterwards."""

import asyncio
import json
from collections import Counter
from functools import partial
from itertools import count

from loadtest.faults.history import History, digest
from loadtest.faults.world import LATE_BY_S, Faults, FaultyConnection
from rillet.engine import commands, saving, transfer
from rillet.engine.apply import Outcome
from rillet.engine.budget import Charge, MemoryBudget
from rillet.engine.context import Context
from rillet.engine.engine import Engine
from rillet.engine.entry import decode_entry
from rillet.engine.export import file_pieces, from_file
from rillet.engine.maintenance import Maintenance, Schedule
from rillet.engine.manifest import Manifest
from rillet.engine.request import Request, claim_for
from rillet.engine.trials import FIRST_PAUSE_S
from rillet.errors import Damaged, Incompatible, Overloaded, RilletError, Unavailable
from rillet.events.body import Body
from rillet.limits import Limits
from rillet.store.keys import REGISTRY, model_keys
from rillet.store.log import Exclusion

NAME = "m"
KEYS = model_keys(NAME)
WORKERS = 2
CLIENTS = 3
STEPS = 2
"""For each client. Short runs are cheap, and their failures are easy to follow."""
THINKING_S = 1.0
ATTEMPTS = 4
CALM_WITHIN_S = 60
SCHEDULE = Schedule(tick=1, checkpoint_small=0.7, trim_after=0.2, sweep_after=0.5, review=15)
POISON = "poison"
"""An event whose id starts with this raises once it has changed the model."""
KILLER = "killer"
"""One whose id starts with this runs every worker out of memory."""
HEAVY_ROWS = 12


class Worker:
    def __init__(self, redis, faults, on_crash):
        self.connection = FaultyConnection(redis, faults, partial(on_crash, self))
        self.engine = Engine(Context(self.connection, Limits(), key_ttl_s=600.0))
        self.maintenance = self.engine.context.spawn(Maintenance(self.engine, SCHEDULE).run())


class Simulation:
    def __init__(self, redis, dice):
        self.redis, self.dice, self.faults, self.history = redis, dice, Faults(dice), History()
        redis.witness = self.history.witness
        self.workers = [self._worker() for _ in range(WORKERS)]
        self.spec = {"kind": "classifier", "algorithm": "linear", "label_wait_s": 1.5}
        self.spec |= dice.choice([{}, {"default_label": False}, {"max_classes": 2}])
        self.numbers = count()
        self.remembered = ["unknown"]
        self.replies = {}
        """What each acknowledged request was told, by its key."""
        self.sightings = []
        """The position and digest of each model that a read was answered from."""
        self.tail_lost = False

    def _worker(self):
        return Worker(self.redis, self.faults, self._replace)

    def _replace(self, worker):
        worker.maintenance.cancel()
        self.workers[self.workers.index(worker)] = self._worker()
        # This key's expiry is on the real clock.
        self.redis.command("DEL", REGISTRY.sweeper)

    async def _ask(self, work, attempts=1):
        """What a client hears from any worker: None for an error or no reply."""
        for _ in range(attempts):
            worker = self.dice.choice(self.workers)
            try:
                reply = await work(worker.engine)
            except Incompatible:
                continue
            except Damaged:
                raise
            except (Unavailable, Overloaded):
                continue
            except RilletError:
                return None
            if not worker.connection.crashed:
                return reply
        return None

    async def _send(self, op, rows):
        body = Body(json.dumps(rows).encode())
        claim = claim_for(str(next(self.numbers)).encode(), op, body.data)

        def request():
            return Request(op, Charge(MemoryBudget(Limits())), body, claim=claim)

        def write(engine):
            return engine.using(NAME, lambda handle: handle.write(request()))

        if outcome := await self._ask(write, ATTEMPTS):
            self.replies[request().key()] = outcome

    def _event(self, prefix="e"):
        dice, event_id = self.dice, f"{prefix}{next(self.numbers)}"
        label = dice.choice([True, False] * 4 + ["rare"])
        return {"event_id": event_id, "x": dice.random(), "c": dice.choice("abc"), "y": label}

    async def learn(self):
        await self._send(
            "learn", [self._event() for _ in range(self.dice.choice([1, 2, HEAVY_ROWS]))]
        )

    async def burst(self):
        await asyncio.gather(*(self.learn() for _ in range(2)), self.label())

    async def poison(self):
        await asyncio.gather(self._send("learn", self._event(POISON)), self.burst())

    async def kill(self):
        events = [self._event(KILLER) for _ in range(HEAVY_ROWS)]
        await asyncio.gather(self._send("learn", events), self.burst())

    async def remember(self):
        event = self._event()
        self.remembered.append(event["event_id"])
        await self._send("remember", event)

    async def label(self):
        await self._send("label", {"event_id": self.dice.choice(self.remembered), "y": True})

    async def _sight(self, engine):
        era, head, calls = self.history.era, self.history.head, self.history.reads
        incarnation = self._meta("incarnation")

        def query(handle):
            return handle.query(lambda model: (handle.follower.position, digest(model)))

        (position, state), stale = await engine.using(NAME, query)
        if not stale and era == self.history.era:
            assert position.seq >= head, "a read was not current"
            assert incarnation in ("", position.incarnation), "a read was of a replaced model"
            assert self._meta("incarnation"), "a read was of a deleted model"
            on_history = {logged.header.token for logged in self._chain()} | {position.incarnation}
            assert position.token in on_history, "a read was of a lost tail"
            self.faults.counts["read with no round trip"] += calls == self.history.reads
        self.sightings.append((position, state))
        return position.token

    async def read(self):
        for _ in range(self.dice.choice([1, 4])):
            await self._ask(self._sight)

    async def _command(self, command, **args):
        await self._ask(lambda engine: engine.using(NAME, lambda r: r.command(command, args)))

    async def snapshot(self):
        take = partial(saving.take_snapshot, tag="s")
        await self._ask(lambda engine: engine.using(NAME, take))
        await asyncio.sleep(self.dice.uniform(0, THINKING_S))
        await self._command(commands.restore, tag="s")
        if self.dice.random() < 0.5:
            await self._command(commands.drop_snapshot, tag="s")

    async def promote(self):
        await self._command(commands.add_challenger, name="c", spec={"algorithm": "linear"})
        await self.learn()
        await self._command(commands.promote, name="c")

    async def move(self):
        if exported := await self._ask(lambda engine: transfer.export(engine, NAME)):
            data = b"".join(file_pieces(exported[0]))
            await self._ask(lambda engine: transfer.import_(engine, NAME, from_file(data), None))

    async def unload(self):
        self.dice.choice(self.workers).engine.unload([NAME])

    async def create(self):
        while not await self._ask(lambda engine: engine.create(NAME, self.spec)):
            await asyncio.sleep(THINKING_S)

    async def recreate(self):
        await self.read()
        await self._ask(lambda engine: engine.delete(NAME))
        await self.read()
        await self.create()
        await self.read()

    async def lose_tail(self):
        """As when a replica that lags is promoted."""
        dumps = {key: self.redis.command("DUMP", key) for key in KEYS}
        skips = set(self.history.skips)
        await asyncio.gather(asyncio.sleep(self.dice.uniform(0, 1)), self.learn())
        self.redis.command("DEL", *KEYS)
        for key, dump in dumps.items():
            if dump:
                self.redis.command("RESTORE", key, 0, dump)
        self.redis.command("SADD", REGISTRY.models, NAME)
        self.history.skips, self.tail_lost = skips, True
        self.history.begin_era()
        await self.read()

    async def _client(self, steps):
        for step in steps:
            await asyncio.sleep(self.dice.uniform(0, THINKING_S))
            self.faults.counts[step.__name__] += 1
            await step()

    def _meta(self, field):
        return (self.redis.command("HGET", KEYS.meta, field) or b"").decode()

    def _chain(self):
        return self.history.chain(self._meta("token"))[1]

    async def run(self, steps):
        dice = self.dice
        common = [self.learn, self.learn, self.burst, self.remember, self.label, self.read] * 2
        rare = [self.snapshot, self.promote, self.move, self.unload, self.poison, self.kill]
        choices = common + rare + dice.choice([[], [self.lose_tail], [self.recreate]]) * 2
        await self.create()
        scripts = [dice.choices(choices, k=steps) for _ in range(CLIENTS)]
        await asyncio.gather(*map(self._client, scripts))
        self.faults.chances = {}
        await asyncio.sleep(LATE_BY_S)
        await self.create()
        await self._calm()
        # Lost calls can have been counted as deaths, which hold back a new worker.
        await asyncio.sleep(4 * FIRST_PAUSE_S if self._meta("marks") else 0)
        finals = [await self._sight(w.engine) for w in [*self.workers, self._worker()]]
        await self._compare(finals)

    async def _calm(self):
        for _ in range(CALM_WITHIN_S):
            if not self.redis.command("EXISTS", KEYS.log) and not self._meta("unfolded_since"):
                return
            await asyncio.sleep(1)
        raise AssertionError("the log was never checkpointed and trimmed")

    async def _compare(self, finals):
        head, manifest = self._meta("token"), self._meta("manifest")
        stored = {chunk.decode() for chunk in self.redis.command("HKEYS", KEYS.chunks)}
        assert not self._meta("damaged"), self._meta("damaged")
        seen, applied, states = {position.token for position, _ in self.sightings}, Counter(), {}
        async for model, header, requests in self.history.replay(head):
            if header.token in seen:
                states[header.token] = digest(model)
            for index, (request, result) in enumerate(requests):
                [key], exclusion = request.keys, header.exclusions.get(index)
                if exclusion is Exclusion.SKIPPED:
                    is_poison = request.rows and _has(POISON, request.rows)
                    # A lost tail can take a snapshot's chunks with it.
                    assert is_poison or (self.tail_lost and not request.rows), "wrongly skipped"
                elif exclusion is Exclusion.FATAL:
                    self.faults.counts["fatal entry"] += 1
                    if self.tail_lost:
                        self.replies.pop(key, None)  # Its confirmation can have been in the tail.
                elif exclusion is None:
                    applied[key] += 1
                    self._check_reply(key, result)
        assert max(applied.values(), default=1) == 1, "a request was learned twice"
        excused = _keys(self._off_history(head)) if self.history.era else set()
        assert self.replies.keys() <= applied.keys() | excused, "an acknowledged request was lost"
        assert states.keys() >= set(finals), "a worker is on another history"
        for position, state in self.sightings:
            # A lost tail can take an entry's confirmation, after which it can be skipped.
            if self.tail_lost and position.epoch != int(self._meta("epoch")):
                continue
            differences = states.get(position.token, state) ^ state
            assert not differences, f"a worker differs from the replay: {sorted(differences)}"
        if int(self._meta("folded")) == model.seq > 0 and not self._meta("unfolded_since"):
            manifests = [manifest, *(saved["manifest"] for saved in model.snapshots.values())]
            needed = set().union(*(Manifest.parse(text).chunk_ids() for text in manifests))
            assert stored <= needed, "unused chunks were left"
            assert stored == needed or self.tail_lost, "chunks in use were dropped"

    def _off_history(self, head):
        """The entries of lost tails and of deleted models."""
        kept = {logged.header.token for logged in self.history.chain(head)[1]}
        return [logged for token, logged in self.history.entries.items() if token not in kept]

    def _check_reply(self, key, result):
        if key in self.replies and not self.history.era:
            assert isinstance(result, Outcome), "a refused request was acknowledged"
            told = self.replies[key].counts
            for name in "learned", "unknown":
                assert told.get(name) == result.counts.get(name), "a reply was wrong"


def _keys(entries):
    parts = (part for logged in entries for part in decode_entry(logged.payload).parts)
    return {key for part in parts for key in part.keys}


def _has(prefix, batch):
    return any(event_id.startswith(prefix) for event_id in batch.ids["event_id"].strings())


def poisonable(learn):
    """Wraps Model.learn."""

    def learn_then_fail(model, batch, *args, **options):
        predictions = learn(model, batch, *args, **options)
        if _has(KILLER, batch):
            raise MemoryError
        if _has(POISON, batch):
            raise ArithmeticError(POISON)
        return predictions

    return learn_then_fail
