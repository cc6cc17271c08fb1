"""What a route's handler knows about its request."""

from typing import NamedTuple

from rillet.api.bodies import BodyReader
from rillet.api.guard import Caller, Headers, Role
from rillet.engine.engine import Engine


class Call(NamedTuple):
    engine: Engine
    caller: Caller
    role: Role
    """For the model that the path names."""
    headers: Headers
    query: bytes
    body: BodyReader

    @property
    def idempotency_key(self) -> bytes | None:
        return self.headers.get(b"idempotency-key")
