"""Plays the shop's streams: first some history, then in real time."""

import itertools
import time
from collections.abc import Callable

from rillet import Client
from rillet.demo.back_office import Deliveries, Payments, Servers
from rillet.demo.shipping import Shipping
from rillet.demo.shoppers import Baskets, Browsing, Clicks

STREAMS = Clicks, Browsing, Payments, Servers, Deliveries, Baskets, Shipping
HISTORY_S = 120
HISTORY_STEP_S = 3
"""Short, since late labels trail by one step and the model must get to learn from them."""
SALE_AFTER_S = 40
SNAPSHOT = "before-the-sale"


def run_shop(client: Client, seconds: int | None, say: Callable[[str], None]) -> None:
    """Runs for `seconds` after the history, or until interrupted."""
    streams = [stream_type(client) for stream_type in STREAMS]
    for stream in streams:
        say(f"Creating {stream.name}")
        stream.create()
    opening = time.time()
    for stream in streams:
        for before_s in range(HISTORY_S, 0, -HISTORY_STEP_S):
            stream.play(opening - before_s, HISTORY_STEP_S, on_sale=False)
        client.snapshot(stream.name, SNAPSHOT)
    sale_s = SALE_AFTER_S if seconds is None else min(SALE_AFTER_S, seconds // 2)
    say(f"The shop is open, and a sale starts in {sale_s} s. Ctrl-C stops it.")
    for second in itertools.islice(itertools.count(), seconds):
        began = time.monotonic()
        if second == sale_s:
            say("The sale has begun: watch the models notice the drift and recover.")
        for stream in streams:
            stream.play(time.time(), 1, on_sale=second >= sale_s)
        time.sleep(max(0, began + 1 - time.monotonic()))
