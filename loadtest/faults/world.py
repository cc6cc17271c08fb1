"""Simulated time and a faulty network, in front of a real Redis.

Calls to Redis block, work meant for threads runs inline, and Redis's scripts read the simulated
clock. So a seed fixes the order of everything, and waiting costs nothing.
"""

import asyncio
import functools
import selectors
from collections import Counter

import hiredis

from rillet.store.aof_watch import AofWatch
from rillet.store.connection import Connection, Unreachable
from rillet.store.scripts import script

START_MS = 1_800_000_000_000
LATENCY_S = 0.03
LATE_BY_S = 2.0
PAUSE_S = 6.0
"""Can outlast a lease, and the time for which entries are kept."""
SAVING_STEPS = "put_chunks", "switch", "drop_chunks", "finish_checkpoint", "trim"


class _Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: every task waits for another"
        self.now += timeout
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self, dice):
        self.dice, self.clock = dice, _Clock()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, function, *args):
        future = self.create_future()

        def run():
            if not future.cancelled():
                try:
                    future.set_result(function(*args))
                except Exception as error:
                    future.set_exception(error)

        self.call_later(self.dice.uniform(0, LATENCY_S), run)
        return future


class SimulatedRedis:
    """`witness` is told of every script that has run."""

    def __init__(self, client, folder):
        self.folder = folder
        self.wire = client.connection_pool.get_connection()
        self.witness = None

    def command(self, *command):
        words = tuple(bytes(word) if isinstance(word, memoryview) else word for word in command)
        self.wire.send_packed_command([hiredis.pack_command(words)], check_health=False)
        return self.wire.read_response()

    @functools.cache  # noqa: B019 (one instance serves the whole run)
    def _sha(self, name):
        flags, body = script(name).source.split("\n", 1)
        body = body.replace("redis.call('TIME')", "{0, simulated_ms * 1000}")
        source = f"{flags}\nlocal simulated_ms = table.remove(ARGV)\n{body}"
        return self.command("SCRIPT", "LOAD", source)

    def run(self, name, keys, args, first):
        if first:
            self.command(*first)
        now_ms = START_MS + round(asyncio.get_running_loop().time() * 1000)
        reply = self.command("EVALSHA", self._sha(name), len(keys), *keys, *args, now_ms)
        self.witness(name, args, first, reply)
        return reply


class Faults:
    """Each seed has its own mix, and leaves some faults out so that others get further."""

    CHANCES = (
        ("lost request", 0.05),
        ("lost reply", 0.1),
        ("late delivery", 0.06),
        ("duplicate delivery", 0.05),
        ("pause", 0.02),
        ("crash", 0.005),
        ("crash while saving", 0.15),
    )

    def __init__(self, dice):
        self.dice, self.counts = dice, Counter()
        self.chances = {fault: most * dice.choice((0, 0.5, 1)) for fault, most in self.CHANCES}

    @property
    def is_private(self):
        """Whether a new worker can watch Redis's files. The others stand for a second service."""
        return self.dice.random() < 0.75

    def strikes(self, fault):
        struck = self.dice.random() < self.chances.get(fault, 0)
        self.counts[fault] += struck
        return struck

    def crashes(self, when, step):
        if step in SAVING_STEPS and self.strikes("crash while saving"):
            self.counts[f"crash {when} {step}"] += 1
            return True
        return self.strikes("crash")


class FaultyConnection(Connection):
    """After a crash nothing more gets through, and `on_crash` is called."""

    def __init__(self, redis, faults, on_crash):
        self.timeout_s, self.stalled, self._data_dir = 0.5, False, None
        self.aof = AofWatch(redis.folder) if faults.is_private else None
        self._redis, self._faults, self._on_crash = redis, faults, on_crash
        self._paused_until = 0.0
        self.crashed = False

    async def command(self, *command, size=0):
        return await self._deliver(command[0], lambda: self._redis.command(*command))

    async def run(self, name, keys, *args):
        return await self.commit(name, keys, *args)

    async def commit(self, name, keys, *args, first=(), size=0):
        return await self._deliver(name, lambda: self._redis.run(name, keys, args, first))

    async def _travel(self, when, step):
        faults, now = self._faults, asyncio.get_running_loop().time()
        if faults.strikes("pause"):
            self._paused_until = now + faults.dice.uniform(0, PAUSE_S)
        await asyncio.sleep(max(self._paused_until - now, 0) + faults.dice.uniform(0, LATENCY_S))
        if not self.crashed and faults.crashes(when, step):
            self.crashed = True
            self._on_crash()
        if self.crashed:
            raise Unreachable("the worker is dead")

    async def _deliver(self, step, execute):
        faults = self._faults
        await self._travel("before", step)
        if faults.strikes("lost request"):
            raise Unreachable("the request was lost")
        if faults.strikes("late delivery"):
            asyncio.get_running_loop().call_later(faults.dice.uniform(0, LATE_BY_S), execute)
            raise Unreachable("the request is late")
        reply = execute()
        if faults.strikes("duplicate delivery"):
            reply = execute()
        await self._travel("after", step)
        if faults.strikes("lost reply"):
            raise Unreachable("the reply was lost")
        return reply
