"""The whole service in one zip file: a member for each model, and an index that names them."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import httpx
import msgspec

from rillet.client.replies import Backup
from rillet.client.rows import model_path, new_key
from rillet.client.session import Session, content_of
from rillet.client.steps import Operation, Steps
from rillet.errors import Conflict, Invalid, NotFound, RilletError, Unavailable
from rillet.limits import MIB

MODEL_FILE = "application/octet-stream"
INDEX = "rillet-backup.json"
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError


class _Index(msgspec.Struct):
    members: dict[str, str] = {}
    """By model. Names stay out of the members' own, which a zip tool would take for paths."""
    left_out: list[str] = []


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A write that fails must not spoil an earlier file."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    unfinished = path.with_name(f"{path.name}.unfinished")
    try:
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


class _Member(httpx.SyncByteStream, httpx.AsyncByteStream):
    """Each attempt at a request reads it from the start."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive, self._name = archive, name

    def __iter__(self) -> Iterator[bytes]:
        try:
            with self._archive.open(self._name) as member:
                yield from iter(lambda: member.read(MIB), b"")
        except _ZIP_ERRORS:
            raise Invalid("its part of the file is damaged") from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


def _failure(summary: str, failures: dict[str, RilletError]) -> RilletError:
    causes = "; ".join(f"{name!r}: {error.detail}" for name, error in failures.items())
    return type(next(iter(failures.values())))(f"{summary}: {causes}")


class BackupOperations(Session):
    def _names(self) -> Steps[list[str]]:
        response = yield from self._request("GET", "/v1/models")
        if "rillet-stale" in response.headers:
            raise Unavailable("Redis cannot be reached")
        return [model["name"] for model in content_of(response)["models"]]

    def _add_model(
        self, archive: zipfile.ZipFile, name: str, member: str, folder: Path
    ) -> Steps[None]:
        # A download can have to start again, and a zip member cannot.
        with tempfile.TemporaryFile(dir=folder) as download:
            yield from self._request("GET", model_path(name, "backup"), sink=download)
            download.seek(0)
            with archive.open(member, "w", force_zip64=True) as target:
                shutil.copyfileobj(download, target, MIB)

    @Operation
    def backup(self, file: str | os.PathLike[str]) -> Steps[Backup]:
        """Saves every model, whole, while the service runs.

        If any cannot be saved this raises, and the others go to a file that ends in `.incomplete`.
        """
        path, index = Path(file), _Index()
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a regular file")
        failures: dict[str, RilletError] = {}
        names, incomplete = (yield from self._names()), path.with_name(f"{path.name}.incomplete")
        with (
            replacing(incomplete) as output,
            zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for number, name in enumerate(names, 1):
                try:
                    yield from self._add_model(archive, name, f"{number}.model", path.parent)
                    index.members[name] = f"{number}.model"
                except RilletError as error:
                    # This raises if the fault is the whole service's.
                    if name in (yield from self._names()) or not isinstance(error, NotFound):
                        failures[name] = error
            index.left_out = [*failures]
            archive.writestr(INDEX, msgspec.json.encode(index))
        if failures:
            raise _failure(f"{path} was not written, and {incomplete} lacks", failures)
        incomplete.replace(path)
        return {"models": [*index.members], "left_out": []}

    @Operation
    def restore_backup(
        self, file: str | os.PathLike[str], *, replace: bool = False
    ) -> Steps[Backup]:
        """Restores every model in a backup, each all or nothing. Other models are left alone.

        Those that cannot be, such as any that exist unless `replace` is set, are named in an error.
        """
        try:
            archive = zipfile.ZipFile(file)
            index = msgspec.json.decode(archive.read(INDEX), type=_Index)
        except (*_ZIP_ERRORS, msgspec.MsgspecError):
            raise Invalid(f"{file} is not a whole Rillet backup") from None
        failures: dict[str, RilletError] = {}
        with archive:
            taken = set((yield from self._names()))
            for name, member in index.members.items():
                if name in taken and not replace:
                    failures[name] = Conflict("it exists, and replacing it was not asked for")
                    continue
                path, params = model_path(name, "backup"), {"replace": replace}
                try:
                    data = _Member(archive, member)
                    yield from self._request("PUT", path, data, MODEL_FILE, params, new_key())
                except RilletError as error:
                    failures[name] = error
                    yield from self._names()
        if failures:
            done = len(index.members) - len(failures)
            raise _failure(f"restored {done} of {len(index.members)} models, but not", failures)
        return {"models": [*index.members], "left_out": index.left_out}
