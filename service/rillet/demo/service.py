"""A service of the demo's own, which leaves nothing behind."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rillet.errors import Unavailable


def _environment() -> dict[str, str]:
    """Without the settings of the user's real service, above all its Redis."""
    return {name: text for name, text in os.environ.items() if not name.startswith("RILLET_")}


@contextmanager
def temporary_service(port: int) -> Iterator[str]:
    """Runs `rillet serve` on loopback, and gives its address."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rillet-demo-")))
        log = folder / "service.log"
        # Compiling only the learners in use gets the dashboard up sooner.
        options = ["--port", str(port), "--data-dir", str(folder), "--no-precompile"]
        process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "rillet", "serve", *options],
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("w")),
                text=True,
                env=_environment(),
            )
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)
        assert process.stdout
        announcement = process.stdout.readline()
        if not announcement:
            cause = log.read_text().strip().rpartition("\n")[2].removeprefix("error: ")
            failure = Unavailable(f"the demo's service did not start: {cause}")
            failure.add_note("--port picks another port, and --url feeds a running service")
            raise failure
        yield announcement.split()[-1]
