"""What a model asks of the decoder."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

FeatureType = Literal["number", "category", "text", "time"]
UTC_OFFSET, GAP = "utc_offset", "gap"
AS_SENT = "as_sent"

_STEP = re.compile(r"[.\[]")
_SPACES = *range(0x2000, 0x200B), 0xA0, 0x202F, 0x205F, 0x3000
_LIGATURES, _OTHER_WIDTHS = range(0xFB00, 0xFB07), range(0xFF01, 0xFFEF)
_INVISIBLE = 0xAD, 0x200B, 0x2060, 0xFEFF
_PLAIN_FORMS: dict[int, str | None] = {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*_SPACES, *_LIGATURES, *_OTHER_WIDTHS)
} | dict.fromkeys(_INVISIBLE)
"""All of NFKC would also make `x2` of `x²`."""


def plain_forms(text: str) -> str:
    """Without the differences that only typesetting makes, or that cannot be seen."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_PLAIN_FORMS))


def normal_text(text: str) -> str:
    """The identity of a field name, category or class label."""
    return plain_forms(text.lower()).strip()


def derived_field(name: str, part: str) -> str:
    """Upper case keeps a derived name apart from every name that a user can send."""
    return f"{name}:{part.upper()}"


def is_computed(name: str) -> bool:
    """Whether the model made this feature from earlier events. Only those start in upper case."""
    return "A" <= name[:1] <= "Z"


def is_ignored(field: str, ignore: frozenset[str]) -> bool:
    ancestors = (field[: step.start()] for step in _STEP.finditer(field))
    return bool(ignore) and (field in ignore or not ignore.isdisjoint(ancestors))


def is_wave(name: str) -> bool:
    """Whether a feature is the sine or cosine of a time's place in the day, week or year."""
    return name.endswith(("_COS", "_SIN")) and source_field(name) != name


def source_field(name: str) -> str:
    """The user's field that a feature came from."""
    source, colon, part = name.rpartition(":")
    return source if colon and part.isupper() else name


@dataclass(frozen=True, slots=True)
class Role:
    """A field with a job of its own, such as the target or the user."""

    name: str
    fields: tuple[str, ...]
    """Several fields, for an id only, are joined into one key."""
    type: Literal["id", "label", "number", "time"]
    required: bool = False
    minimum: float | None = None
    is_shared: bool = False
    """The field is read as a feature too, and variants of one model can differ in such roles."""
    keeps_offset: bool = False
    """A time's offset from UTC is read too, as the amount UTC_OFFSET."""
    has_gaps: bool = False
    """Rows without this number are marked in the amount GAP, and counted in the reply."""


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
    category_texts: bool = False
    """Short categories are carried as text too, and not only as hashes."""
    keeps_text: bool = False
    """Adds each row's features as they were sent, in JSON, to the batch's ids under AS_SENT."""


def id_fields(schema: Schema) -> frozenset[str]:
    return frozenset(name for role in schema.roles if role.type == "id" for name in role.fields)


def verbatim_fields(schema: Schema) -> frozenset[str]:
    """The fields whose text must not be respelled as a number or a date."""
    declared = (name for name, kind in schema.declared if kind not in ("number", "time"))
    labels = (name for role in schema.roles if role.type == "label" for name in role.fields)
    return schema.ignore.union(schema.unread, declared, labels, id_fields(schema))
