"""Importing this loads what every local worker needs, once, in the process that they come from."""

import signal

from rillet.startup import loading_for_good

# Ctrl-C is for the command, which then stops its workers.
signal.signal(signal.SIGINT, signal.SIG_IGN)

with loading_for_good():
    import rillet.backfill.learning  # noqa: F401
    from rillet.events import decode

    decode.warm_tables()
