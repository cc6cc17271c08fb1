"""Everything that an operator can set for the service."""

from dataclasses import dataclass, field
from pathlib import Path

from rillet.limits import Limits


@dataclass(frozen=True)
class Keys:
    admin: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.admin or self.write or self.read)


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    data_dir: Path | None = Path("rillet-data")
    """Workers get None where Redis is the user's own."""
    redis_url: str = field(default="", repr=False)
    redis_timeout_s: float = 3.0
    min_replicas: int | None = None
    """None waits for the replicas that each primary has."""
    idempotency_ttl_s: float = 600.0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    alertmanager_url: str = field(default="", repr=False)
    webhook_url: str = field(default="", repr=False)
    precompile: bool = True
    keys: Keys = field(default=Keys(), repr=False)
    limits: Limits = field(default_factory=Limits)
