"""Runs the service until it is told to stop."""

import asyncio
import logging
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace

from rillet.addresses import is_loopback
from rillet.errors import Invalid, Unavailable
from rillet.grants import grants_of
from rillet.logs import start_logging
from rillet.server.compile import compile_kernels
from rillet.server.workers import Workers
from rillet.settings import Settings
from rillet.startup import NUMERIC_ENVIRONMENT
from rillet.store.connection import Connection
from rillet.store.durability import check_redis
from rillet.store.private import private_redis

REDIS_WAIT_S = 10.0
OPEN_FILES = 65_536
"""Each connection takes one, and many systems start a process with room for 1,024."""
logger = logging.getLogger(__name__)


def _bind(settings: Settings) -> socket.socket:
    grants = [*grants_of(settings.keys)]
    if not grants and not is_loopback(settings.host):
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
        # A restart with `appendonly yes` would ignore dump.rdb, and so come up empty.
        advice = (
            "on the running server, CONFIG SET appendonly yes and appendfsync always; change its"
            " configuration file only once that has taken effect"
        )
        logger.warning("A crash of Redis may lose acknowledged events: %s", advice, extra=report)
    if not report["writable"]:
        logger.warning("Writes are refused: Redis is full, or lacks replicas", extra=report)


def _url(settings: Settings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def _allow_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def serve(settings: Settings) -> None:
    start_logging()
    os.environ.update(NUMERIC_ENVIRONMENT)
    _allow_connections()
    # A terminal that closes is no reason to stop, and the workers inherit this.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Until the workers run, the signal must unwind this stack.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        if settings.redis_url:
            asyncio.run(_vet_redis(settings))
            settings = replace(settings, data_dir=None)
        else:
            assert settings.data_dir
            folder = settings.data_dir.resolve()
            redis_url = stack.enter_context(private_redis(folder))
            settings = replace(settings, redis_url=redis_url, data_dir=folder)
            logger.info("Models are kept in %s", folder)
        if settings.precompile:
            compile_kernels(settings.data_dir)
        workers, stopping = Workers(settings, listener), threading.Event()
        stack.callback(workers.stop)
        workers.start()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: stopping.set())
        print(f"Rillet is listening on {_url(settings, listener)}", flush=True)
        workers.supervise(stopping)
