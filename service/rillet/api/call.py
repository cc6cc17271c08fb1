"""What a route's handler knows about its request."""

from typing import NamedTuple

from rillet.api.bodies import Inbox
from rillet.api.guard import Headers, Role
from rillet.engine.engine import Engine


class Call(NamedTuple):
    engine: Engine
    role: Role
    headers: Headers
    query: bytes
    inbox: Inbox

    @property
    def idempotency_key(self) -> bytes | None:
        return self.headers.get(b"idempotency-key")
