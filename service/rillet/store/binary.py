"""Finds a Redis server program that can open a data directory, installing one if need be."""

import asyncio
import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rillet.cache import CACHE
from rillet.errors import Unavailable
from rillet.store.durability import MINIMUM_VERSION

PINNED_VERSION = "8.8"
logger = logging.getLogger(__name__)


class Build(NamedTuple):
    flavour: str
    version: tuple[int, int]

    @staticmethod
    def parse(banner: str) -> "Build":
        found = re.search(r"v=(\d+)\.(\d+)", banner)
        version = (int(found[1]), int(found[2])) if found else (0, 0)
        return Build("Valkey" if "valkey" in banner.lower() else "Redis", version)

    def opens(self, writer: "Build | None") -> bool:
        if writer is None:
            return self.version >= MINIMUM_VERSION
        return self.flavour == writer.flavour and self.version >= writer.version


def _install(prefix: Path) -> None:
    import rattler

    async def fetch(target: str) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"redis-server {PINNED_VERSION}.*"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, target_prefix=target, show_progress=False)

    logger.info("Installing Redis %s from conda-forge, once, into %s", PINNED_VERSION, prefix)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted download is never taken for an installation.
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            asyncio.run(fetch(f"{scratch}/redis"))
            Path(scratch, "redis").rename(prefix)
    except Exception as error:
        if not prefix.exists():
            raise Unavailable(
                f"could not install Redis ({error}); put redis-server 7 or later on PATH,"
                " or pass --redis-url"
            ) from error


def _candidates() -> Iterator[str]:
    yield from filter(None, map(shutil.which, ("redis-server", "valkey-server")))
    prefix = CACHE / f"redis-{PINNED_VERSION}"
    if not prefix.exists():
        _install(prefix)
    yield str(prefix / "bin" / "redis-server")


def find_server(written_by: str | None = None) -> tuple[str, str]:
    """A program and its version banner. `written_by` is the banner of the data's last writer."""
    writer = Build.parse(written_by) if written_by else None
    for program in _candidates():
        banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if Build.parse(banner).opens(writer):
            return program, banner
    raise Unavailable(
        f"this data directory was written by {written_by!r}; put that server, or a later"
        " release of it, on PATH"
    )
