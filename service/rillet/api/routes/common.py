"""What FastAPI's routes share: path parts, roles and the running of commands."""

from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import Depends, Request, Response
from starlette.convertors import Convertor, register_url_convertor

from rillet.api.audit import AUDITED
from rillet.api.call import Call
from rillet.api.guard import Role, require
from rillet.api.replies import json_reply
from rillet.engine.commands import Command
from rillet.engine.model import Model
from rillet.learners.base import Json


class _Escaped(Convertor[str]):
    def __init__(self, regex: str) -> None:
        self.regex = regex  # type: ignore[misc]

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("name", _Escaped("[^/]+"))
# A slash in an id need not be escaped.
register_url_convertor("id", _Escaped(".+"))

MODEL = "/v1/models/{name:name}"


def _caller(needed: Role) -> Any:
    async def caller(request: Request) -> Call:
        call: Call = request.scope["call"]
        require(needed, call.role)
        if needed == Role.ADMIN:
            request.scope[AUDITED] = True
        return call

    return Depends(caller)


Anyone = Annotated[Call, _caller(Role.NOBODY)]
Reader = Annotated[Call, _caller(Role.READ)]
Writer = Annotated[Call, _caller(Role.WRITE)]
Admin = Annotated[Call, _caller(Role.ADMIN)]


def json_body(example: Json, schema: Json | None = None) -> Json:
    """Documents a body that the route reads for itself."""
    content = {"application/json": {"schema": schema or {"type": "object"}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


async def answer(
    call: Call, name: str, at: Callable[[Model], Json], slow: bool = False, created: bool = False
) -> Response:
    content, stale = await call.engine.query(name, at, slow)
    return json_reply(content, stale, 201 if created else 200).response()


async def run(call: Call, name: str, command: Command, /, **args: Any) -> Json:
    key = call.idempotency_key
    return await call.engine.using(name, lambda handle: handle.command(command, args, key))
