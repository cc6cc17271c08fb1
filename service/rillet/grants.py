"""What each of the service's keys allows: a role, for the models whose names match a pattern."""

import fnmatch
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from rillet.errors import Invalid
from rillet.settings import Keys

EVERY_MODEL = "*"


class Role(IntEnum):
    """Each can do all that the ones before it can."""

    NOBODY = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


class Grant(NamedTuple):
    role: Role
    models: re.Pattern[str] | None
    """None for every model."""
    place: str
    """Names the entry in errors and logs. Even its pattern can be part of a mistyped key."""

    def covers(self, model: str) -> bool:
        return self.models is None or self.models.match(model) is not None


def grants_of(keys: Keys) -> Iterator[tuple[str, Grant]]:
    """Each entry is `KEY` or `KEY:PATTERN`, split at its last colon."""
    for role, entries in (Role.ADMIN, keys.admin), (Role.WRITE, keys.write), (Role.READ, keys.read):
        follows_pattern = False
        for number, entry in enumerate(entries, 1):
            place = f"RILLET_{role.name}_KEYS[{number}]"
            parts = entry.rsplit(":", 1) if ":" in entry else (entry, EVERY_MODEL)
            key, pattern = map(str.strip, parts)
            if not key or not pattern:
                raise Invalid(
                    f"{place} must be KEY or KEY:PATTERN; write a key that holds a colon as KEY:*"
                )
            # In `KEY:shop-*,ads-*`, the second pattern would become a key for every model.
            if follows_pattern and "*" in entry and ":" not in entry:
                raise Invalid(
                    f"{place} looks like a pattern without its key; list the key once for each"
                    " pattern, or write a key that holds a star as KEY:*"
                )
            follows_pattern = pattern != EVERY_MODEL
            models = re.compile(fnmatch.translate(pattern)) if follows_pattern else None
            yield key, Grant(role, models, place)
