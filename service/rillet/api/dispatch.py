"""The front of every request: the guard, then a hot route or FastAPI, then the counters."""

import re
import time
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rillet.api.bodies import Allowance, Inbox
from rillet.api.call import Call
from rillet.api.counters import OTHER, Counters
from rillet.api.guard import Guard, Headers, require
from rillet.api.hot import HOT_ROUTES, HotRoute
from rillet.api.replies import Reply, problem
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.errors import RilletError

HotTarget = tuple[HotRoute, str]
"""A route and the name of its model."""
_MODEL_ROUTE = re.compile(r"/v1/models/([!-.0-~]+)/([a-z]+)")


def hot_target(method: str, path: bytes) -> HotTarget | None:
    match = _MODEL_ROUTE.fullmatch(path.decode("latin-1"))
    route = match and HOT_ROUTES.get((method, match[2]))
    return (route, unquote(match[1])) if match and route else None


def _failure(error: Exception, model: str = "") -> Reply:
    if not isinstance(error, RilletError):
        log_failure("A request failed", model, error)
    return problem(error)


async def _send(reply: Reply, send: Send) -> None:
    status, headers, body = reply
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class Dispatcher:
    def __init__(self, others: ASGIApp, engine: Engine, guard: Guard, counters: Counters) -> None:
        self._others, self._engine, self._guard, self._counters = others, engine, guard, counters
        self._allowance = Allowance(engine.context.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._others(scope, receive, send)
        elif target := hot_target(scope["method"], scope["raw_path"]):
            request = scope["raw_path"], scope["query_string"], dict(scope["headers"])
            await _send(await self.answer(target, *request, receive), send)
        else:
            await self._pass_on(scope, receive, send)

    async def answer(
        self, target: HotTarget, path: bytes, query: bytes, headers: Headers, receive: Receive
    ) -> Reply:
        started = time.perf_counter()
        route, name = target
        inbox = Inbox(self._allowance, headers, receive)
        try:
            role = self._guard.role(path, headers)
            require(route.role, role)
            reply = await route.handler(Call(self._engine, role, headers, query, inbox), name)
        except Exception as error:
            reply = _failure(error, name)
        finally:
            inbox.release()
        self._counters.count(route.handler.__name__, reply.status, time.perf_counter() - started)
        return reply

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, has_replied = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal has_replied
            if message["type"] == "http.response.start":
                has_replied, route = True, getattr(scope.get("route"), "name", OTHER)
                self._counters.count(route, message["status"], time.perf_counter() - started)
            await send(message)

        headers, path = dict(scope["headers"]), scope["raw_path"]
        inbox = Inbox(self._allowance, headers, receive)
        try:
            role = self._guard.role(path, headers)
            scope["call"] = Call(self._engine, role, headers, scope["query_string"], inbox)
            # Routing on the undecoded path keeps a slash within a name or id from splitting it.
            scope["path"] = path.decode("latin-1")
            await self._others(scope, receive, counting)
        except Exception as error:
            reply = _failure(error)
            if not has_replied:
                await _send(reply, counting)
        finally:
            inbox.release()
