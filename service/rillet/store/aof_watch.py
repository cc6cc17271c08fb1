"""Tells from the private Redis's files, without a round trip, that nothing has been written.

Redis appends each write to its newest command file before it replies, whoever sent it, and names
a new file in its manifest before it uses it. So while both are as they were, no write has been
acknowledged. Writers take no part in this, and so cannot be held up by a reader.
"""

import os
from pathlib import Path

from rillet.store.aof import AOF_FOLDER, MANIFEST, command_files

FileVersion = tuple[int, int, int]
AofVersion = tuple[FileVersion, FileVersion]


def _version(path: str) -> FileVersion:
    facts = os.stat(path)  # noqa: PTH116 (Path.stat takes twice as long)
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


class AofWatch:
    """Holds no file open, which would keep a replaced one's events on the disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._manifest_path = folder, str(folder / MANIFEST)
        self._manifest: FileVersion | None = None
        self._newest_path = ""

    def version(self) -> AofVersion | None:
        """None if the files cannot be read just now."""
        try:
            manifest = _version(self._manifest_path)
            if manifest != self._manifest:
                self._newest_path = str(self._folder / AOF_FOLDER / command_files(self._folder)[-1])
                self._manifest = manifest
            return manifest, _version(self._newest_path)
        except (OSError, IndexError):
            return None
