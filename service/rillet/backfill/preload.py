"""Importing this loads what every local worker needs, once, in the process that they come from."""

from rillet.startup import loading_for_good

with loading_for_good():
    import rillet.backfill.learning  # noqa: F401
    from rillet.events import decode

    decode.warm_tables()
