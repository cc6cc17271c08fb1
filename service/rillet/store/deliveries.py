"""How far a model's changes have been delivered to a destination, and whose turn it is."""

import secrets
from typing import NamedTuple

from rillet.store.connection import Connection
from rillet.store.keys import model_keys


class Progress(NamedTuple):
    position: int | None
    """None until a worker has first met the model."""
    failures: int
    """In a row."""
    since_repeat_s: float


class Turn:
    """One worker's. Its end can lie ahead, which holds every worker back until then."""

    def __init__(self, connection: Connection, name: str, incarnation: str, to: str) -> None:
        self._connection, self._keys = connection, model_keys(name)
        self._names = incarnation, to, secrets.token_hex(8)

    async def claim(self, hold_s: float) -> Progress | None:
        reply = await self._connection.run("deliver", self._keys, *self._names, int(hold_s * 1000))
        if reply is None:
            return None
        position, failures, since_repeat_ms = reply
        return Progress(None if position < 0 else position, failures, since_repeat_ms / 1000)

    async def store(
        self, position: int, hold_s: float, failures: int = 0, has_repeated: bool = False
    ) -> bool:
        """False if the turn has passed to another worker."""
        values = int(hold_s * 1000), position, failures, int(has_repeated)
        return await self._connection.run("deliver", self._keys, *self._names, *values) is not None
