"""What the three stages share: each is one classifier in the service."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from rillet import Client

from .features import events
from .page import Page

Examples = tuple[np.ndarray, np.ndarray]
"""Features and labels."""


class Stage(ABC):
    name: ClassVar[str]
    spec: ClassVar[dict[str, Any]] = {"kind": "classifier", "algorithm": "linear"}

    def __init__(self, client: Client) -> None:
        self.client, self.model = client, f"ocr-{self.name}"
        client.create(self.model, self.spec)

    @abstractmethod
    def examples(self, truth: Page, random: Generator) -> Examples:
        """What one artificial picture teaches."""

    @abstractmethod
    def __call__(self, page: Page) -> Page:
        """Adds this stage's findings."""

    def learn(self, truths: Sequence[Page], random: Generator) -> None:
        examples = (self.examples(truth, random) for truth in truths)
        features, labels = map(np.concatenate, zip(*examples, strict=True))
        # An online learner follows the latest events, so runs of one font or label mislead it.
        order = random.permutation(len(labels))
        self.client.learn(self.model, events(features[order], labels[order]))

    def probabilities(self, features: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """A row for each example, and a column for each of these classes."""
        answers = self.client.predict(self.model, events(features)) if len(features) else []
        rows = [[answer["probabilities"].get(key, 0) for key in classes] for answer in answers]
        return np.array(rows).reshape(len(features), len(classes))

    def chances(self, features: np.ndarray) -> np.ndarray:
        """For a stage that answers yes or no: the probability of yes."""
        return self.probabilities(features, ["true"])[:, 0]
