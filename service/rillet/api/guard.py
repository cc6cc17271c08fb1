"""Who may call: keys and their roles or, with no keys, this machine's own programs and pages."""

import functools
import hashlib
import hmac
from enum import IntEnum
from urllib.parse import urlsplit

from rillet.addresses import is_loopback
from rillet.errors import Forbidden, Unauthorized
from rillet.settings import Keys

Headers = dict[bytes, bytes]
HEALTH_PATHS = frozenset({b"/healthz", b"/readyz"})
PAGE_PATHS = frozenset({b"/", b"/docs", b"/openapi.json", b"/favicon.ico"})
STATIC_PREFIX = b"/static/"


class Role(IntEnum):
    """Each can do all that the ones before it can."""

    NOBODY = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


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
        by_role = {Role.READ: keys.read, Role.WRITE: keys.write, Role.ADMIN: keys.admin}
        # Digests have one length, so comparing them reveals nothing about a key's.
        self._digests = [
            (hashlib.sha256(key.encode()).digest(), role)
            for role, listed in by_role.items()
            for key in listed
        ]

    def role(self, path: bytes, headers: Headers) -> Role:
        if not self._digests:
            if path not in HEALTH_PATHS:
                _check_local(headers)
            return Role.ADMIN
        if path in HEALTH_PATHS or path in PAGE_PATHS or path.startswith(STATIC_PREFIX):
            return Role.NOBODY
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorized("send a key in the header Authorization: Bearer KEY")
        offered = hashlib.sha256(key.strip()).digest()
        roles = [role for digest, role in self._digests if hmac.compare_digest(digest, offered)]
        if not roles:
            raise Unauthorized("the key is not one of this service's")
        return max(roles)


def _check_local(headers: Headers) -> None:
    """Stops web pages from using a visitor's browser to reach the service."""
    host = headers.get(b"host", b"localhost")
    if not _names_this_machine(host):
        raise Forbidden("with no keys set, the service answers only to loopback host names")
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2] != host:
        raise Forbidden("with no keys set, the service refuses requests from other web origins")
