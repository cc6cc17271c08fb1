"""Turns expected failures into a message and an exit code."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperGroup

from rillet import errors
from rillet.cli.output import warn

FAILED, BAD_INPUT, NOT_FOUND, CONFLICT, REFUSED, UNAVAILABLE = 1, 3, 4, 5, 6, 7
"""Typer exits with 2 for a wrong command line."""
_SIGNALLED = 128
_EXIT_CODES = {
    (errors.Malformed, errors.Invalid, errors.TooLarge, errors.UnsupportedFormat): BAD_INPUT,
    (errors.NotFound, FileNotFoundError): NOT_FOUND,
    (errors.Conflict,): CONFLICT,
    (errors.Unauthorized, errors.Forbidden): REFUSED,
    (errors.Unavailable, errors.Overloaded): UNAVAILABLE,
    (KeyboardInterrupt,): _SIGNALLED + signal.SIGINT,
}


@contextmanager
def terminating_gently() -> Iterator[None]:
    """Lets a command that is told to terminate clean up, as it does after Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _cause(failure: BaseException) -> str:
    if isinstance(failure, errors.Unauthorized):
        return "the service needs one of its keys in RILLET_API_KEY"
    if isinstance(failure, errors.RilletError):
        return f"row {failure.row}: {failure.detail}" if failure.row else failure.detail
    if isinstance(failure, OSError):
        return f"{failure.filename}: {failure.strerror}" if failure.filename else str(failure)
    return "interrupted"


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_SIGNALLED + signal.SIGPIPE) from None
        except (errors.RilletError, OSError, KeyboardInterrupt) as failure:
            for line in f"error: {_cause(failure)}", *getattr(failure, "__notes__", ()):
                warn(line)
            codes = (code for kinds, code in _EXIT_CODES.items() if isinstance(failure, kinds))
            raise typer.Exit(next(codes, FAILED)) from None
