"""A place in a model's live stream, kept across lost connections."""

from typing import Any

import httpx
import msgspec

from rillet.client.replies import Json
from rillet.client.session import RETRIED_STATUSES, Backoff, Session, error_of

_DATA, _ID = b"data:", b"id:"
SILENCE_S = 45.0
"""Three of the service's heartbeats."""


class Following:
    """`position` is the stream's `Last-Event-ID`."""

    def __init__(self, session: Session, path: str, position: int, params: Json) -> None:
        self._session, self._path, self._position = session, path, position
        self._query = httpx.QueryParams(params)
        self._backoff: Backoff | None = None
        self._unfinished = b""

    def request(self) -> httpx.Request:
        self._unfinished = b""
        headers = {"accept": "text/event-stream", "last-event-id": str(self._position)}
        request = self._session._build("GET", self._path, None, headers)
        request.url = request.url.copy_merge_params(self._query)
        request.extensions["timeout"] = httpx.Timeout(SILENCE_S).as_dict()
        return request

    def take(self, received: bytes) -> list[Any]:
        """Splits bytes, not text, in which an id's own characters could count as line ends."""
        self._backoff, self._session._answered = None, True
        *events, self._unfinished = (self._unfinished + received).split(b"\n\n")
        found = []
        for line in b"\n".join(events).split(b"\n"):
            if line.startswith(_ID):
                self._position = int(line.removeprefix(_ID))
            elif line.startswith(_DATA):
                found.append(msgspec.json.decode(line.removeprefix(_DATA)))
        return found

    def wait_s(self, ending: httpx.Response | Exception) -> float:
        """How long to wait before connecting again. Raises if there is no point."""
        response = ending if isinstance(ending, httpx.Response) else None
        if response is None or response.is_success:
            cause = ending if isinstance(ending, Exception) else EOFError("the feed ended")
            error = self._session._unreachable(cause)
        elif response.status_code in RETRIED_STATUSES:
            error = error_of(response)
        else:
            raise error_of(response)
        self._backoff = self._backoff or self._session._backoff()
        if (wait_s := self._backoff.wait_s(response)) is None:
            raise error
        return wait_s
