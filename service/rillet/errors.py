"""Failures that users are told about. The server and the client raise the same classes."""

from typing import Any, ClassVar


class RilletError(Exception):
    """`detail` names the cause; `row` (from 1) and `field` say where, if that applies."""

    status: ClassVar[int] = 500
    learned = 0
    """Set by the client: rows that its earlier requests for the same input got learned."""

    def __init__(self, detail: str, *, row: int | None = None, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.row = row
        self.field = field

    def describe(self) -> dict[str, Any]:
        place = {"row": self.row, "field": self.field}
        return {"detail": self.detail} | {k: v for k, v in place.items() if v is not None}


class Malformed(RilletError):
    """The body is not in the format that it claims to be in."""

    status = 400


class Unauthorized(RilletError):
    status = 401


class Forbidden(RilletError):
    status = 403


class NotFound(RilletError):
    status = 404


class Conflict(RilletError):
    status = 409


class TooLarge(RilletError):
    status = 413


class UnsupportedFormat(RilletError):
    status = 415


class Invalid(RilletError):
    """A spec, parameter or event that is well formed but cannot be used."""

    status = 422


class Overloaded(RilletError):
    status = 429


class Unavailable(RilletError):
    """Redis or the service cannot be reached, or cannot take writes."""

    status = 503


class Damaged(Unavailable):
    """Stored state that this build cannot open. It is left as it is."""


class Incompatible(Damaged):
    """Stored state that is sound, but is for another release or a larger worker."""


_BY_STATUS = {error.status: error for error in RilletError.__subclasses__()}


def error_for(status: int) -> type[RilletError]:
    return _BY_STATUS.get(status, RilletError)
