"""The content types that a body may have."""

import functools
from email.message import Message

from rillet.errors import UnsupportedFormat
from rillet.events.bounds import shown

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
CSV = "text/csv"
TSV = "text/tab-separated-values"
ARROW = "application/vnd.apache.arrow.stream"

_FORMATS = {
    **{name: name for name in (JSON, JSON_LINES, CSV, TSV, ARROW)},
    "": JSON,
    "application/x-www-form-urlencoded": JSON,  # What `curl -d` sends.
    "application/ndjson": JSON_LINES,
    "application/jsonl": JSON_LINES,
    "application/jsonlines": JSON_LINES,
    "application/x-jsonlines": JSON_LINES,
    "application/csv": CSV,
}


@functools.lru_cache(maxsize=64)
def format_of(content_type: str) -> tuple[str, str | None]:
    """One of this module's formats, and the charset if the header names one."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type not in _FORMATS:
        raise UnsupportedFormat(
            f"the content type {shown(media_type)} is not supported;"
            f" use {JSON}, {JSON_LINES}, {CSV}, {TSV} or {ARROW}"
        )
    header = Message()
    header["Content-Type"] = content_type
    return _FORMATS[media_type], header.get_content_charset()


def is_table(content_type: str) -> bool:
    return format_of(content_type)[0] not in (JSON, JSON_LINES)
