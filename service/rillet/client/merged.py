"""The mark of a file that a backfill has merged: of its bytes, as no process sees all its rows."""

from pathlib import Path
from typing import NamedTuple, Self

import xxhash

SCAN_BYTES = 120 * 1024
"""A file is scanned fastest in blocks that stay in the cache, and that malloc does not map."""
_TAG = "merged"


def digest_of(path: Path, size: int) -> str:
    """Of the file's first bytes."""
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        for start in range(0, size, SCAN_BYTES):
            digest.update(file.read(min(SCAN_BYTES, size - start)))
    return digest.hexdigest()


class Merged(NamedTuple):
    rows: int
    size: int
    digest: str

    @classmethod
    def parse(cls, mark: str) -> Self | None:
        """None for the mark of a file that was sent."""
        match mark.split(":"):
            case [rows, tag, size, digest] if tag == _TAG:
                return cls(int(rows), int(size), digest)
        return None

    def mark(self) -> str:
        return f"{self.rows}:{_TAG}:{self.size}:{self.digest}"
