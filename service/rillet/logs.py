"""Logs: JSON lines, or plain lines on a terminal. Users' text appears only escaped, as a value."""

import json
import logging
import sys
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        extras = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info and record.exc_info[0]:
            extras["error"] = record.exc_info[0].__name__
        if sys.stderr.isatty():
            values = (f"{key}={json.dumps(value)}" for key, value in extras.items())
            return " ".join([record.getMessage(), *values])
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(line | {"pid": record.process} | extras, default=str)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("rillet").setLevel(logging.INFO)
