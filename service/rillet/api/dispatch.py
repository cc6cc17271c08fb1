"""The front of every request: the guard, then a hot route or FastAPI, then the counters."""

import re
import time
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rillet.api.bodies import Allowance, Inbox
from rillet.api.call import Call
from rillet.api.counters import OTHER, Counters
from rillet.api.guard import Guard, require
from rillet.api.hot import HOT_ROUTES, HotRoute
from rillet.api.replies import Reply, problem
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.errors import RilletError

_MODEL_ROUTE = re.compile(rb"/v1/models/([^/]+)/([a-z]+)")


def _hot_route(method: str, path: bytes) -> tuple[HotRoute | None, str]:
    match = _MODEL_ROUTE.fullmatch(path)
    if match is None:
        return None, ""
    return HOT_ROUTES.get((method, match[2].decode())), unquote(match[1].decode("latin-1"))


class Dispatcher:
    def __init__(self, others: ASGIApp, engine: Engine, guard: Guard, counters: Counters) -> None:
        self._others, self._engine, self._guard, self._counters = others, engine, guard, counters
        self._allowance = Allowance(engine.context.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._others(scope, receive, send)
        started = time.perf_counter()
        headers, path = dict(scope["headers"]), scope["raw_path"]
        route, name = _hot_route(scope["method"], path)
        inbox = Inbox(self._allowance, headers, receive)
        reply: Reply | None
        try:
            role = self._guard.role(path, headers)
            call = Call(self._engine, role, headers, scope["query_string"], inbox)
            if route is None:
                return await self._pass_on(call, scope, receive, send, started)
            require(route.role, role)
            reply = await route.handler(call, name)
        except RilletError as error:
            reply = problem(error)
        except Exception as error:
            log_failure("A request failed", name, error)
            reply = problem(RilletError("the request met a fault in the service"))
        finally:
            inbox.release()
        if "status" not in scope:
            status, reply_headers, body = reply
            reply_headers.append((b"content-length", b"%d" % len(body)))
            await send({"type": "http.response.start", "status": status, "headers": reply_headers})
            await send({"type": "http.response.body", "body": body})
            label = route.handler.__name__ if route else _route_name(scope)
            self._counters.count(label, status, time.perf_counter() - started)

    async def _pass_on(
        self, call: Call, scope: Scope, receive: Receive, send: Send, started: float
    ) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = status = message["status"]
                self._counters.count(_route_name(scope), status, time.perf_counter() - started)
            await send(message)

        # Routing on the undecoded path keeps a slash within a name or id from splitting it.
        scope["path"], scope["call"] = scope["raw_path"].decode("latin-1"), call
        await self._others(scope, receive, counting)


def _route_name(scope: Scope) -> str:
    return getattr(scope.get("route"), "name", OTHER)
