"""What a model asks of the decoder."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

FeatureType = Literal["number", "category", "text", "time"]


def normal_text(text: str) -> str:
    """The identity of a field name, category or class label."""
    return unicodedata.normalize("NFC", text.strip().lower())


def derived_field(name: str, part: str) -> str:
    """Upper case keeps a derived name apart from every name that a user can send."""
    return f"{name}:{part.upper()}"


def source_field(name: str) -> str:
    """The user's field that a feature came from."""
    source, colon, part = name.rpartition(":")
    return source if colon and part.isupper() else name


@dataclass(frozen=True, slots=True)
class Role:
    """A field with a job of its own, such as the target or the user. It is never a feature."""

    name: str
    fields: tuple[str, ...]
    """Several fields, for an id only, are joined into one key."""
    type: Literal["id", "label", "number", "time"]
    required: bool = False
    minimum: float | None = None


@dataclass(frozen=True, slots=True)
class Schema:
    """Field names here are already in normal form."""

    roles: tuple[Role, ...] = ()
    features: bool = True
    """Whether fields without a role are read at all."""
    ignore: frozenset[str] = frozenset()
    """Left out with all that is nested in them."""
    declared: tuple[tuple[str, FeatureType | Literal["set"]], ...] = ()
    """A set is a list of categories, or text with vertical bars between them."""
    non_negative: bool = False
    """Refuses negative features, and derives none from date-times."""
    unread: frozenset[str] = frozenset()
    """Left out too, but by exact name: `price` may be the target and `price.last` a feature."""
