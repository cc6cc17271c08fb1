"""Sets up one worker process."""

import gc
import multiprocessing
import os
import sys
import threading
from typing import Any

from rillet.api.counters import SharedCounts
from rillet.logs import start_logging
from rillet.settings import Settings
from rillet.startup import loading_for_good

GIL_TURN_S = 0.00005
"""How long the event loop and a thread that is learning can keep each other waiting."""
YOUNG_OBJECTS = 50_000
"""Requests make few cycles, so collecting seldom saves time and costs little memory."""


def _exit_with_parent() -> None:
    """An orphan would hold the port. It has nothing to save: its log is in Redis."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def worker_app(settings: Settings, counts: SharedCounts) -> Any:
    start_logging()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with loading_for_good():
        # Imported here to keep Numba out of the parent.
        from rillet.api.app import create_app

        app = create_app(settings, counts)
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(GIL_TURN_S)
    return app
