"""What the engine asks of a kind of model. It finds kinds through `learners.registry`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from rillet.engine.entry import Part
from rillet.engine.outcomes import Note
from rillet.events.batch import Batch
from rillet.events.schema import Schema
from rillet.learners import registry
from rillet.learners.base import Cost, Json, Learner, Outputs
from rillet.learners.spec import Spec
from rillet.metrics.scorer import Scorer
from rillet.state.stateful import Stateful

if TYPE_CHECKING:
    from rillet.engine.model import Model

Predictions = list[bytes]
"""The JSON of each row's answer, which takes a fraction of the memory of its objects."""
NO_PREDICTION = b"null"


class Applied(NamedTuple):
    notes: list[Note]
    """One for each request."""
    predictions: Predictions


class Operation(ABC):
    """A write that carries rows."""

    name: ClassVar[str]
    """As the log stores it."""
    predicts: ClassVar[bool] = False
    """Whether its rows are questions, which a repeat of the request gets answers to again."""
    checks_fields: ClassVar[bool] = False
    """Whether it is told of fields that the model has never learned, as a prediction is."""
    is_whole: ClassVar[bool] = False
    """Whether its rows belong together, so that they cannot be applied in slices."""

    @abstractmethod
    def schema(self, spec: Spec) -> Schema:
        """But for `ignore` and shared roles, the same for every spec that the model can have."""

    def cost(self, model: "Model", outline: Batch, values: int) -> Cost:
        return model.cost(outline, values)

    def admit(self, model: "Model", part: Part) -> None:  # noqa: B027 (most refuse nothing)
        """Raises, with the row, if the part would pass a cap. Changes nothing."""

    @abstractmethod
    def apply(self, model: "Model", part: Part, batch: Batch) -> Applied:
        """Takes all of a part's rows or, for a large request, one slice after another."""

    def finish(self, model: "Model", part: Part, notes: list[Note]) -> None:  # noqa: B027
        """Follows the last slice."""

    def counts(self, model: "Model", rows: int) -> Json:
        """The reply to a request that was taken whole. Its note changes and adds to this."""
        return {}

    def answer_again(self, model: "Model", part: Part, batch: Batch) -> Predictions:
        return model.predict(batch)


class SideState(Stateful):
    """What a kind keeps beside its learners. Rollbacks and promotions leave it as it is."""

    key: ClassVar[str] = "side"
    """Its part of the model's stored state."""
    exported: ClassVar[bool] = False

    def attach(self, learner: Learner[Any], is_new: bool) -> None:
        """Meets the live learner or a challenger. One that `is_new` has not followed this state."""

    def hand_over(self, model: "Model", learner: Learner[Any]) -> None:
        """Gives a new challenger, or the next live learner, what belongs to the model as a whole
        but is held by the live learner, since it changes from one event of a batch to the next.
        """

    def admit(self, model: "Model", outline: Batch) -> None:
        """As `Learner.admit`, for events that are to be learned."""

    def learned(self, model: "Model", batch: Batch, outputs: Outputs) -> None:
        """Follows each slice that the live learner has learned."""

    def erase(self, method: str, hashes: Sequence[int]) -> None:
        """Follows one of the kind's erasures."""

    def due(self, model: "Model") -> float | None:
        """When `expire` next has work, on the log's clock."""
        return None

    def expire(self, model: "Model") -> None:
        """Does what has come due by `model.clock`."""

    def warm(self, model: "Model", batch: Batch) -> None:
        """Runs its kernels on a scratch model, which has learned `batch`."""

    def report(self, model: "Model") -> Json:
        """Added to the model's full metrics and to its summary."""
        return {}

    def counters(self, model: "Model") -> Json:
        """Added to the model's metrics."""
        return {}


@dataclass(frozen=True)
class Kind:
    algorithms: Mapping[str, str]
    """Each learner's class, which is imported when first used. The first is the default."""
    scorer: type[Scorer] | None = None
    """None if its specs are chains, which are scored and served as their last step is."""
    side_state: type[SideState] = SideState
    operations: Sequence[Operation] = ()
    """Besides learning."""
    erasures: Mapping[str, Callable[..., None]] = field(default_factory=dict)
    """What forgets or joins ids in an estimator, given their hashes, by its name in the log."""
    routes: str = ""
    """A module with a FastAPI `router`, or `HOT_ROUTES`, or both.

    Its `BACKGROUND`, given the engine and the settings, is a context that a worker runs within.
    """


def kind_named(name: str) -> Kind:
    kind: Kind = registry.kind_named(name)
    return kind


def all_kinds() -> Iterator[tuple[str, Kind]]:
    return ((name, kind_named(name)) for name in registry.KINDS)


def only_for(has_it: Callable[[Kind], object], spec: Spec) -> str:
    """Why a model cannot do what it was asked."""
    names = " and ".join(name for name, kind in all_kinds() if has_it(kind))
    return f"this is for models of the kind {names}; this one's kind is {spec.last_step().kind}"
