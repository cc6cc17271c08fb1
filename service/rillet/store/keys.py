"""Every Redis key. The keys that one script touches share a hash tag, and so a cluster slot."""

from typing import NamedTuple
from urllib.parse import quote


class ModelKeys(NamedTuple):
    meta: str
    """The spec, the log's head, the checkpoint's manifest and the lease."""
    log: str
    chunks: str
    receipts: str
    """Idempotency keys, and each writer's latest appends."""
    old_receipts: str
    staged: str
    """Chunks for a model that is about to be created, or to take this one's place."""


class RegistryKeys(NamedTuple):
    models: str
    agenda: str
    """Models by the time from which they need maintenance."""
    sweeper: str


def model_keys(name: str) -> ModelKeys:
    tag = quote(name, safe="")
    return ModelKeys._make(f"rillet:{{{tag}}}:{part}" for part in ModelKeys._fields)


# No quoted name holds an asterisk.
REGISTRY = RegistryKeys._make(f"rillet:{{*}}:{part}" for part in RegistryKeys._fields)
