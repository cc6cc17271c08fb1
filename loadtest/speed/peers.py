"""Starts the peers: a hand-written service, or Vowpal Wabbit's command line."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx

from loadtest.service import free_port


@contextmanager
def peer_service(name):
    """Yields the URL of one uvicorn worker; `name` picks the application in `peer_app`."""
    port = free_port()
    options = ["--port", str(port), "--loop", "uvloop", "--no-access-log", "--log-level", "error"]
    process = subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "--factory", "loadtest.speed.peer_app:create", *options],
        env=os.environ | {"PEER": name, "OPENBLAS_NUM_THREADS": "1"},
    )
    url = f"http://127.0.0.1:{port}"
    try:
        while process.poll() is None:
            with suppress(httpx.ConnectError):
                httpx.get(url, trust_env=False)
                break
            time.sleep(0.2)
        yield url
    finally:
        process.kill()
        process.wait()


def peer_event(event):
    target = "rating" if "rating" in event else "y"
    return {"x": {name: v for name, v in event.items() if name != target}, "y": event.get(target)}


def _vw_line(event):
    words = (
        f"{name}:{value}" if isinstance(value, float) else value if name == "text" else name + value
        for name, value in event.items()
        if name != "y"
    )
    return f"{1 if event['y'] else -1} | {' '.join(words)}\n"


def _vw_seconds(path):
    command = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]
    started = time.perf_counter()
    subprocess.run([*command, "-d", path], check=True)
    return time.perf_counter() - started


@contextmanager
def vowpal_wabbit(events, rows=1_000_000):
    """Yields a function that gives its rows a second on a text file, less its start-up."""
    repeats = rows // len(events)
    with tempfile.NamedTemporaryFile("w") as file, tempfile.NamedTemporaryFile("w") as empty:
        file.writelines(["".join(map(_vw_line, events))] * repeats)
        file.flush()
        yield lambda: repeats * len(events) / (_vw_seconds(file.name) - _vw_seconds(empty.name))
