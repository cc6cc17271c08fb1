"""The blocking and the asynchronous client. Their operations are written once, in their base."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, aclosing, closing
from functools import partial
from typing import Any, Self
from weakref import WeakSet

import httpx

from rillet.client.following import Following
from rillet.client.operations import Operations
from rillet.client.replies import Anomaly
from rillet.client.writer import Failure, Writer


def _last_id(anomalies: list[Anomaly]) -> int:
    return anomalies[-1]["id"] if anomalies else 0


class Client(Operations):
    """Safe to share between threads."""

    is_async = False

    def _connect(self, http_options: dict[str, Any]) -> None:
        self.http = httpx.Client(**http_options)
        self._writers: WeakSet[Writer] = WeakSet()

    def writer(
        self,
        name: str,
        *,
        batch_rows: int = 1000,
        max_delay_s: float = 0.1,
        max_buffered: int = 100_000,
        on_failure: Callable[[Failure], object] | None = None,
    ) -> Writer:
        """Batches single events. Those not learned go to `on_failure`, or else are raised."""
        writer = Writer(
            partial(self.post, name, "events"), batch_rows, max_delay_s, max_buffered, on_failure
        )
        self._writers.add(writer)
        return writer

    def follow_anomalies(self, name: str, *, after: int | None = None) -> Iterator[Anomaly]:
        """Yields flagged events as they come: from now, or from the one after the id `after`."""
        start = _last_id(self.anomalies(name, limit=1)) if after is None else after
        return self._follow(Following(self, name, start))

    def _follow(self, feed: Following) -> Iterator[Anomaly]:
        while True:
            try:
                with closing(self.http.send(feed.request(), stream=True)) as response:
                    if not response.is_success:
                        response.read()
                    else:
                        for received in response.iter_bytes():
                            yield from feed.take(received)
                time.sleep(feed.wait_s(response))
            except httpx.RequestError as failure:
                time.sleep(feed.wait_s(failure))

    def close(self) -> None:
        """Flushes this client's writers first."""
        with ExitStack() as stack:
            stack.callback(self.http.close)
            for writer in self._writers:
                stack.callback(writer.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Operations):
    """Has the operations of Client, as coroutines."""

    is_async = True

    def _connect(self, http_options: dict[str, Any]) -> None:
        self.http = httpx.AsyncClient(**http_options)

    async def follow_anomalies(
        self, name: str, *, after: int | None = None
    ) -> AsyncIterator[Anomaly]:
        """Yields flagged events as they come: from now, or from the one after the id `after`."""
        start = _last_id(await self.anomalies(name, limit=1)) if after is None else after
        feed = Following(self, name, start)
        while True:
            try:
                async with aclosing(await self.http.send(feed.request(), stream=True)) as response:
                    if not response.is_success:
                        await response.aread()
                    else:
                        async for received in response.aiter_bytes():
                            for anomaly in feed.take(received):
                                yield anomaly
                await asyncio.sleep(feed.wait_s(response))
            except httpx.RequestError as failure:
                await asyncio.sleep(feed.wait_s(failure))

    async def aclose(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
