"""Keeps room on the private Redis's disk, since Redis exits when a write fails."""

import os
from pathlib import Path

from rillet.errors import Unavailable
from rillet.limits import MIB

MARGIN_BYTES = MIB
"""For leases, deletions and the like, which must go on."""


def free_bytes(folder: Path) -> int:
    facts = os.statvfs(folder)
    return facts.f_bavail * facts.f_frsize


def reserve_for(data_bytes: int) -> int:
    """Freeing the log takes a checkpoint and then a rewrite, each up to the size of the data."""
    return 2 * data_bytes + 2 * MARGIN_BYTES


def shortage(folder: Path, needed: int) -> Unavailable | None:
    if (free := free_bytes(folder)) >= needed:
        return None
    return Unavailable(
        f"the disk that holds Redis's files is full: {free / MIB:.1f} MiB are free, and"
        f" {needed / MIB:.1f} are needed to write and then compact them"
    )
