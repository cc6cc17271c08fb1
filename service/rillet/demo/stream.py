"""What the demo's streams have in common."""

from abc import ABC, abstractmethod
from random import Random
from typing import Any, ClassVar

from rillet import Client

Event = dict[str, Any]


class Stream(ABC):
    """Makes up the events of one model."""

    name: ClassVar[str]
    spec: ClassVar[dict[str, Any]]
    events_per_s: ClassVar[int] = 30

    def __init__(self, client: Client) -> None:
        self.client = client
        self.random = Random(self.name)
        self.count = 0

    @abstractmethod
    def event(self, moment: float, on_sale: bool) -> Event:
        """The event at this Unix time. The sale is the drift: it changes how the shop behaves."""

    def create(self) -> None:
        self.client.create(self.name, self.spec)

    def deliver(self, events: list[Event]) -> None:
        self.client.learn(self.name, events)

    def play(self, start: float, seconds: int, on_sale: bool) -> None:
        events = []
        for index in range(seconds * self.events_per_s):
            self.count += 1
            events.append(self.event(start + index / self.events_per_s, on_sale))
        self.deliver(events)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability
