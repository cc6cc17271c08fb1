"""The memory that a worker's requests share, from their first byte to their reply's last."""

from rillet.errors import Overloaded, TooLarge
from rillet.limits import MIB, Limits

SMALL_BYTES = 16 * 1024
"""Requests this small are taken even when large ones have used up the budget."""


class MemoryBudget:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.held = limits, 0


class Charge:
    """One request's share. A request that is alone is bound only by its own limit."""

    __slots__ = ("_budget", "held")

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget, self.held = budget, 0

    def add(self, size: int, is_model: bool = False) -> None:
        """A model in a file has its own limit, and counts as at most the largest request."""
        budget, limits = self._budget, self._budget.limits
        size = min(size, limits.max_request_bytes - self.held) if is_model else size
        if size > 0 and self.held + size > SMALL_BYTES:
            if self.held + size > limits.max_request_bytes:
                raise TooLarge(
                    "the request and its reply would take over"
                    f" {limits.max_request_bytes // MIB} MiB of memory; send it in parts"
                )
            if budget.held > self.held and budget.held + size > limits.max_queued_bytes:
                raise Overloaded("other requests hold the worker's memory for requests")
        budget.held += size
        self.held += size

    def release(self) -> None:
        self._budget.held, self.held = self._budget.held - self.held, 0
