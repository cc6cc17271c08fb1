"""Starts the process that local workers are forked from, so that it loads beside the command."""

import multiprocessing.forkserver
import os

from rillet.startup import NUMERIC_ENVIRONMENT


def start_parent() -> None:
    os.environ.update(NUMERIC_ENVIRONMENT)
    multiprocessing.set_forkserver_preload(["rillet.backfill.preload"])
    multiprocessing.forkserver.ensure_running()
