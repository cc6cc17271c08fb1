"""Runs the service until it is told to stop."""

import asyncio
import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import uvicorn
from uvicorn.supervisors import Multiprocess

from rillet.addresses import is_loopback
from rillet.errors import Invalid, Unavailable
from rillet.logs import start_logging
from rillet.server.compile import compile_kernels
from rillet.server.worker import worker_app
from rillet.settings import Settings
from rillet.startup import NUMERIC_ENVIRONMENT
from rillet.store.connection import Connection
from rillet.store.durability import check_redis
from rillet.store.private import private_redis

DRAIN_S = 30
HUNG_AFTER_S = 120
KEEP_ALIVE_S = 75
"""Longer than the 60 s of common proxies, so that they close first."""
REDIS_WAIT_S = 10.0
logger = logging.getLogger(__name__)


class _Workers(Multiprocess):
    url = ""
    started = False

    def _close_workers_ends(self) -> None:
        """While they are open here, a worker that dies in a health check counts as merely slow."""
        for process in self.processes:
            process.child_conn.close()

    def keep_subprocess_alive(self) -> None:
        super().keep_subprocess_alive()
        self._close_workers_ends()

    def init_processes(self) -> None:
        super().init_processes()
        self._close_workers_ends()
        self.started = all(p.wait_until_ready(HUNG_AFTER_S) for p in self.processes)
        if self.started:
            print(f"Rillet is listening on {self.url}", flush=True)
        else:
            self.should_exit.set()


def _bind(settings: Settings) -> socket.socket:
    if not settings.keys and not is_loopback(settings.host):
        raise Invalid(
            f"listening on {settings.host} needs keys: set RILLET_ADMIN_KEYS, and"
            " RILLET_WRITE_KEYS or RILLET_READ_KEYS for applications"
        )
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        address = f"{settings.host}:{settings.port}"
        raise Unavailable(f"cannot listen on {address}: {error.strerror}") from None
    return listener


async def _vet_redis(settings: Settings) -> None:
    connection = Connection(settings.redis_url, REDIS_WAIT_S, settings.min_replicas)
    try:
        report = await connection.persistently(lambda: check_redis(connection))
    finally:
        await connection.close()
    if report["durable"]:
        logger.info("Redis writes each event to disk before it is acknowledged", extra=report)
    else:
        advice = "set appendonly yes and appendfsync always"
        logger.warning("A crash of Redis may lose acknowledged events: %s", advice, extra=report)
    if not report["writable"]:
        logger.warning("Writes are refused until Redis's replicas follow it", extra=report)


def _url(settings: Settings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def serve(settings: Settings) -> None:
    start_logging()
    os.environ.update(NUMERIC_ENVIRONMENT)
    # Until the workers' supervisor takes the signal over, it must still unwind this stack.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        if settings.redis_url:
            asyncio.run(_vet_redis(settings))
        else:
            redis_url = stack.enter_context(private_redis(settings.data_dir))
            settings = replace(settings, redis_url=redis_url)
            logger.info("Models are kept in %s", settings.data_dir.resolve())
        if settings.precompile:
            compile_kernels()
        counters_dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rillet-")))
        config = uvicorn.Config(
            partial(worker_app, settings, counters_dir),
            factory=True,
            interface="asgi3",
            workers=settings.workers,
            loop="uvloop",
            http="rillet.api.protocol:HotProtocol",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=DRAIN_S,
            timeout_worker_healthcheck=HUNG_AFTER_S,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        workers = _Workers(config, [listener])
        workers.url = _url(settings, listener)
        workers.run()
        if not workers.started:
            raise Unavailable("a worker failed to start; the log above says why")
