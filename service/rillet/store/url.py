"""Reads a Redis URL. No error quotes any of it, since a stray character can shift the password."""

from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio.connection import to_bool

from rillet.errors import Invalid

REDIS_PORT, SENTINEL_PORT = 6379, 26379
FILE_OPTIONS = "ssl_ca_certs", "ssl_certfile", "ssl_keyfile"
TLS_OPTIONS = *FILE_OPTIONS, "ssl_cert_reqs", "ssl_check_hostname"
LOGIN_OPTIONS = "username", "password"
ESCAPING = "percent-encode any / ? # [ ] or & in a password"

Address = tuple[str, int]
Options = dict[str, Any]


class Layout(StrEnum):
    SINGLE = ""
    SENTINEL = "sentinel"
    CLUSTER = "cluster"


FORMS = {
    Layout.SINGLE: "redis://[USER:PASSWORD@]HOST:PORT[/DB] or unix://PATH",
    Layout.SENTINEL: "redis+sentinel://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]/MASTER[/DB]",
    Layout.CLUSTER: "redis+cluster://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]",
}
SCHEMES = {"unix": Layout.SINGLE} | {
    f"{protocol}+{layout}".rstrip("+"): layout
    for layout in Layout
    for protocol in ("redis", "rediss")
}


class RedisUrl(NamedTuple):
    layout: Layout
    addresses: list[Address]
    master: str
    options: Options
    """For redis-py's clients of the nodes that hold data."""
    sentinel_options: Options


def parse_url(url: str) -> RedisUrl:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in SCHEMES:
        raise Invalid(f"the Redis URL must start with one of {'://, '.join(SCHEMES)}://")
    try:
        return _parse(scheme, rest)
    except ValueError:
        form = FORMS[SCHEMES[scheme]]
        raise Invalid(f"the Redis URL must have the form {form}; {ESCAPING}") from None


def _parse(scheme: str, rest: str) -> RedisUrl:
    layout, is_secure = SCHEMES[scheme], scheme.startswith("rediss")
    location, _, query = rest.partition("?")
    authority, _, path = location.partition("/")
    login, _, hosts = authority.rpartition("@")
    given = _given_options(query, layout, is_secure)
    tls = {name: given[name] for name in TLS_OPTIONS if name in given} | {"ssl": is_secure}
    in_login = dict(zip(LOGIN_OPTIONS, map(unquote, login.split(":", 1)), strict=False))
    options = tls | {name: in_login.get(name) or given.get(name) for name in LOGIN_OPTIONS}
    sentinel_options = tls | {name: given.get(f"sentinel_{name}") for name in LOGIN_OPTIONS}
    master, database, addresses = "", "", []
    if scheme == "unix":
        _require(path and hosts in ("", "."))
        options["unix_socket_path"] = unquote(f"{hosts}/{path}")
    else:
        default_port = SENTINEL_PORT if layout is Layout.SENTINEL else REDIS_PORT
        addresses = [_address(host, default_port) for host in hosts.split(",")]
        database = path
    if layout is Layout.SENTINEL:
        master, _, database = path.partition("/")
        _require(master and "@" not in master)
    options["db"] = int(database or given.get("db", 0))
    _require(layout is not Layout.SINGLE or len(addresses) <= 1)
    _require(layout is not Layout.CLUSTER or options["db"] == 0)
    return RedisUrl(layout, addresses, unquote(master), options, sentinel_options)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _address(text: str, default_port: int) -> Address:
    parts = urlsplit(f"//{text}")
    _require(parts.hostname and parts.netloc == text)
    return str(parts.hostname), parts.port or default_port


def _given_options(query: str, layout: Layout, is_secure: bool) -> Options:
    allowed = ["db", *LOGIN_OPTIONS]
    if is_secure:
        allowed += TLS_OPTIONS
    if layout is Layout.SENTINEL:
        allowed += [f"sentinel_{name}" for name in LOGIN_OPTIONS]
    # A plus sign, common in generated passwords, is not a space here.
    given: Options = dict(parse_qsl(query.replace("+", "%2B"), strict_parsing=True))
    if set(given) - set(allowed):
        raise Invalid(f"the options of this Redis URL can be {', '.join(allowed)}; {ESCAPING}")
    for name in FILE_OPTIONS:
        if name in given and not Path(given[name]).is_file():
            raise Invalid(f"the Redis URL's {name} does not name a file")
    if given.get("ssl_cert_reqs", "none") not in ("none", "optional", "required"):
        raise Invalid("the Redis URL's ssl_cert_reqs must be none, optional or required")
    if "ssl_check_hostname" in given:
        given["ssl_check_hostname"] = to_bool(given["ssl_check_hostname"])
    return given
