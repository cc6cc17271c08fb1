"""The front of every request: the guard, then a hot route or FastAPI, then the counters."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rillet.api.audit import AUDITED, REFUSED, Audit, Client
from rillet.api.bodies import SILENCE_S, BodyReader
from rillet.api.call import Call
from rillet.api.counters import OTHER, Counters
from rillet.api.guard import ANONYMOUS, Guard, Headers, require
from rillet.api.hot import HotRoute, HotRoutes
from rillet.api.replies import Reply, problem
from rillet.engine.budget import Charge
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.engine.writer import UNCERTAIN
from rillet.errors import RilletError, Unavailable

HotTarget = tuple[str, HotRoute, str]
"""A method, its route and the name of the model."""
_MODEL_ROUTE = re.compile(r"/v1/models/([!-.0-~]+)/([a-z]+)")
_UNDER_MODEL = re.compile(r"/v1/models/([^/]+)")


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
        self._audit = Audit()

    def hot_target(self, method: str, path: bytes) -> HotTarget | None:
        match = _MODEL_ROUTE.fullmatch(path.decode("latin-1"))
        route = match and self._hot.get((method, match[2]))
        return (method, route, unquote(match[1])) if match and route else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._others(scope, receive, send)
        elif target := self.hot_target(scope["method"], scope["raw_path"]):
            request = scope["raw_path"], scope["query_string"], dict(scope["headers"])
            with suppress(TimeoutError):
                await self.answer(target, scope["client"], *request, receive, partial(_send, send))
        else:
            await self._pass_on(scope, receive, send)

    async def answer(
        self,
        target: HotTarget,
        client: Client,
        path: bytes,
        query: bytes,
        headers: Headers,
        source: Receive | bytes,
        deliver: Deliver,
    ) -> None:
        started = time.perf_counter()
        (method, route, name), caller = target, ANONYMOUS
        body = BodyReader(Charge(self._budget), headers, source)
        try:
            try:
                caller = self._guard.caller(path, headers)
                call = Call(self._engine, caller, caller.role(name), headers, query, body)
                require(route.role, call.role)
                reply = await route.handler(call, name)
            except (Exception, asyncio.CancelledError) as error:
                reply = _failure(error, name)
                if reply.status in REFUSED:
                    self._audit.refusal(caller, client, method, path, reply.status)
            self._counters.count(route.name, reply.status, time.perf_counter() - started)
            await deliver(reply)
        finally:
            body.charge.release()

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, has_replied, caller = time.perf_counter(), False, ANONYMOUS

        async def counting(message: Message) -> None:
            nonlocal has_replied
            if message["type"] == "http.response.start":
                has_replied, route = True, getattr(scope.get("route"), "name", OTHER)
                status = message["status"]
                self._counters.count(route, status, time.perf_counter() - started)
                if status in REFUSED:
                    self._audit.refusal(caller, scope["client"], scope["method"], path, status)
                elif AUDITED in scope:
                    self._audit.admin(caller, scope["client"], scope["method"], path, status)
            await _patiently(send, message)

        headers, path = dict(scope["headers"]), scope["raw_path"]
        body = BodyReader(Charge(self._budget), headers, receive)
        try:
            caller = self._guard.caller(path, headers)
            # Routing on the undecoded path keeps a slash within a name or id from splitting it.
            scope["path"] = path.decode("latin-1")
            # Checked before routing, so that no route can leave it out.
            named = _UNDER_MODEL.match(scope["path"])
            role = caller.role(unquote(named[1]) if named else None)
            scope["call"] = Call(self._engine, caller, role, headers, scope["query_string"], body)
            await self._others(scope, receive, counting)
        except (Exception, asyncio.CancelledError) as error:
            reply = _failure(error)
            if not has_replied:
                await _send(counting, reply)
        finally:
            body.charge.release()
