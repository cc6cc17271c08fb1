"""Checks of the private Redis's files, where Redis itself would go on with less than it had."""

import logging
import mmap
import os
import re
import shutil
import time
from pathlib import Path

from rillet.errors import Unavailable

AOF_FOLDER = "appendonlydir"
MANIFEST = f"{AOF_FOLDER}/appendonly.aof.manifest"
DUMP = "dump.rdb"
SINGLE_FILE = "appendonly.aof"
"""Redis 6's layout, which later ones take over at their start. It may hold just a dump."""
WRITER_RECORD = "written-by"

_COMMAND, _ARGUMENT = re.compile(rb"\*(\d+)\r\n"), re.compile(rb"\$(\d+)\r\n")
_UNFINISHED_LENGTH = re.compile(rb"([*$]\d*\r?)?\0*")
_ANOTHER_COMMAND = re.compile(rb"\r\n\*\d+\r\n\$\d+\r\n[A-Za-z]+\r\n")
_BEGIN, _END = b"*1\r\n$5\r\nMULTI\r\n", b"*1\r\n$4\r\nEXEC\r\n"
logger = logging.getLogger(__name__)


def command_files(folder: Path) -> list[str]:
    """Those that the manifest lists, oldest first."""
    manifest = (folder / MANIFEST).read_text(errors="replace")
    return re.findall(r"^file (\S+) seq \d+ type i\b", manifest, re.MULTILINE)


def check_complete(folder: Path) -> None:
    """Without its manifest Redis starts empty, and writes over the files that it does not know."""
    holds_files = any(folder.glob(f"{AOF_FOLDER}/*.aof")) or any(folder.glob(f"{AOF_FOLDER}/*.rdb"))
    if (folder / MANIFEST).exists():
        commands = folder.glob(f"{AOF_FOLDER}/*.incr.aof")
        if command_files(folder) or not any(path.stat().st_size for path in commands):
            return
    elif not holds_files:
        to_load = (folder / DUMP).exists() or (folder / SINGLE_FILE).exists()
        if to_load or not (folder / WRITER_RECORD).exists():
            return
    raise Unavailable(
        f"{folder} has held models, but {MANIFEST} is missing or cut short;"
        " copy the whole directory again, or restore a backup into a new one"
    )


def adopt_dump(folder: Path) -> None:
    """Redis ignores a dump once it keeps an append-only file."""
    if (folder / DUMP).exists() and not (folder / MANIFEST).exists():
        logger.info("Loading the models in %s", folder / DUMP)
        (folder / DUMP).rename(folder / SINGLE_FILE)


def drop_unfinished_rewrites(folder: Path) -> None:
    """They hold events, and Redis never comes back for them."""
    for unfinished in folder.glob("temp-rewriteaof-*.aof"):
        unfinished.unlink()


def _torn_from(data: mmap.mmap) -> int | None:
    """Where the last whole write ends, if what follows can only be the start of one more.

    A power cut can leave zeros in its place. A damaged length also runs past the end of the file,
    but has whole commands behind it.
    """
    whole = at = 0
    in_transaction = False
    while command := _COMMAND.match(data, at):
        start, at = at, command.end()
        for _ in range(int(command[1])):
            if not (argument := _ARGUMENT.match(data, at)):
                return whole if _UNFINISHED_LENGTH.fullmatch(data, at) else None
            at = argument.end() + int(argument[1]) + len(b"\r\n")
            if at > len(data) or data[at - len(b"\r\n") : at] != b"\r\n":
                ends_early = at > len(data) or _UNFINISHED_LENGTH.fullmatch(data, at - 1)
                is_last = not _ANOTHER_COMMAND.search(data, argument.end())
                return whole if ends_early and is_last else None
        if command[1] == b"1" and data[start:at].upper() in (_BEGIN, _END):
            in_transaction = data[start:at].upper() == _BEGIN
        if not in_transaction:
            whole = at
    return whole if whole < len(data) and _UNFINISHED_LENGTH.fullmatch(data, at) else None


def cut_torn_write(folder: Path) -> bool:
    """Moves a write that was never acknowledged to a file of its own. False if there is none."""
    names = command_files(folder) if (folder / MANIFEST).exists() else []
    path = folder / AOF_FOLDER / names[-1] if names else None
    if not (path and path.exists() and path.stat().st_size):
        return False
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = _torn_from(data)
        if end is None:
            return False
        size, saved = path.stat().st_size - end, folder / f"cut-{time.time_ns()}.aof"
        file.seek(end)
        with saved.open("wb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())
        file.truncate(end)
    message = "Cut an unfinished write of %d bytes from %s, and saved it as %s"
    logger.warning(message, size, path.name, saved)
    return True
