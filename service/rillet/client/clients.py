"""The blocking and the asynchronous client. Their operations are written once, in their base."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import ExitStack, aclosing, closing
from functools import partial
from typing import Any, Self
from weakref import WeakSet

import httpx

from rillet.client.following import Following
from rillet.client.monitoring import Incident, MonitoringOperations, State, filters
from rillet.client.operations import Id
from rillet.client.replies import Anomaly
from rillet.client.rows import model_path
from rillet.client.writer import Failure, Writer


def _last_id(anomalies: list[Anomaly]) -> int:
    return anomalies[-1]["id"] if anomalies else 0


class Client(MonitoringOperations):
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

    def follow_anomalies(
        self, name: str, *, after: int | None = None, key: Id | None = None
    ) -> Iterator[Anomaly]:
        """Yields flagged events as they come: from now, or from the one after the id `after`."""
        start = _last_id(self.anomalies(name, limit=1)) if after is None else after
        return self._follow(Following(self, model_path(name, "anomalies"), start, filters(key)))

    def follow_incidents(
        self,
        name: str,
        *,
        state: State | None = None,
        key: Id | None = None,
        after: int | None = None,
    ) -> Iterator[Incident]:
        """Yields each incident as it opens and as it resolves: from now, or past the id `after`."""
        start = self._latest_change(name) if after is None else 0
        params = filters(key, state=state, after=after)
        return self._follow(Following(self, model_path(name, "incidents"), start, params))

    def _follow(self, feed: Following) -> Iterator[Any]:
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


class AsyncClient(MonitoringOperations):
    """Has the operations of Client, as coroutines."""

    is_async = True

    def _connect(self, http_options: dict[str, Any]) -> None:
        self.http = httpx.AsyncClient(**http_options)

    async def follow_anomalies(
        self, name: str, *, after: int | None = None, key: Id | None = None
    ) -> AsyncIterator[Anomaly]:
        """Yields flagged events as they come: from now, or from the one after the id `after`."""
        start = _last_id(await self.anomalies(name, limit=1)) if after is None else after
        feed = Following(self, model_path(name, "anomalies"), start, filters(key))
        async with aclosing(self._follow(feed)) as anomalies:
            async for anomaly in anomalies:
                yield anomaly

    async def follow_incidents(
        self,
        name: str,
        *,
        state: State | None = None,
        key: Id | None = None,
        after: int | None = None,
    ) -> AsyncIterator[Incident]:
        """Yields each incident as it opens and as it resolves: from now, or past the id `after`."""
        start = await self._latest_change(name) if after is None else 0
        params = filters(key, state=state, after=after)
        feed = Following(self, model_path(name, "incidents"), start, params)
        async with aclosing(self._follow(feed)) as incidents:
            async for incident in incidents:
                yield incident

    async def _follow(self, feed: Following) -> AsyncGenerator[Any]:
        while True:
            try:
                async with aclosing(await self.http.send(feed.request(), stream=True)) as response:
                    if not response.is_success:
                        await response.aread()
                    else:
                        async for received in response.aiter_bytes():
                            for entry in feed.take(received):
                                yield entry
                await asyncio.sleep(feed.wait_s(response))
            except httpx.RequestError as failure:
                await asyncio.sleep(feed.wait_s(failure))

    async def aclose(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
