"""Frees the files that a Redis rewrite replaces, a little at a time.

Freeing a large file at once holds up Redis's next fsync, and so every request, for over 100 ms.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from rillet.limits import MIB

STEP_BYTES = 8 * MIB
PAUSE_S = 0.01


class OldFiles:
    """Holds each file open, so that Redis's deleting it frees nothing yet."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptors: dict[int, int] = {}
        """By inode."""

    def tend(self) -> None:
        for inode, descriptor in [*self._descriptors.items()]:
            facts = os.fstat(descriptor)
            if not facts.st_nlink:
                with suppress(OSError):
                    for size in range(facts.st_size - STEP_BYTES, 0, -STEP_BYTES):
                        os.ftruncate(descriptor, size)
                        time.sleep(PAUSE_S)
                os.close(self._descriptors.pop(inode))
        with suppress(OSError):
            for file in os.scandir(self._folder):
                if file.inode() not in self._descriptors:
                    self._descriptors[file.inode()] = os.open(file, os.O_WRONLY)

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
