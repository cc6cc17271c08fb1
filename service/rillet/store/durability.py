"""Asks a Redis whether it can be trusted with models."""

from contextlib import suppress
from typing import Any

from rillet.errors import Invalid, Unavailable
from rillet.store.connection import Connection

MINIMUM_VERSION = (7, 0)


async def check_redis(connection: Connection) -> dict[str, Any]:
    """Refuses a server that could drop models, and says how durable its writes are."""
    # Managed servers forbid CONFIG, but INFO tells all except the fsync policy.
    info = await connection.command("INFO")
    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < MINIMUM_VERSION:
        raise Invalid(f"Rillet needs Redis 7 or later; this server is {version}")
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        raise Invalid(
            f"Redis's maxmemory-policy is {policy}, which can drop models or idempotency keys;"
            " set it to noeviction"
        )
    fsync = "unknown" if info.get("aof_enabled", True) else "off"
    if fsync != "off":
        with suppress(Unavailable, KeyError):
            fsync = (await connection.command("CONFIG GET", "appendfsync"))["appendfsync"]
    return {
        "version": version,
        "appendfsync": fsync,
        "durable": fsync == "always",
        "replicas": info.get("connected_slaves", 0),
    }
