"""Who may call: keys and their roles or, with no keys, this machine's own programs and pages."""

import functools
import hashlib
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

from rillet.addresses import is_loopback
from rillet.errors import Forbidden, Unauthorized
from rillet.grants import Grant, grants_of
from rillet.grants import Role as Role
from rillet.settings import Keys

Headers = dict[bytes, bytes]
HEALTH_PATHS = frozenset({b"/healthz", b"/readyz"})
PAGE_PATHS = frozenset({b"/", b"/docs", b"/openapi.json", b"/favicon.ico"})
STATIC_PREFIX = b"/static/"


class Caller(NamedTuple):
    grants: tuple[Grant, ...] = ()
    """Highest role first."""

    @property
    def place(self) -> str | None:
        """Where the operator listed the key."""
        return (self.grants[0].place or None) if self.grants else None

    @property
    def is_limited(self) -> bool:
        return all(grant.models for grant in self.grants)

    def sees(self, model: str) -> bool:
        return any(grant.covers(model) for grant in self.grants)

    def role(self, model: str | None) -> Role:
        """A route that names no model must itself leave out those that the caller does not see."""
        for grant in self.grants:
            if model is None or grant.covers(model):
                return grant.role
        if model is None:
            return Role.NOBODY
        raise Forbidden("this key is limited to models with other names")


ANONYMOUS = Caller()
_LOCAL = Caller((Grant(Role.ADMIN, None, ""),))


def require(needed: Role, held: Role) -> None:
    if held < needed:
        raise Forbidden(f"this needs a key with the {needed.name.lower()} role")


@functools.lru_cache(64)
def _names_this_machine(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


class Guard:
    def __init__(self, keys: Keys) -> None:
        grants: dict[bytes, tuple[Grant, ...]] = defaultdict(tuple)
        for key, grant in grants_of(keys):
            grants[hashlib.sha256(key.encode()).digest()] += (grant,)
        # The time taken to look up a digest reveals nothing about a key.
        self._callers = {digest: Caller(own) for digest, own in grants.items()}

    def caller(self, path: bytes, headers: Headers) -> Caller:
        if not self._callers:
            if path not in HEALTH_PATHS:
                _check_local(headers)
            return _LOCAL
        if path in HEALTH_PATHS or path in PAGE_PATHS or path.startswith(STATIC_PREFIX):
            return ANONYMOUS
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorized("send a key in the header Authorization: Bearer KEY")
        if caller := self._callers.get(hashlib.sha256(key.strip()).digest()):
            return caller
        hint = "; send KEY without :PATTERN, or have a key with a colon listed as KEY:*"
        raise Unauthorized("the key is not one of this service's" + hint * (b":" in key))


def _check_local(headers: Headers) -> None:
    """Stops web pages from using a visitor's browser to reach the service."""
    host = headers.get(b"host", b"localhost")
    if not _names_this_machine(host):
        raise Forbidden("with no keys set, the service answers only to loopback host names")
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2] != host:
        raise Forbidden("with no keys set, the service refuses requests from other web origins")
