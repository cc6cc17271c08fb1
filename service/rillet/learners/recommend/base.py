"""What the engine asks of a recommender, beyond learning and predicting."""

from abc import abstractmethod

from rillet.kernels import U64
from rillet.learners.base import Json, Learner
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.query import Query, SimilarQuery
from rillet.learners.recommend.spec import RecommenderSpec


class Recommender(Learner[RecommenderSpec]):
    """Users and items are known by `hash_text` of their ids."""

    kind = "recommender"
    spec_type = RecommenderSpec

    def __init__(self, spec: RecommenderSpec) -> None:
        super().__init__(spec)
        self._catalogue = Catalogue()

    def use_catalogue(self, catalogue: Catalogue) -> None:
        """The catalogue is saved with the model's envelope, not with the learner."""
        self._catalogue = catalogue

    @abstractmethod
    def items_changed(self, item_hashes: U64 | None) -> None:
        """Follows an upsert of these items. None stands for the whole catalogue."""

    @abstractmethod
    def recommend(self, query: Query) -> Json:
        """The whole reply. Changes nothing."""

    @abstractmethod
    def similar(self, query: SimilarQuery) -> Json:
        """The whole reply. Changes nothing."""

    @abstractmethod
    def forget_user(self, user_hash: int) -> None:
        """Zeroes all that is kept about the user, if anything is."""

    @abstractmethod
    def merge_users(self, into_hash: int, from_hash: int) -> None:
        """Moves one user's history to another, and forgets the first."""

    @abstractmethod
    def counts(self) -> dict[str, int]:
        """`users`, `items`, `evicted_users` and `evicted_items`."""
