"""A place in a model's live feed of anomalies, kept across lost connections."""

import httpx
import msgspec

from rillet.client.replies import Anomaly
from rillet.client.rows import model_path
from rillet.client.session import RETRIED_STATUSES, Backoff, Session, error_of

_DATA = b"data:"
SILENCE_S = 45.0
"""Three of the service's heartbeats."""


class Following:
    def __init__(self, session: Session, name: str, after: int) -> None:
        self._session, self._path, self._after = session, model_path(name, "anomalies"), after
        self._backoff: Backoff | None = None
        self._unfinished = b""

    def request(self) -> httpx.Request:
        self._unfinished = b""
        headers = {"accept": "text/event-stream", "last-event-id": str(self._after)}
        request = self._session._build("GET", self._path, None, headers)
        request.extensions["timeout"] = httpx.Timeout(SILENCE_S).as_dict()
        return request

    def take(self, received: bytes) -> list[Anomaly]:
        """Splits bytes, not text, in which an id's own characters could count as line ends."""
        self._backoff, self._session._answered = None, True
        *lines, self._unfinished = (self._unfinished + received).split(b"\n")
        found = [msgspec.json.decode(x.removeprefix(_DATA)) for x in lines if x.startswith(_DATA)]
        if found:
            self._after = found[-1]["id"]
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
