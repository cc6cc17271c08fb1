"""Scores a frozen recommender on what its users go on to do, beside the best sellers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from rillet import Client
from rillet.cli.output import Content
from rillet.cli.records import read_fields
from rillet.errors import Invalid
from rillet.events.files import Chunk
from rillet.events.schema import normal_text
from rillet.learners.recommend.spec import RecommenderSpec

PLACES = 10
MEASURE = f"precision_at_{PLACES}"
BEST_SELLER_SHARE = 0.05
"""Best sellers are counted over this much of the latest learned rows."""


class _Event(NamedTuple):
    user: str
    item: str
    is_seen: bool
    shows_interest: bool


def _events(chunks: Iterable[Chunk], spec: RecommenderSpec) -> Iterator[_Event]:
    fields = spec.user_field, spec.item_field, spec.type_field, spec.rating_field
    for user, item, given_type, rating in read_fields(chunks, fields):
        if user and item:
            name = normal_text(given_type)
            is_seen = spec.is_seen(name) or bool(rating and not name)
            yield _Event(user, item, is_seen, spec.weight_of(name) > 0)


def score_next_visit(
    client: Client, name: str, learned: Iterable[Chunk], held_out: Iterable[Chunk]
) -> Content:
    """As a model's metrics: the share of each list that its user shows interest in, in `held_out`.

    Lists are for the users of `learned` whose visit is over, and who return for something unseen.
    """
    spec = RecommenderSpec.model_validate(client.model(name)["spec"])
    seen, wanted = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    sold, events = [], 0
    for event in _events(learned, spec):
        seen[event.user].update([event.item] * event.is_seen)
        sold += [event.item] * event.shows_interest
    for event in _events(held_out, spec):
        events += 1
        if event.shows_interest and event.user in seen and event.item not in seen[event.user]:
            wanted[event.user].add(event.item)
    latest = Counter(sold[-max(int(BEST_SELLER_SHARE * len(sold)), PLACES) :])
    best_sellers = [item for item, _ in latest.most_common()]
    ours, theirs = [], []
    for listed in client.recommend_many(name, wanted, PLACES)["lists"]:
        if listed["visit"] == "new":
            user = listed["user"]
            unseen = islice((item for item in best_sellers if item not in seen[user]), PLACES)
            ours.append(len(wanted[user].intersection(e["item"] for e in listed["items"])) / PLACES)
            theirs.append(len(wanted[user].intersection(unseen)) / PLACES)
    if not ours:
        raise Invalid(
            "no user of the learned rows returns for something new in the held-out ones, so there"
            " is no next visit to score; the rows must be in the order of their times"
        )
    return {
        "measure": MEASURE,
        "higher_is_better": True,
        "overall": {"events": events, MEASURE: fmean(ours), "lists": len(ours)},
        "baseline": {"events": events, MEASURE: fmean(theirs)},
    }
