"""Log lines for what admins do and for callers who are refused. They never hold a key."""

import asyncio
import logging

from rillet.api.guard import Caller

AUDITED = "audited"
"""In the scope of a request that needed the admin role, and had it."""
REFUSED = frozenset({401, 403})
WINDOW_S, REFUSALS_PER_WINDOW = 60.0, 20
MAX_PATH_BYTES = 512
MODEL_ROUTE_PARTS = 5
"""Of `/v1/models/NAME/ROUTE`. What follows can be a user's id."""
logger = logging.getLogger(__name__)
Client = tuple[str, int] | None


def _line(
    caller: Caller, client: Client, method: str, path: bytes, status: int
) -> dict[str, object]:
    return {
        "key": caller.place,
        "client": client and client[0],
        "method": method,
        "path": path[:MAX_PATH_BYTES].decode("latin-1"),
        "status": status,
    }


class Audit:
    def __init__(self) -> None:
        self._logged: set[tuple[object, ...]] = set()
        self._left_out = 0

    def admin(self, caller: Caller, client: Client, method: str, path: bytes, status: int) -> None:
        logger.info("Admin request", extra=_line(caller, client, method, path, status))

    def refusal(
        self, caller: Caller, client: Client, method: str, path: bytes, status: int
    ) -> None:
        """In a window, each key and address gets one line, so that one flood hides no other."""
        if not self._logged:
            asyncio.get_running_loop().call_later(WINDOW_S, self._end_window)
        source = caller.place, client and client[0]
        if source in self._logged or len(self._logged) >= REFUSALS_PER_WINDOW:
            self._left_out += 1
            return
        self._logged.add(source)
        route = b"/".join(path.split(b"/", MODEL_ROUTE_PARTS)[:MODEL_ROUTE_PARTS])
        logger.warning("Request refused", extra=_line(caller, client, method, route, status))

    def _end_window(self) -> None:
        if self._left_out:
            logger.warning("More requests were refused", extra={"count": self._left_out})
        self._logged.clear()
        self._left_out = 0
