"""Starts real Rillet and Redis processes on loopback, for tests and benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import redis

from rillet.store.binary import find_server


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    """`rillet serve` with these options. Its log is in `folder`, and so is its private Redis."""

    def __init__(self, folder, *options, env=None):
        self.folder, self.options = Path(folder), [str(option) for option in options]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RILLET_")}
        self.env = inherited | {"RILLET_PRECOMPILE": "false"} | (env or {})
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.log = self.folder / "data", self.folder / "service.log"
        self.port = free_port()
        self.process = None

    def start(self):
        command = [sys.executable, "-m", "rillet", "serve", "--port", str(self.port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--data-dir", self.data_dir, *self.options],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=self.env,
            )
        with self.process.stdout as output:
            line = output.readline()
        if "listening on" not in line:
            self.process.wait()
            raise RuntimeError(f"the service did not start:\n{self.log.read_text()}")
        self.url = line.split()[-1]
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(120)

    def api(self, **options):
        return httpx.Client(base_url=self.url, timeout=300, trust_env=False, **options)

    def redis(self):
        """A client of the private Redis."""
        return redis.Redis(unix_socket_path=str(self.data_dir / "redis.sock"))

    def redis_pid(self):
        return int((self.data_dir / "redis.pid").read_text())

    def worker_pids(self):
        pids = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text()
        return [int(pid) for pid in pids.split() if b"spawn_main" in _command_line(pid)]

    def worker_mib(self, measure="VmRSS"):
        """Resident memory, summed over the workers; VmHWM is its peak."""
        pages = (Path(f"/proc/{pid}/status").read_text() for pid in self.worker_pids())
        return sum(int(page.split(f"{measure}:")[1].split()[0]) for page in pages) / 1024

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def _command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


class RedisServer:
    """A durable Redis of the user's own; `config` adds to or overrides its settings."""

    def __init__(self, folder, **config):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        durable = {"appendonly": "yes", "appendfsync": "always", "save": ""}
        self.config = {"bind": "127.0.0.1", "port": self.port, "logfile": "redis.log"}
        self.config |= durable | {name.replace("_", "-"): v for name, v in config.items()}

    def start(self):
        options = [
            word for name, v in self.config.items() for word in (f"--{name}", *str(v).split(" "))
        ]
        self.process = subprocess.Popen([find_server()[0], *options], cwd=self.folder)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(redis.ConnectionError):
                with suppress(redis.AuthenticationError):
                    self.client.ping()
                return self
            time.sleep(0.02)
        raise RuntimeError(f"Redis did not start:\n{(self.folder / 'redis.log').read_text()}")

    def stop(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def running_first(folder, code):
    """An environment in which each of a service's workers starts by running this line."""
    hook = Path(folder) / "hook"
    hook.mkdir(parents=True)
    guarded = f"import sys\nif '--multiprocessing-fork' in sys.orig_argv:\n    {code}\n"
    (hook / "sitecustomize.py").write_text(guarded)
    return {"PYTHONPATH": f"{hook}{os.pathsep}{Path(__file__).parents[1]}"}


@contextmanager
def scratch_service(*options, env=None):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rillet-bench-"))
        yield stack.enter_context(Service(folder, *options, env=env))
