"""Rillet, a streaming online-learning service, and its Python client."""

from typing import TYPE_CHECKING

__all__ = ["AsyncClient", "Client"]

if TYPE_CHECKING:
    from rillet.client.clients import AsyncClient, Client
else:

    def __getattr__(name: str) -> object:
        """Loads the client at first use, so that the server and `--help` do not wait for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rillet.client import clients

        return getattr(clients, name)
