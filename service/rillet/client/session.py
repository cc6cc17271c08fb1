"""Where the service is, and how one request is made, retried and read."""

import functools
import os
import random
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import IO, Any, ClassVar
from urllib.parse import quote, urlencode

import httpx
import msgspec

from rillet.addresses import is_loopback
from rillet.client import DEFAULT_URL
from rillet.client.steps import Download, Steps
from rillet.errors import Invalid, RilletError, Unavailable, error_for
from rillet.events.formats import JSON
from rillet.limits import MIB

RETRY_S = 30.0
FIRST_CONTACT_RETRY_S = 2.0
"""A service that has never answered is more likely at another address than restarting."""
FIRST_DELAY_S, LONGEST_DELAY_S = 0.05, 2.0
CONNECT_TIMEOUT_S = 5.0
RETRIED_STATUSES = frozenset(
    {
        HTTPStatus.TOO_MANY_REQUESTS,
        HTTPStatus.BAD_GATEWAY,
        HTTPStatus.SERVICE_UNAVAILABLE,
        HTTPStatus.GATEWAY_TIMEOUT,
    }
)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_parsed_url = functools.lru_cache(1024)(httpx.URL)
_jitter = random.SystemRandom()


class Unconfirmed(Unavailable):
    """No reply settled a write, so it may or may not have been taken."""

    idempotency_key = ""
    """Repeating the request with this key is safe for as long as the service keeps keys."""


class _Sliced(httpx.ByteStream):
    """After each write to the socket, HTTPX copies all that is left of what it was given."""

    def __iter__(self) -> Iterator[bytes]:
        for data in super().__iter__():
            yield from (data[start : start + MIB] for start in range(0, len(data), MIB))


class Backoff:
    """The waits between the attempts at one request."""

    def __init__(self, allowance_s: float) -> None:
        self._deadline = time.monotonic() + allowance_s
        self._delay_s = FIRST_DELAY_S

    def wait_s(self, response: httpx.Response | None) -> float | None:
        """None once the next attempt would be too late."""
        asked_s = _retry_after_s(response.headers.get("retry-after", "")) if response else 0
        wait_s = asked_s + self._delay_s * _jitter.uniform(0.5, 1)
        self._delay_s = min(2 * self._delay_s, LONGEST_DELAY_S)
        return wait_s if time.monotonic() + wait_s < self._deadline else None


def _retry_after_s(header: str) -> float:
    if header.isdecimal():
        return float(header)
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    return 0


def error_of(response: httpx.Response) -> RilletError:
    status = response.status_code
    kind = Unavailable if status > HTTPStatus.INTERNAL_SERVER_ERROR else error_for(status)
    try:
        problem = msgspec.json.decode(response.content, type=dict[str, Any])
        return kind(str(problem["detail"]), row=problem.get("row"), field=problem.get("field"))
    except (msgspec.MsgspecError, KeyError):
        return kind(f"{response.url.host} answered {status} {response.reason_phrase}")


def content_of(response: httpx.Response) -> Any:
    try:
        content = msgspec.json.decode(response.content)
    except msgspec.MsgspecError:
        raise RilletError(f"{response.url.host} does not answer as Rillet does") from None
    if "rillet-stale" in response.headers:
        # Callers get these lists without the object around them.
        for answer in filter(None, content.get("predictions", content.get("models", [content]))):
            answer["stale"] = True
    return content


class Session:
    is_async: ClassVar[bool]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout_s: float = 120.0,
        retry_s: float | None = None,
        **http_options: Any,
    ) -> None:
        """`url` and `api_key` default to RILLET_URL and RILLET_API_KEY.

        A request that fails for a passing reason is retried for `retry_s` seconds: by default 30,
        or 2 until the service has answered once. `http_options` go to HTTPX's client.
        """
        self.url = (url or os.environ.get("RILLET_URL") or DEFAULT_URL).rstrip("/")
        self.retry_s = retry_s
        self._answered = False
        address = _checked_address(self.url)
        self._shown_url = str(address.copy_with(username=None, password=None))
        if is_loopback(address.host) and "proxy" not in http_options:
            # A proxy from the environment would look for the service on its own machine.
            host = f"[{address.host}]" if ":" in address.host else address.host
            http_options.setdefault("mounts", {f"all://{host}": None})
        if address.scheme == "http":
            # Loading the root certificates would take longer than most commands do.
            http_options.setdefault("verify", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self._headers = dict(httpx.Headers(http_options.pop("headers", None)))
        if key := (api_key or os.environ.get("RILLET_API_KEY", "")).strip():
            if not (key.isascii() and key.isprintable()):
                raise Invalid("the API key must be printable ASCII")
            self._headers["authorization"] = f"Bearer {key}"
        timeout = httpx.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
        self._connect({"timeout": timeout} | http_options)

    def _connect(self, http_options: dict[str, Any]) -> None:
        raise NotImplementedError

    def _build(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None,
        headers: dict[str, str],
        data: bytes | httpx.SyncByteStream | None = None,
    ) -> httpx.Request:
        if params:
            given = {k: v for k, v in params.items() if v is not None and v is not False}
            path += f"?{urlencode(given)}" if given else ""
        url = _parsed_url(self.url + path)
        request = httpx.Request(method, url, headers=self._headers | headers, content=data)
        if data:
            request.stream = _Sliced(data) if isinstance(data, bytes) else data
        return request

    def _backoff(self) -> Backoff:
        default_s = RETRY_S if self._answered else FIRST_CONTACT_RETRY_S
        return Backoff(default_s if self.retry_s is None else self.retry_s)

    def _unreachable(self, failure: Exception) -> RilletError:
        cause = str(failure) or type(failure).__name__
        return Unavailable(f"no answer from the service at {self._shown_url}: {cause}")

    def _request(
        self,
        method: str,
        path: str,
        data: bytes | httpx.SyncByteStream | None = None,
        content_type: str = JSON,
        params: Mapping[str, Any] | None = None,
        key: str | None = None,
        sink: IO[bytes] | None = None,
    ) -> Steps[httpx.Response]:
        """A write has an idempotency `key`, which makes every attempt the same request."""
        headers = {} if data is None else {"content-type": content_type}
        if key:
            headers["idempotency-key"] = quote(key, safe=":/%")
        request = self._build(method, path, params, headers, data)
        backoff, maybe_taken = None, False
        while True:
            response: httpx.Response | None = None
            error: RilletError
            try:
                response = yield request if sink is None else Download(request, sink)
            except httpx.RequestError as failure:
                error = self._unreachable(failure)
                maybe_taken |= not isinstance(failure, _NEVER_SENT)
            if response is not None:
                self._answered, status = True, response.status_code
                deleted = maybe_taken and method == "DELETE" and status == HTTPStatus.NOT_FOUND
                if response.is_success or deleted:
                    return response
                error = error_of(response)
                if status not in RETRIED_STATUSES:
                    raise error
                maybe_taken |= status != HTTPStatus.TOO_MANY_REQUESTS
            backoff = backoff or self._backoff()
            if (wait_s := backoff.wait_s(response)) is None:
                if key and maybe_taken:
                    error = Unconfirmed(f"{error.detail}; the last request may have been taken")
                    error.idempotency_key = key
                raise error
            yield wait_s


def _checked_address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (address := httpx.URL(url)).scheme in ("http", "https") and address.host:
            return address
    raise Invalid(f"the service's URL must be like {DEFAULT_URL}; received {url!r}")
