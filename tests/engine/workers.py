"""Real engines in the test's own process, with their maintenance run a round at a time."""

import asyncio
import json

from loadtest.faults.history import digest
from rillet.engine import saving
from rillet.engine.budget import Charge
from rillet.engine.context import Context
from rillet.engine.engine import Engine
from rillet.engine.maintenance import Maintenance, Schedule
from rillet.engine.request import Request, claim_for
from rillet.events.body import Body
from rillet.limits import Limits
from rillet.store.checkpoints import CheckpointStore
from rillet.store.connection import Connection
from rillet.store.keys import model_keys

NAME = "m"
KEYS = model_keys(NAME)
LINEAR = {"kind": "classifier", "algorithm": "linear"}
AT_ONCE = Schedule(tick=0.01, checkpoint_small=0, checkpoint_large=0, trim_after=0, sweep_after=0)


class Worker(Engine):
    def __init__(self, url, schedule=AT_ONCE, key_ttl_s=600.0, **limits):
        super().__init__(Context(Connection(url, timeout_s=30), Limits(**limits), key_ttl_s))
        self.maintenance = Maintenance(self, schedule)
        self.store = CheckpointStore(self.context.connection, NAME)

    async def send(self, rows, op="learn", key=None, name=NAME, predict=False):
        body = Body(json.dumps(rows).encode())
        claim = claim_for(key, op, body.data)
        return await self.using(
            name,
            lambda handle: handle.write(
                Request(op, Charge(self.context.budget), body, {}, predict, claim)
            ),
        )

    async def command(self, command, **args):
        return await self.using(NAME, lambda handle: handle.command(command, args))

    async def see(self, at=digest, name=NAME):
        found, stale = await self.query(name, at)
        assert not stale
        return found

    async def events(self, name=NAME):
        return await self.see(lambda model: model.events, name)

    async def checkpoint(self):
        async def save(handle):
            async with saving.lease(handle) as holder:
                await saving.checkpoint(handle, holder)

        await self.using(NAME, save)

    async def maintain(self):
        await self.maintenance.tick()
        while self.context.tasks:
            await asyncio.wait(self.context.tasks)

    async def maintain_until(self, condition):
        async with asyncio.timeout(60):
            await self.maintain()
            while not condition():
                await asyncio.sleep(0.02)
                await self.maintain()
