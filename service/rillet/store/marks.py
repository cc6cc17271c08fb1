"""The marks that workers leave while they try something that might stop them."""

from typing import NamedTuple

from rillet.store.connection import Connection
from rillet.store.keys import model_keys
from rillet.store.log import Header

MARK_MS = 3000


class Attempt(NamedTuple):
    incarnation: str
    subject: str
    holder: str


class Marks:
    """To begin gives the deaths so far, and whether the caller may go on."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._keys = connection, model_keys(name)

    async def _run(self, step: str, attempt: Attempt, *args: object) -> tuple[int, bool]:
        call = self._connection.commit if step == "confirm" else self._connection.run
        deaths, is_allowed = await call("trial", self._keys, step, *attempt, MARK_MS, *args)
        return deaths, bool(is_allowed)

    async def begin_load(
        self, attempt: Attempt, tries: int, first_pause_s: float, longest_pause_s: float
    ) -> tuple[int, bool]:
        return await self._run("load", attempt, tries, first_pause_s * 1000, longest_pause_s * 1000)

    async def begin_entry(
        self, attempt: Attempt, epoch: int, seq: int, tries: int
    ) -> tuple[int, bool]:
        """The deaths are -1 if a request has been skipped since `epoch`."""
        return await self._run("entry", attempt, tries, seq, epoch)

    async def renew(self, attempt: Attempt) -> bool:
        """False if the model has been deleted."""
        return (await self._run("renew", attempt))[1]

    async def withdraw(self, attempt: Attempt) -> None:
        await self._run("withdraw", attempt)

    async def finish(self, attempt: Attempt) -> None:
        """The deaths before it no longer count."""
        await self._run("finish", attempt)

    async def confirm(self, attempt: Attempt, epoch: int, header: Header) -> bool:
        """The entry can then never be skipped as fatal. False if it already has been."""
        return (await self._run("confirm", attempt, epoch, header.seq))[1]
