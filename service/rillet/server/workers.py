"""Starts the worker processes, and replaces one that dies or hangs."""

import copy
import logging
import signal
import socket
import threading
from functools import partial

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Process

from rillet.api.counters import SharedCounts
from rillet.errors import Unavailable
from rillet.server.worker import worker_app
from rillet.settings import Settings

DRAIN_S = 30
HUNG_AFTER_S = 120
KEEP_ALIVE_S = 75
"""Longer than the 60 s of common proxies, so that they close first."""
CHECK_EVERY_S = 0.25
logger = logging.getLogger(__name__)


def _config(settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        worker_app,
        factory=True,
        interface="asgi3",
        loop="uvloop",
        http="rillet.api.protocol:HttpProtocol",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=DRAIN_S,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )


def _failed_to_start() -> Unavailable:
    return Unavailable("a worker failed to start; the log above says why")


def _log_death(process: Process, hung: bool) -> None:
    code = process.exitcode or 0
    cause = f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"
    if hung:
        cause = f"gave no sign of life for {HUNG_AFTER_S} s"
    elif code == -signal.SIGKILL:
        cause = "was killed, as the system does when memory runs out"
    logger.error(
        "A worker died, and another is started: it %s", cause, extra={"worker": process.pid}
    )


class Workers:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        self._config, self._counts = _config(settings), SharedCounts.allocate(settings.workers)
        self._processes: list[Process] = []

    def _start(self, index: int) -> Process:
        config = copy.copy(self._config)
        config.app = partial(worker_app, self._settings, self._counts._replace(own=index))
        process = Process(config, [self._listener])
        process.start()
        # While it is open here, a worker that dies in a health check counts as merely slow.
        process.child_conn.close()
        return process

    def start(self) -> None:
        """Returns once all of them answer."""
        self._processes.extend(map(self._start, range(self._settings.workers)))
        if not all(process.wait_until_ready(HUNG_AFTER_S) for process in self._processes):
            raise _failed_to_start()

    def supervise(self, stopping: threading.Event) -> None:
        while not stopping.wait(CHECK_EVERY_S):
            for index, process in enumerate(self._processes):
                if process.is_alive(HUNG_AFTER_S):
                    continue
                process.process.join(CHECK_EVERY_S)
                if stopping.is_set():
                    return
                hung = process.exitcode is None
                process.kill()
                process.join()
                if process.exitcode == STARTUP_FAILURE:
                    raise _failed_to_start()
                _log_death(process, hung)
                self._processes[index] = self._start(index)

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.join()
