"""The shop's payments, deliveries and servers."""

import math
from typing import Any, ClassVar

from rillet.demo.stream import Event, Stream


class Payments(Stream):
    """A few are made with stolen cards, and more of them in the sale."""

    name = "demo-payments"
    spec: ClassVar[dict[str, Any]] = {"kind": "anomaly"}

    def event(self, moment: float, on_sale: bool) -> Event:
        payment = {
            "event_id": f"pay-{self.count}",
            "amount": round(self.random.lognormvariate(4.3 if on_sale else 3.8, 0.45), 2),
            "checkout_s": round(self.random.gauss(70, 14)),
            "attempts": 1 + self.chance(0.08),
            "country": self.random.choices(["DE", "FR", "NL", "SE"], [5, 3, 2, 1])[0],
        }
        if self.chance(0.03 if on_sale else 0.005):
            tells = {
                "amount": round(self.random.uniform(600, 2500), 2),
                "checkout_s": self.random.randint(1, 5),
                "attempts": self.random.randint(5, 12),
            }
            payment.update(self.random.sample(list(tells.items()), 2))
        return payment


class Deliveries(Stream):
    """In the sale, the post falls behind."""

    name = "demo-deliveries"
    spec: ClassVar[dict[str, Any]] = {"kind": "regressor", "target": "hours"}
    events_per_s = 25
    CARRIER_HOURS: ClassVar = {"courier": 6, "van": 18, "post": 36}

    def event(self, moment: float, on_sale: bool) -> Event:
        carrier = self.random.choice(list(self.CARRIER_HOURS))
        distance_km, weight_kg = self.random.uniform(5, 600), self.random.expovariate(1 / 3)
        hours = self.CARRIER_HOURS[carrier] + 0.05 * distance_km + 0.6 * weight_kg
        backlog_hours = 30 if on_sale and carrier == "post" else 0
        return {
            "carrier": carrier,
            "distance_km": round(distance_km),
            "weight_kg": round(weight_kg, 1),
            "hours": round((hours + backlog_hours) * self.random.lognormvariate(0, 0.08), 1),
        }


class Servers(Stream):
    """Each host's latency has its own level and an odd spike. The sale overloads the database."""

    name = "demo-servers"
    spec: ClassVar[dict[str, Any]] = {
        "kind": "anomaly",
        "algorithm": "series",
        "key_field": "host",
        "value_field": "latency_ms",
        "alert_rate": 0.005,
    }
    LATENCIES_MS: ClassVar = {"web-1": 40, "web-2": 45, "search": 120, "cache": 3, "database": 18}
    SWELL_S = 600

    def event(self, moment: float, on_sale: bool) -> Event:
        host = list(self.LATENCIES_MS)[self.count % len(self.LATENCIES_MS)]
        load = 1 + 0.1 * math.sin(math.tau * moment / self.SWELL_S) + self.random.gauss(0, 0.04)
        if on_sale and host == "database":
            load *= 3
        if self.chance(0.002):
            load *= self.random.uniform(2, 5)
        latency_ms = round(load * self.LATENCIES_MS[host], 2)
        return {"host": host, "timestamp": moment, "latency_ms": latency_ms}
