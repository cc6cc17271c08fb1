"""Puts one worker's application together."""

import asyncio
import functools
import signal
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from rillet.api import hot
from rillet.api.counters import Counters, SharedCounts
from rillet.api.dashboard import routes as dashboard
from rillet.api.dispatch import Dispatcher
from rillet.api.guard import Guard
from rillet.api.hot import HotRoutes
from rillet.api.openapi import build_document
from rillet.api.params import invalid_parameter
from rillet.api.replies import json_reply, problem
from rillet.api.routes import files, health, models, versions
from rillet.engine.context import Context
from rillet.engine.engine import Engine
from rillet.engine.kind import all_kinds
from rillet.engine.maintenance import Maintenance, Schedule
from rillet.errors import RilletError
from rillet.settings import Settings
from rillet.store.connection import Connection

THREADS = 64
"""A model uses one at a time, so this many heavy models can be busy before others queue."""


def _areas() -> list[dict[str, Any]]:
    """The modules of routes: the service's own, and those of every kind."""
    of_kinds = map(
        import_module, dict.fromkeys(kind.routes for _, kind in all_kinds() if kind.routes)
    )
    return [vars(area) for area in (hot, models, files, *of_kinds, versions, health, dashboard)]


def _routes() -> tuple[list[APIRouter], HotRoutes]:
    areas = _areas()
    hot_routes = {key: route for area in areas for key, route in area.get("HOT_ROUTES", {}).items()}
    return [area["router"] for area in areas if "router" in area], hot_routes


def _on_stop_signals(stopping: asyncio.Event) -> None:
    """Live streams must end when draining starts, which uvicorn does not tell the application."""
    for number in signal.SIGINT, signal.SIGTERM:
        previous: Any = signal.getsignal(number)

        def handler(*arguments: Any, previous: Any = previous) -> None:
            stopping.set()
            previous(*arguments)

        signal.signal(number, handler)


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_parameter(error.errors()[0])
    if isinstance(error, HTTPException):
        detail = f"there is no route {request.method} {request.url.path[:200]}"
        response = problem(RilletError(detail), error.status_code).response()
        response.headers.update(error.headers or {})
        return response
    return problem(error).response()


def _add_documentation(api: FastAPI, hot_routes: HotRoutes) -> None:
    document = functools.cache(lambda: json_reply(build_document(api, hot_routes)))

    @api.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        # The first call imports every learner.
        return (await asyncio.to_thread(document)).response()


def create_app(settings: Settings, counts: SharedCounts) -> ASGIApp:
    connection = Connection(
        settings.redis_url, settings.redis_timeout_s, settings.min_replicas, settings.data_dir
    )
    engine = Engine(Context(connection, settings.limits, settings.idempotency_ttl_s))

    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        _on_stop_signals(api.state.stopping)
        maintenance = Maintenance(engine, Schedule())
        engine.context.spawn(maintenance.run())
        async with AsyncExitStack() as background:
            for work in (area["BACKGROUND"] for area in _areas() if "BACKGROUND" in area):
                await background.enter_async_context(work(engine, settings))
            yield
        await maintenance.stop()
        await connection.close()

    api = FastAPI(
        title="Rillet",
        summary="Post events; get answers that already reflect them.",
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    routers, hot_routes = _routes()
    for router in routers:
        api.include_router(router)
    _add_documentation(api, hot_routes)
    for kind in RilletError, HTTPException, RequestValidationError, Exception:
        api.add_exception_handler(kind, _as_problem)
    names = [getattr(route, "name", "") for router in routers for route in router.routes]
    names += [route.name for route in hot_routes.values()]
    api.state.stopping, api.state.counters = asyncio.Event(), Counters(counts, names)
    return Dispatcher(api, hot_routes, engine, Guard(settings.keys), api.state.counters)
