"""Drives HTTP with wrk."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SCRIPT = Path(__file__).with_name("requests.lua")


class Timing(NamedTuple):
    per_s: float
    p50_ms: float
    p99_ms: float
    max_ms: float
    requests: int


def drive(url, requests, content_type="application/json", connections=64, seconds=3, pause_ms=0):
    """Cycles through `requests`, each a path and a body; a body of None makes a GET.

    Each connection waits for up to twice `pause_ms` before each request, which sets a lower rate.
    """
    with tempfile.NamedTemporaryFile() as file:
        for path, body in requests:
            file.write(f"{path}\n{len(body or b'')}\n".encode() + (body or b""))
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", SCRIPT]
        command = ["wrk", *options, url, "--", file.name, content_type, str(pause_ms)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result = json.loads(output.splitlines()[-1])
    if result.pop("errors"):
        raise RuntimeError(f"requests to {requests[0][0]} failed:\n{output}")
    return Timing(**result)
