"""A durable Redis of the service's own, on a unix socket in the data directory."""

import ctypes
import fcntl
import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from rillet.errors import Conflict, Unavailable
from rillet.limits import MIB
from rillet.store import aof, disk
from rillet.store.binary import find_server
from rillet.store.old_files import OldFiles

SOCKET = "redis.sock"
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
    # Redis would also cut off all that follows a damaged length.
    "aof-load-truncated": "no",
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


class _Supervisor(threading.Thread):
    """Keeps the server running until `stopping` is set."""

    def __init__(self, folder: Path, program: str, socket_path: str) -> None:
        super().__init__(name="redis-supervisor", daemon=True)
        self.folder, self.program = folder, program
        self.client = Redis(
            unix_socket_path=socket_path, socket_timeout=5, retry=Retry(NoBackoff(), 0)
        )
        self.failure = ""
        """Why the server last stopped, or could not be started."""
        self.stopping = threading.Event()

    def answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except RedisError:
            return False

    def _last_words(self) -> str:
        return " ".join((self.folder / "redis.log").read_text(errors="replace").splitlines()[-3:])

    def _spawn(self) -> subprocess.Popen[bytes]:
        options = [word for name, value in CONFIG.items() for word in (f"--{name}", value)]
        # The server inherits this lock, which so shows whether a killed service left one behind.
        with (self.folder / "redis.lock").open("w") as lock:
            while not _try_lock(lock):
                with suppress(RedisError):
                    self.client.shutdown()
                time.sleep(POLL_S)
            aof.drop_unfinished_rewrites(self.folder)
            aof.check_complete(self.folder)
            aof.adopt_dump(self.folder)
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

    def _rewrite(self, is_due: bool) -> None:
        """Also ahead of time, once what it would free is much beside the room that is left."""
        state: Any = self.client.info("persistence", "memory")
        size, data = state["aof_current_size"], state["used_memory_dataset"]
        free = disk.free_bytes(self.folder)
        has_changed = size > state["aof_base_size"] or not state["aof_rewrites"]
        crowds = size - data > max((free - disk.reserve_for(data)) / 4, data / 8, MIB / 4)
        if (crowds or (is_due and has_changed)) and free > data and not _is_rewriting(state):
            self.client.bgrewriteaof()

    def _await_rewrite(self) -> None:
        while _is_rewriting(self.client.info("persistence")):
            time.sleep(POLL_S)

    def run(self) -> None:
        with closing(OldFiles(self.folder / aof.AOF_FOLDER)) as old_files:
            while not self.stopping.is_set():
                try:
                    server = self._spawn()
                    self._watch(server, old_files)
                    # A signal leaves the files to be judged by the next start.
                    has_failed = server.returncode > 0
                    if self.stopping.is_set() or (has_failed and aof.cut_torn_write(self.folder)):
                        continue
                    self.failure = f"it exited with {server.returncode}: {self._last_words()}"
                except (OSError, Unavailable) as error:
                    self.failure = str(error)
                if full := disk.shortage(self.folder, disk.MARGIN_BYTES):
                    self.failure = f"{full}; {self.failure}"
                logger.error("Redis is down: %s", self.failure)
                self.stopping.wait(RESTART_PAUSE_S)

    def _watch(self, server: subprocess.Popen[bytes], old_files: OldFiles) -> None:
        """Returns once the server has exited."""
        rewrite_at = time.monotonic() + REWRITE_EVERY_S
        while not self.stopping.wait(RESTART_PAUSE_S):
            if server.poll() is not None:
                return
            old_files.tend()
            with suppress(RedisError, KeyError, OSError):
                is_due = time.monotonic() >= rewrite_at
                self._rewrite(is_due)
                if is_due:
                    rewrite_at = time.monotonic() + REWRITE_EVERY_S
        with suppress(RedisError, KeyError, OSError):
            self._await_rewrite()
            self._rewrite(is_due=True)
            self._await_rewrite()
        server.terminate()
        server.send_signal(signal.SIGCONT)
        server.wait()


def _is_rewriting(state: Any) -> bool:
    return bool(state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])


def _socket_path(folder: Path, stack: ExitStack) -> str:
    if len(bytes(folder / SOCKET)) <= MAX_SOCKET_PATH_BYTES:
        return str(folder / SOCKET)
    stack.enter_context(chdir(folder))
    return f"./{SOCKET}"


def _check_dump(folder: Path, client: Redis) -> None:
    if not (folder / aof.DUMP).exists():
        return
    ignored = f"{folder / aof.DUMP} is not loaded, since the directory has been used before"
    if not client.dbsize():
        raise Unavailable(f"{ignored}; put it in a new data directory, or remove it")
    logger.warning("%s", ignored)


@contextmanager
def private_redis(data_dir: Path) -> Iterator[str]:
    """Yields the server's URL once it has loaded its data."""
    folder = data_dir.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    with ExitStack() as stack:
        if not _try_lock(stack.enter_context((folder / "rillet.lock").open("w"))):
            raise Conflict(f"another Rillet service is using {folder}")
        record = folder / aof.WRITER_RECORD
        written_by = record.read_text() if record.exists() else None
        program, banner = find_server(written_by)
        socket_path = _socket_path(folder, stack)
        supervisor = _Supervisor(folder, program, socket_path)
        supervisor.start()
        stack.callback(supervisor.join)
        stack.callback(supervisor.stopping.set)
        slow_at = time.monotonic() + 2
        while not supervisor.answers():
            if supervisor.failure or not supervisor.is_alive():
                raise Unavailable(
                    f"Redis could not start in {folder}, whose files are left as they are:"
                    f" {supervisor.failure}"
                )
            if time.monotonic() > slow_at:
                logger.info("Redis is loading the models in %s", folder)
                slow_at += 10
            time.sleep(POLL_S)
        if banner != written_by:
            record.write_text(banner)
        _check_dump(folder, supervisor.client)
        yield f"unix://{quote(socket_path)}"
