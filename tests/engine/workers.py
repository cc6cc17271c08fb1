"""Real engines in the test's own process, with their upkeep run a round at a time."""

import asyncio
import json

from loadtest.faults.history import digest
from rillet.engine import saving
from rillet.engine.context import Context
from rillet.engine.engine import Engine
from rillet.engine.request import Request, claim_for
from rillet.engine.upkeep import Schedule, Upkeep
from rillet.events.body import Body
from rillet.limits import Limits
from rillet.store.connection import Connection
from rillet.store.keys import model_keys
from rillet.store.vault import Vault

NAME = "m"
KEYS = model_keys(NAME)
LINEAR = {"kind": "classifier", "algorithm": "linear"}
AT_ONCE = Schedule(tick=0.01, fold_small=0, fold_large=0, trim_after=0, sweep_after=0)


class Worker(Engine):
    def __init__(self, url, schedule=AT_ONCE, key_ttl_s=600.0, **limits):
        super().__init__(Context(Connection(url, timeout_s=30), Limits(**limits), key_ttl_s))
        self.upkeep = Upkeep(self, schedule)
        self.vault = Vault(self.context.connection, NAME)

    async def send(self, rows, op="learn", key=None, name=NAME, predict=False):
        body = Body(json.dumps(rows).encode())
        claim = claim_for(key, op, body.data)
        return await self.using(
            name, lambda replica: replica.write(Request(op, body, {}, predict, "", claim))
        )

    async def command(self, command, **args):
        return await self.using(NAME, lambda replica: replica.command(command, args))

    async def see(self, at=digest, name=NAME):
        found, stale = await self.look(name, at)
        assert not stale
        return found

    async def events(self, name=NAME):
        return await self.see(lambda model: model.events, name)

    async def checkpoint(self):
        async def save(replica):
            async with saving.lease(replica) as holder:
                await saving.checkpoint(replica, holder)

        await self.using(NAME, save)

    async def tend(self):
        await self.upkeep.tick()
        while self.context.tasks:
            await asyncio.wait(self.context.tasks)

    async def tend_until(self, condition):
        async with asyncio.timeout(60):
            await self.tend()
            while not condition():
                await asyncio.sleep(0.02)
                await self.tend()
