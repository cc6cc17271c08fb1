"""The settings of bandits."""

from pydantic import Field

from rillet.events.schema import Role
from rillet.learners.spec import Purpose
from rillet.learners.supervised.spec import WaitingSpec

ACTION = "action"
"""The field of an action's id, or of an object that holds `id` and its features."""


class BanditSpec(WaitingSpec):
    operating = WaitingSpec.operating | {"default_reward", "min_probability"}

    default_reward: float | None = Field(
        0, description="Of a decision whose reward never comes; with null it is dropped."
    )
    min_probability: float = Field(
        0, ge=0, le=1, description="Each action offered is chosen at least so often."
    )
    max_categories: int = Field(
        1_000_000,
        ge=1000,
        le=20_000_000,
        description="Categories, actions and crosses kept; those unseen for longest go first.",
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        roles = [Role("action", (ACTION,), "id"), Role("action.id", (f"{ACTION}.id",), "id")]
        if purpose == "learn":
            roles.append(Role("target", ("reward",), "number", required=True))
            roles.append(Role("probability", ("probability",), "number", minimum=0))
        return super().roles(purpose) + roles
