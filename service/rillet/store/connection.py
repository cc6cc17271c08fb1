"""Calls to Redis, with a time limit on each and Redis's failures turned into Unavailable."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from rillet.errors import Unavailable
from rillet.store.scripts import script

MAX_CONNECTIONS = 16
SLOWEST_BYTES_PER_S = 10e6
"""Large values get more time, at this rate."""
RETRY_PAUSE_S = 0.05

Command = Sequence[Any]


class Unreachable(Unavailable):
    """No reply came, so the call may or may not have run."""


class Connection:
    def __init__(self, url: str, timeout_s: float = 3.0) -> None:
        # Time limits are ours: redis-py's own lose cancellations on Python 3.11.
        self.redis: Any = Redis.from_url(
            url, socket_timeout=None, retry=Retry(NoBackoff(), 0), protocol=2
        )
        self.timeout_s = timeout_s
        self.stalled = False
        """The latest call timed out, so readers should not wait for another."""
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)

    async def close(self) -> None:
        await self.redis.aclose()

    async def _call(self, send: Callable[[], Awaitable[Any]], size: int = 0) -> Any:
        try:
            async with asyncio.timeout(self.timeout_s + size / SLOWEST_BYTES_PER_S), self._slots:
                reply = await send()
        except TimeoutError:
            self.stalled = True
            raise Unreachable("Redis did not answer in time") from None
        except exceptions.OutOfMemoryError:
            raise Unavailable("Redis is full: it has reached its maxmemory") from None
        except exceptions.AuthenticationError:
            raise Unavailable("Redis refused the user name or password") from None
        except (exceptions.ConnectionError, exceptions.ReadOnlyError, OSError) as error:
            raise Unreachable(f"Redis cannot be reached ({type(error).__name__})") from error
        except exceptions.RedisError as error:
            raise Unavailable(f"Redis refused a command: {str(error)[-200:]}") from error
        self.stalled = False
        return reply

    async def command(self, *command: Any, size: int = 0) -> Any:
        """`size` is roughly how many bytes the reply can hold."""
        return await self._call(lambda: self.redis.execute_command(*command), size)

    async def run(self, name: str, keys: Sequence[str], *args: Any) -> Any:
        return await self._call(lambda: self._evaluate(name, keys, args))

    async def _evaluate(self, name: str, keys: Sequence[str], args: Sequence[Any]) -> Any:
        source, sha = script(name)
        try:
            return await self.redis.execute_command("EVALSHA", sha, len(keys), *keys, *args)
        except exceptions.NoScriptError:
            return await self.redis.execute_command("EVAL", source, len(keys), *keys, *args)

    async def commit(
        self, name: str, keys: Sequence[str], *args: Any, first: Command = (), size: int = 0
    ) -> Any:
        """Runs a script whose effect users will be promised, atomically with `first`."""
        if not first:
            return await self.run(name, keys, *args)
        pipeline = self.redis.pipeline(transaction=True)
        pipeline.execute_command(*first)
        pipeline.execute_command("EVAL", script(name).source, len(keys), *keys, *args)
        return (await self._call(pipeline.execute, size))[-1]

    async def persistently(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        """Repeats a call that is safe to repeat, for long enough to outlast a restart."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.timeout_s
        while True:
            try:
                return await attempt()
            except Unreachable:
                if loop.time() >= deadline:
                    raise
                await asyncio.sleep(RETRY_PAUSE_S)
