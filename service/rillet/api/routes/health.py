"""Liveness, readiness and Prometheus."""

import asyncio
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from rillet.api import prometheus
from rillet.api.replies import json_reply
from rillet.api.routes.common import Anyone, Reader
from rillet.engine.listing import listing
from rillet.errors import Invalid, Unavailable
from rillet.store.durability import check_redis

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def healthz() -> Response:
    """Whether the worker is running."""
    return json_reply({"status": "ok"}).response()


@router.get("/readyz")
async def readyz(call: Anyone) -> Response:
    """Whether Redis answers, and how durable its writes are."""
    try:
        redis = await check_redis(call.engine.context.connection)
    except Invalid as refusal:
        raise Unavailable(refusal.detail) from None
    return json_reply({"status": "ready", "version": version("rillet"), "redis": redis}).response()


@router.get("/metrics", response_class=PlainTextResponse)
async def prometheus_metrics(call: Reader, request: Request) -> Response:
    """Requests across this server's workers, and the state of the models that the key may read."""
    try:
        models = await listing(call.engine, asks_others=False, wanted=call.caller.sees)
    except Unavailable:
        models = None
    # Requests are counted for all models together.
    counters = None if call.caller.is_limited else request.app.state.counters
    page = await asyncio.to_thread(prometheus.render, counters, models)
    return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)
