"""What a backfill has learned, as it travels to the service and lies in Redis."""

from typing import NamedTuple, Self

from rillet.engine.variant import stored_spec
from rillet.learners.base import Json
from rillet.learners.estimator import Estimator
from rillet.state.stateful import State, take


def open_estimator(state: State, spec: object, prefix: str) -> Estimator:
    estimator = Estimator(stored_spec(spec))
    estimator.load(take(dict(state), prefix))
    return estimator


class BackfillResult(NamedTuple):
    base: Estimator
    """The model as the backfill found it."""
    tip: Estimator
    """A branch of it that has learned the files."""
    uploads: dict[str, Json]
    """A finished upload for each file."""

    @classmethod
    def open(cls, state: State) -> Self:
        base, tip = (open_estimator(state, state["spec"], side) for side in ("base.", "tip."))
        uploads = {
            upload: {
                "rows": int(at["rows"]),
                "learned": int(at["learned"]),
                "mark": str(at["mark"]),
            }
            for upload, at in dict(state["uploads"]).items()
        }
        return cls(base, tip, uploads)

    def merged_into(self, model: Estimator) -> Estimator:
        # Imported here, since it loads learners that a worker may have no other use for.
        from rillet.learners.merging.estimators import merged

        return merged(model, self.base, self.tip)

    def state(self) -> State:
        about = {"spec": self.base.spec.as_json(), "uploads": self.uploads}
        return about | self.base.state("base.") | self.tip.state("tip.")
