"""A durable Redis of the service's own, on a unix socket in the data directory."""

import ctypes
import fcntl
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from redis import Redis, RedisError

from rillet.errors import Conflict, Unavailable
from rillet.limits import MIB
from rillet.store.binary import find_server
from rillet.store.old_files import OldFiles

SOCKET = "redis.sock"
AOF_FOLDER = "appendonlydir"
MAX_SOCKET_PATH_BYTES = 100
REWRITE_EVERY_S = 300.0
"""Trimmed events stay in the append-only file until it is rewritten."""
POLL_S = 0.02
RESTART_PAUSE_S = 0.2
CONFIG = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "auto-aof-rewrite-min-size": "1gb",
    # Model state hardly compresses, and trying makes each rewrite several times slower.
    "rdbcompression": "no",
    # The slow log would keep the start of each payload.
    "slowlog-max-len": "0",
    "loglevel": "warning",
    "pidfile": "redis.pid",
}
logger = logging.getLogger(__name__)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _die_with_parent() -> None:
    if sys.platform == "linux":
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGTERM)


def _clear_crash_debris(folder: Path) -> None:
    # An unfinished rewrite holds events, and Redis never comes back for it.
    for unfinished in folder.glob("temp-rewriteaof-*.aof"):
        unfinished.unlink()
    # A power cut can leave zeros for a write that was never acknowledged. Redis drops a command
    # that is cut short, but refuses to start on these.
    for path in folder.glob(f"{AOF_FOLDER}/*.incr.aof"):
        with path.open("r+b") as file:
            while end := file.seek(0, os.SEEK_END):
                start = file.seek(max(end - MIB, 0))
                if (written := start + len(file.read().rstrip(b"\0"))) == end:
                    break
                file.truncate(written)


class _Supervisor(threading.Thread):
    """Keeps the server running until `stopping` is set."""

    def __init__(self, folder: Path, program: str, url: str) -> None:
        super().__init__(name="redis-supervisor", daemon=True)
        self.folder, self.program = folder, program
        self.client = Redis.from_url(url, socket_timeout=5)
        self.exits = 0
        self.stopping = threading.Event()

    def answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except RedisError:
            return False

    def last_words(self) -> str:
        return " ".join((self.folder / "redis.log").read_text().splitlines()[-3:])

    def _spawn(self) -> subprocess.Popen[bytes]:
        options = [word for name, value in CONFIG.items() for word in (f"--{name}", value)]
        # The server inherits this lock, which so shows whether a killed service left one behind.
        with (self.folder / "redis.lock").open("w") as lock:
            while not _try_lock(lock):
                with suppress(RedisError):
                    self.client.shutdown()
                time.sleep(POLL_S)
            _clear_crash_debris(self.folder)
            with (self.folder / "redis.log").open("w") as output:
                return subprocess.Popen(
                    [self.program, *options],
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock.fileno()],
                    # Ctrl-C must not reach it before the workers have saved.
                    start_new_session=True,
                    preexec_fn=_die_with_parent,
                    umask=0o077,
                )

    def _persistence(self) -> Any:
        return self.client.info("persistence")

    def _rewrite(self) -> None:
        state = self._persistence()
        if state["aof_current_size"] > state["aof_base_size"] or not state["aof_rewrites"]:
            self.client.bgrewriteaof()

    def _await_rewrite(self) -> None:
        while (state := self._persistence())["aof_rewrite_in_progress"] or state[
            "aof_rewrite_scheduled"
        ]:
            time.sleep(POLL_S)

    def run(self) -> None:
        with closing(OldFiles(self.folder / AOF_FOLDER)) as old_files:
            self._supervise(old_files)

    def _supervise(self, old_files: OldFiles) -> None:
        server = self._spawn()
        rewrite_at = time.monotonic() + REWRITE_EVERY_S
        while not self.stopping.wait(RESTART_PAUSE_S):
            old_files.tend()
            if server.poll() is not None:
                self.exits += 1
                logger.error("Redis exited with %s: %s", server.returncode, self.last_words())
                if self.stopping.wait(RESTART_PAUSE_S):
                    return
                try:
                    server = self._spawn()
                except OSError as error:
                    logger.error("Redis could not be started again: %s", error)
            elif time.monotonic() >= rewrite_at:
                with suppress(RedisError, KeyError):
                    self._rewrite()
                    rewrite_at = time.monotonic() + REWRITE_EVERY_S
        with suppress(RedisError, KeyError):
            self._await_rewrite()
            self._rewrite()
            self._await_rewrite()
        server.terminate()
        server.send_signal(signal.SIGCONT)
        server.wait()


def _socket_url(folder: Path, stack: ExitStack) -> str:
    if len(bytes(folder / SOCKET)) > MAX_SOCKET_PATH_BYTES:
        link = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "data")
        link.symlink_to(folder)
        folder = link
    return f"unix://{quote(str(folder / SOCKET))}"


@contextmanager
def private_redis(data_dir: Path) -> Iterator[str]:
    """Yields the server's URL once it has loaded its data."""
    folder = data_dir.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    with ExitStack() as stack:
        if not _try_lock(stack.enter_context((folder / "rillet.lock").open("w"))):
            raise Conflict(f"another Rillet service is using {folder}")
        record = folder / "written-by"
        written_by = record.read_text() if record.exists() else None
        program, banner = find_server(written_by)
        if banner != written_by:
            record.write_text(banner)
        url = _socket_url(folder, stack)
        supervisor = _Supervisor(folder, program, url)
        supervisor.start()
        stack.callback(supervisor.join)
        stack.callback(supervisor.stopping.set)
        slow_at = time.monotonic() + 2
        while not supervisor.answers():
            if supervisor.exits or not supervisor.is_alive():
                raise Unavailable(f"Redis could not start in {folder}: {supervisor.last_words()}")
            if time.monotonic() > slow_at:
                logger.info("Redis is loading the models in %s", folder)
                slow_at += 10
            time.sleep(POLL_S)
        yield url
