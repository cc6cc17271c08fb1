"""The front of every request: the guard, then a hot route or FastAPI, then the counters."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rillet.api.bodies import SILENCE_S, BodyReader
from rillet.api.call import Call
from rillet.api.counters import OTHER, Counters
from rillet.api.guard import Guard, Headers, require
from rillet.api.hot import HotRoute, HotRoutes
from rillet.api.replies import Reply, problem
from rillet.engine.budget import Charge
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.engine.writer import UNCERTAIN
from rillet.errors import RilletError, Unavailable

HotTarget = tuple[HotRoute, str]
"""A route and the name of its model."""
_MODEL_ROUTE = re.compile(r"/v1/models/([!-.0-~]+)/([a-z]+)")


Deliver = Callable[[Reply], Awaitable[None]]


def _failure(error: BaseException, model: str = "") -> Reply:
    if not isinstance(error, Exception):
        # Uvicorn cancels what outlasts the drain, and would answer 500, which nobody retries.
        return problem(Unavailable(f"the service is stopping; {UNCERTAIN}"))
    if not isinstance(error, RilletError):
        log_failure("A request failed", model, error)
    return problem(error)


async def _send(send: Send, reply: Reply) -> None:
    status, headers, body, rest, rest_bytes = reply
    headers.append((b"content-length", b"%d" % (len(body) + rest_bytes)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    for piece in rest:
        await _patiently(send, {"type": "http.response.body", "body": body, "more_body": True})
        body = piece
    await send({"type": "http.response.body", "body": body})


async def _patiently(send: Send, message: Message) -> None:
    """A client that stops reading must not keep its share of the budget."""
    async with asyncio.timeout(SILENCE_S):
        await send(message)


class Dispatcher:
    def __init__(
        self, others: ASGIApp, hot: HotRoutes, engine: Engine, guard: Guard, counters: Counters
    ) -> None:
        self._others, self._hot, self._engine = others, hot, engine
        self._guard, self._counters, self._budget = guard, counters, engine.context.budget

    def hot_target(self, method: str, path: bytes) -> HotTarget | None:
        match = _MODEL_ROUTE.fullmatch(path.decode("latin-1"))
        route = match and self._hot.get((method, match[2]))
        return (route, unquote(match[1])) if match and route else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._others(scope, receive, send)
        elif target := self.hot_target(scope["method"], scope["raw_path"]):
            request = scope["raw_path"], scope["query_string"], dict(scope["headers"])
            with suppress(TimeoutError):
                await self.answer(target, *request, receive, partial(_send, send))
        else:
            await self._pass_on(scope, receive, send)

    async def answer(
        self,
        target: HotTarget,
        path: bytes,
        query: bytes,
        headers: Headers,
        source: Receive | bytes,
        deliver: Deliver,
    ) -> None:
        started = time.perf_counter()
        route, name = target
        body = BodyReader(Charge(self._budget), headers, source)
        try:
            try:
                role = self._guard.role(path, headers)
                require(route.role, role)
                reply = await route.handler(Call(self._engine, role, headers, query, body), name)
            except (Exception, asyncio.CancelledError) as error:
                reply = _failure(error, name)
            self._counters.count(route.name, reply.status, time.perf_counter() - started)
            await deliver(reply)
        finally:
            body.charge.release()

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, has_replied = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal has_replied
            if message["type"] == "http.response.start":
                has_replied, route = True, getattr(scope.get("route"), "name", OTHER)
                self._counters.count(route, message["status"], time.perf_counter() - started)
            await _patiently(send, message)

        headers, path = dict(scope["headers"]), scope["raw_path"]
        body = BodyReader(Charge(self._budget), headers, receive)
        try:
            role = self._guard.role(path, headers)
            scope["call"] = Call(self._engine, role, headers, scope["query_string"], body)
            # Routing on the undecoded path keeps a slash within a name or id from splitting it.
            scope["path"] = path.decode("latin-1")
            await self._others(scope, receive, counting)
        except (Exception, asyncio.CancelledError) as error:
            reply = _failure(error)
            if not has_replied:
                await _send(counting, reply)
        finally:
            body.charge.release()
