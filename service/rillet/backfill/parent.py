"""Starts the process that local workers are forked from, so that it loads beside the command."""

import multiprocessing.forkserver


def start_parent() -> None:
    multiprocessing.set_forkserver_preload(["rillet.backfill.preload"])
    multiprocessing.forkserver.ensure_running()
