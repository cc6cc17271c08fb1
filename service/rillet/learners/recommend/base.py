"""What the engine asks of a recommender, beyond learning and predicting."""

from abc import abstractmethod
from collections.abc import Sequence

from rillet.kernels import U64
from rillet.learners.base import Json, Learner
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.filters import Filters, Rules
from rillet.learners.recommend.query import Page, Query, SimilarQuery
from rillet.learners.recommend.spec import RecommenderSpec


class Recommender(Learner[RecommenderSpec]):
    """Users and items are known by `hash_text` of their ids."""

    kind = "recommender"
    spec_type = RecommenderSpec

    def __init__(self, spec: RecommenderSpec) -> None:
        super().__init__(spec)
        self.use_catalogue(Catalogue())

    def use_catalogue(self, catalogue: Catalogue) -> None:
        """The catalogue is saved with the model's envelope, not with the learner."""
        self._catalogue, self._filters = catalogue, Filters(catalogue)

    def is_slow_to_filter(self, query: Page) -> bool:
        return self._filters.is_slow(Rules.of(query))

    @abstractmethod
    def items_changed(self, item_hashes: U64 | None) -> None:
        """Follows an upsert of these items. None stands for the whole catalogue."""

    @abstractmethod
    def stream_time(self) -> int:
        """That of the latest credible event, or 0 if none had a time."""

    @abstractmethod
    def recommend(self, query: Query, time: int) -> Json:
        """The whole reply, for that time on the stream's clock. Changes nothing."""

    @abstractmethod
    def recommend_to(self, users: Sequence[str], query: Query, time: int) -> Json:
        """Likewise, with a list for each."""

    @abstractmethod
    def similar(self, query: SimilarQuery, time: int) -> Json:
        """Likewise."""

    @abstractmethod
    def describe_user(self, user_hash: int) -> Json | None:
        """All that is kept about the user, if anything is."""

    @abstractmethod
    def forget_item(self, item_hash: int) -> None:
        """Frees all that was learned of the item. It stays in its users' histories."""

    @abstractmethod
    def take_users(self, other: "Recommender") -> None:
        """Copies another version's histories in place of its own."""

    @abstractmethod
    def start_comparison(self) -> None:
        """Tests more lists for a while, so that a verdict comes soon."""

    @abstractmethod
    def forget_user(self, user_hash: int) -> None:
        """Zeroes all that is kept about the user, if anything is."""

    @abstractmethod
    def merge_users(self, into_hash: int, from_hash: int) -> None:
        """Moves one user's history to another, and forgets the first."""

    @abstractmethod
    def counts(self) -> dict[str, int]:
        """`users`, `items`, `evicted_users` and `evicted_items`."""
