"""The settings of classifiers and regressors."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, StringConstraints

from rillet.events.batch import Label
from rillet.events.schema import Role, normal_text
from rillet.learners.spec import FieldName, Purpose, Spec, WindowedSpec

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(\.0*)?")


def as_in_events(text: str) -> Label:
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    return {"true": True, "false": False}.get(normal_text(text), text)


ClassLabel = (
    StrictBool
    | Annotated[int, Field(ge=-(2**63), lt=2**63)]
    | Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=512),
        AfterValidator(as_in_events),
    ]
)


class WaitingSpec(WindowedSpec):
    """Of a model that remembers events until it hears how they turned out."""

    operating = Spec.operating | {"label_wait_s", "max_pending"}

    label_wait_s: float = Field(
        3600, gt=0, le=1e8, description="How long a remembered event waits for its label."
    )
    # An hour's wait at 500 events a second.
    max_pending: int = Field(
        2_000_000, ge=1, le=100_000_000, description="Remembered events kept; past it, a sample."
    )


class SupervisedSpec(WaitingSpec):
    operating = WaitingSpec.operating | {"default_label"}

    target: FieldName = Field("y", description="Holds what is to be predicted.")
    default_label: Label | float | None = None

    @classmethod
    def as_stored(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"max_pending": 100_000} | given


class ClassifierSpec(SupervisedSpec):
    operating = SupervisedSpec.operating | {
        "positive_label",
        "threshold",
        "precision_target",
        "max_classes",
    }

    default_label: ClassLabel | None = Field(
        None, description="Learned for a remembered event whose label never comes."
    )
    positive_label: ClassLabel | None = Field(
        None,
        description="The positive one of two classes; by default true, 1, yes or the rare one.",
    )
    threshold: float = Field(
        0.5, ge=0, le=1, description="Probability from which the positive class is the answer."
    )
    precision_target: float | None = Field(
        None, gt=0, lt=1, description="Sets the threshold for the best recall at this precision."
    )
    max_classes: int = Field(
        256, ge=2, le=4096, description="Events that would add a further class are refused."
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        target = [Role("target", (self.target,), "label", required=True)]
        return super().roles(purpose) + (target if purpose == "learn" else [])


class RegressorSpec(SupervisedSpec):
    default_label: float | None = Field(
        None, description="Learned for a remembered event whose label never comes."
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        target = [Role("target", (self.target,), "number", required=True)]
        return super().roles(purpose) + (target if purpose == "learn" else [])


class SgdSpec(SupervisedSpec):
    operating = SupervisedSpec.operating | {"learning_rate", "decay", "l2"}

    learning_rate: float = Field(
        0.2, gt=0, le=100, description="Size of the first steps, on scaled fields."
    )
    decay: float = Field(
        0, ge=0, le=1, description="The learning rate is divided by 1 + decay * events."
    )
    batch_size: int = Field(
        1, ge=1, le=100_000, description="Events whose steps are averaged and taken together."
    )
    l2: float = Field(0, ge=0, le=100, description="Pull of the weights toward zero.")
    max_categories: int = Field(
        250_000,
        ge=100,
        le=20_000_000,
        description="Categories and words kept; those unseen for longest go first.",
    )


class SgdClassifierSpec(ClassifierSpec, SgdSpec):
    operating = ClassifierSpec.operating | SgdSpec.operating


class SgdRegressorSpec(RegressorSpec, SgdSpec):
    operating = RegressorSpec.operating | SgdSpec.operating
    inherited = Spec.inherited | {"objective"}

    objective: Literal["mean", "median"] = Field(
        "mean", description="Means add up to totals; a median has the least absolute error."
    )


class AutoSpec(SgdSpec):
    recent_labels: bool = Field(
        True, description="Whether the latest labels may inform the next answer."
    )


class AutoClassifierSpec(SgdClassifierSpec, AutoSpec):
    operating = SgdClassifierSpec.operating | {"recent_labels"}


class AutoRegressorSpec(SgdRegressorSpec, AutoSpec):
    operating = SgdRegressorSpec.operating | {"recent_labels"}

    @classmethod
    def as_stored(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"objective": "median"} | super().as_stored(given)
