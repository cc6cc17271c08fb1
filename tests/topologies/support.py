"""Drives the store directly, for what needs no running service."""

import asyncio
from contextlib import contextmanager

from rillet.store.checkpoints import CheckpointStore, Saved
from rillet.store.connection import Connection
from rillet.store.durability import check_redis
from rillet.store.log import Log, Ticket


class Store:
    """One model's log, with blocking calls."""

    def __init__(self, runner, connection, name):
        self.run, self.connection = runner.run, connection
        self.checkpoints, self.log = CheckpointStore(connection, name), Log(connection, name)

    def create(self):
        assert self.run(self.checkpoints.create(b"{}", Saved(1, b"", b"{}", 0)))
        self.incarnation = self.run(self.checkpoints.status()).incarnation
        return self

    def append(self, counter, payload=b"events"):
        """The same counter again is a retry."""
        return self.run(self.log.append(self.incarnation, Ticket("w", counter), payload, [], 60))

    def head(self):
        return self.run(self.checkpoints.status()).head

    def check(self):
        return self.run(check_redis(self.connection))


@contextmanager
def store_at(url, name="model", **options):
    with asyncio.Runner() as runner:
        connection = Connection(url, **options)
        try:
            yield Store(runner, connection, name)
        finally:
            runner.run(connection.close())
