"""Asks every primary whether it can be trusted with models."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from redis import exceptions

from rillet.errors import Invalid, Unavailable
from rillet.store.connection import Connection
from rillet.store.node import PinnedConnection
from rillet.store.url import Layout

MINIMUM_VERSION = (7, 0)
FSYNC_POLICIES = "off", "no", "everysec", "unknown", "always"
"""Weakest first."""


class NodeReport(NamedTuple):
    version: str
    fsync: str
    replicas: int
    writable: bool


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _vet(info: dict[str, Any], layout: Layout) -> None:
    mode = info.get("redis_mode") or info.get("server_mode")
    if layout is Layout.SINGLE and mode in (Layout.CLUSTER, Layout.SENTINEL):
        raise Invalid(f"this Redis runs in {mode} mode; start its URL with redis+{mode}://")
    version = str(info["redis_version"])
    if _release(version) < MINIMUM_VERSION:
        raise Invalid(f"Rillet needs Redis 7 or later; this server is {version}")
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        raise Invalid(
            f"Redis's maxmemory-policy is {policy}, which can drop models or idempotency keys;"
            " set it to noeviction"
        )


def _has_room(info: dict[str, Any]) -> bool:
    used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
    is_full = 0 < info.get("maxmemory", 0) <= used
    return not is_full and info.get("aof_last_write_status", "ok") == "ok"


async def _report(connection: Connection, pinned: PinnedConnection) -> NodeReport:
    # Managed servers forbid CONFIG, but INFO tells all except the fsync policy.
    try:
        [info] = await pinned.send(("INFO",))
    except exceptions.NoPermissionError:
        raise Invalid("Redis's user must be allowed INFO: add +info to its ACL") from None
    _vet(info, connection.topology.url.layout)
    fsync = "unknown" if info.get("aof_enabled", True) else "off"
    if fsync != "off":
        with suppress(exceptions.ResponseError, KeyError):
            [settings] = await pinned.send(("CONFIG GET", "appendfsync"))
            fsync = settings["appendfsync"]
    await connection.replication.refresh(pinned)
    await connection.replication.require_wait(pinned)
    replicas = pinned.node.following
    writable = replicas >= connection.replication.needed(pinned.node) and _has_room(info)
    return NodeReport(str(info["redis_version"]), fsync, replicas, writable)


async def check_redis(connection: Connection) -> dict[str, Any]:
    """Refuses a server that could drop models, and says how durable the weakest primary is."""
    primaries: list[NodeReport] = await connection.on_every_primary(partial(_report, connection))
    fsync = min((primary.fsync for primary in primaries), key=FSYNC_POLICIES.index)
    writable = all(primary.writable for primary in primaries)
    try:
        await connection.require_room(0)
    except Unavailable:
        writable = False
    return {
        "version": min((primary.version for primary in primaries), key=_release),
        "appendfsync": fsync,
        "durable": fsync == "always",
        "primaries": len(primaries),
        "replicas": min(primary.replicas for primary in primaries),
        "writable": writable,
    }
