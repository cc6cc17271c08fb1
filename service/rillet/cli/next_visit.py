"""Scores a recommender on what its users go on to do, beside the best sellers."""

from collections import Counter, defaultdict
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING, Any

from rillet.errors import Invalid
from rillet.events.schema import normal_text

if TYPE_CHECKING:
    import pyarrow as pa

    from rillet import Client

PLACES = 10
BEST_SELLER_SHARE = 0.1
"""Best sellers are counted over this much of the latest learned rows."""


def _pairs(client: "Client", name: str, table: "pa.Table") -> list[tuple[str, str]]:
    from rillet.client.values import as_text

    spec, columns = client.model(name)["spec"], {normal_text(c): c for c in table.column_names}
    ids = []
    for field in spec["user_field"], spec["item_field"]:
        if field not in columns:
            raise Invalid(f"the required field {field!r} is missing", field=field)
        ids.append(map(as_text, table[columns[field]].to_pylist()))
    return [(user, item) for user, item in zip(*ids, strict=True) if user and item]


def next_visit_precision(
    client: "Client", name: str, learned: "pa.Table", held_out: "pa.Table"
) -> dict[str, Any]:
    """The share of each list's 10 items that its user touches in `held_out`, where they are new.

    The model has learned `learned`. Lists are for its users whose visit is over and who return for
    something new. With no such user, `value` and `baseline` are None.
    """
    past, had, wanted = _pairs(client, name, learned), defaultdict(set), defaultdict(set)
    for user, item in past:
        had[user].add(item)
    for user, item in _pairs(client, name, held_out):
        if user in had and item not in had[user]:
            wanted[user].add(item)
    latest = past[-max(int(BEST_SELLER_SHARE * len(past)), 1) :]
    best_sellers = [item for item, _ in Counter(item for _, item in latest).most_common()]
    ours, theirs = [], []
    for listed in client.recommend_many(name, wanted, PLACES)["lists"]:
        if listed["visit"] == "new":
            user = listed["user"]
            unseen = islice((item for item in best_sellers if item not in had[user]), PLACES)
            ours.append(len(wanted[user].intersection(e["item"] for e in listed["items"])) / PLACES)
            theirs.append(len(wanted[user].intersection(unseen)) / PLACES)
    return {
        "measure": f"next_visit_precision_at_{PLACES}",
        "value": fmean(ours) if ours else None,
        "lists": len(ours),
        "baseline": fmean(theirs) if theirs else None,
    }
