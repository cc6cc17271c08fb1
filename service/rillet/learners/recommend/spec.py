"""A recommender's settings."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from rillet.events.schema import Role, Schema, normal_text
from rillet.learners.spec import FieldName, Purpose, Spec

MAX_FACTORS = 128
MAX_TYPES = 100
MAX_STRENGTH = 100.0
TYPE_WEIGHTS = {
    "view": 1.0,
    "click": 1.0,
    "like": 2.0,
    "cart": 2.0,
    "purchase": 4.0,
    "dislike": 0.0,
}
WITHDRAWALS = frozenset(
    {"dislike", "unlike", "not_interested", "refund", "return", "remove_from_cart"}
)
"""At a weight of 0, these also take back the interest that the user showed before."""
NO_INTEREST = WITHDRAWALS | {"impression"}


class RecommenderSpec(Spec):
    operating: ClassVar[frozenset[str]] = Spec.operating | {
        "type_weights",
        "seen_types",
        "max_users",
        "max_items",
    }

    user_field: FieldName = Field("user", description="Holds the user's id.")
    item_field: FieldName = Field("item", description="Holds the item's id.")
    rating_field: FieldName = Field("rating", description="Holds a rating, on any scale.")
    time_field: FieldName = Field("timestamp", description="Holds Unix time or ISO text.")
    type_field: FieldName = Field("type", description="Holds the event's type, such as view.")
    type_weights: dict[FieldName, Annotated[float, Field(ge=0, le=MAX_STRENGTH)]] = Field(
        TYPE_WEIGHTS,
        max_length=MAX_TYPES,
        description=(
            "How much interest each type of event shows. Other types count 1, but for impression,"
            " refund, remove_from_cart and the like, which count 0."
        ),
    )
    seen_types: list[FieldName] | None = Field(
        None,
        max_length=MAX_TYPES,
        description="The types that keep an item out of the user's later lists; all by default.",
    )
    factors: int = Field(
        10, ge=1, le=MAX_FACTORS, description="Rank of the factorisation of ratings."
    )
    max_users: int = Field(
        2_000_000, ge=1, le=100_000_000, description="The least recently active go first."
    )
    max_items: int = Field(
        500_000, ge=1, le=10_000_000, description="The least recently active go first."
    )

    def weight_of(self, event_type: str) -> float:
        return self.type_weights.get(event_type, 0.0 if event_type in NO_INTEREST else 1.0)

    def is_seen(self, event_type: str) -> bool:
        return self.seen_types is None or event_type in self.seen_types

    def roles(self, purpose: Purpose) -> list[Role]:
        roles = [
            *super().roles(purpose),
            Role("user", (self.user_field,), "id", required=True),
            Role("item", (self.item_field,), "id", required=True),
            Role("time", (self.time_field,), "time"),
        ]
        if purpose == "learn":
            roles += [
                Role("rating", (self.rating_field,), "number"),
                Role("type", (self.type_field,), "id"),
            ]
        return roles

    def with_changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Weights are merged, and a null takes one away."""
        changed = super().with_changes(changes)
        if isinstance(given := changes.get("type_weights"), dict):
            merged = self.type_weights | {normal_text(name): w for name, w in given.items()}
            changed["type_weights"] = {name: w for name, w in merged.items() if w is not None}
        return changed

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), features=False)
