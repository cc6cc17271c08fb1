"""Precision at 10 on the next visit, beside EASE, best sellers and the user's own most-bought.

The model is frozen at 70, 80 and 90% of a set's rows, which are sent without ratings. Each user
who has been idle for an hour and returns in the next tenth gets 10 items, and those that they then
touch are counted: of new items, if they touch any, and, where the set has repeats, of any item.
The best peer is the best of those run here and those recorded in peers.csv.
"""

import statistics
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from loadtest.quality.common import Result, data_sets, peers, post_rows, read_rows, scratch_model

TENTHS = 7, 8, 9
IDLE_S, BEST_SELLERS_S = 3600, 14 * 86_400
PLACES = 10
EASE_PENALTY, EASE_ITEMS = 500.0, 5000
SENT_FIELDS = ("user", "item", "timestamp")
ROWS_A_REQUEST = 50_000
CASES = {False: "new", True: "any"}
"""By `include_seen`."""


def ease(counts, users):
    """Steck, "Embarrassingly Shallow Autoencoders", 2019, on the items that most users have."""
    had = (counts > 0).astype(np.float64)
    kept = np.argsort(-had.sum(0), kind="stable")[:EASE_ITEMS]
    had = had[:, kept]
    inverse = np.linalg.inv((had.T @ had).toarray() + EASE_PENALTY * np.eye(len(kept)))
    weights = inverse / -inverse.diagonal()
    np.fill_diagonal(weights, 0)
    scores = np.full((len(users), counts.shape[1]), -np.inf)
    scores[:, kept] = had[users] @ weights
    return scores


def peer_lists(users, items, times, cut, asking):
    """By case and peer, a list for each asking user. Users and items are numbered."""
    shape = users.max() + 1, items.max() + 1
    counts = csr_array((np.ones(cut), (users[:cut], items[:cut])), shape)
    own = counts[asking].toarray()
    is_recent = times[:cut] > times[cut - 1] - BEST_SELLERS_S
    sold = np.bincount(items[:cut][is_recent], minlength=shape[1])
    tie_break = sold / (sold.max() + 1)
    scores = {"ease": ease(counts, asking), "best_sellers": np.broadcast_to(sold, own.shape)}
    unseen = {peer: np.where(own, -np.inf, values) for peer, values in scores.items()}
    cases = {False: unseen, True: scores | {"own_most_bought": own + tie_break}}
    return {
        case: {peer: np.argsort(-s, kind="stable")[:, :PLACES].tolist() for peer, s in by.items()}
        for case, by in cases.items()
    }


def precisions(api, model, rows):
    """By case and recommender, the precision of each list."""
    (user_ids, users), (item_ids, items) = (
        np.unique([row[field] for row in rows], return_inverse=True) for field in ("user", "item")
    )
    times = np.array([float(row["timestamp"]) for row in rows])
    numbers = {item: number for number, item in enumerate(item_ids.tolist())}
    has_repeats = len(np.unique(users * len(item_ids) + items)) < len(rows)
    found, learned = defaultdict(lambda: defaultdict(list)), 0
    for tenth in TENTHS:
        cut, stop = len(rows) * tenth // 10, len(rows) * (tenth + 1) // 10
        for start in range(learned, cut, ROWS_A_REQUEST):
            post_rows(api, f"{model}/events", rows[start : min(start + ROWS_A_REQUEST, cut)])
        learned, last = cut, dict(zip(users[:cut].tolist(), times[:cut], strict=True))
        touched = defaultdict(set)
        for user, item in zip(users[cut:stop].tolist(), items[cut:stop].tolist(), strict=True):
            if user in last and times[cut - 1] - last[user] >= IDLE_S:
                touched[user].add(item)
        asking = [*touched]
        theirs = peer_lists(users, items, times, cut, asking)
        had = set(zip(users[:cut].tolist(), items[:cut].tolist(), strict=True))
        for case in [*CASES][: 1 + has_repeats]:
            query = {"users": user_ids[asking].tolist(), "n": PLACES, "include_seen": case}
            reply = api.post(f"{model}/recommendations", json=query).raise_for_status().json()
            ours = [[numbers[e["item"]] for e in one["items"]] for one in reply["lists"]]
            for name, lists in (theirs[case] | {"rillet": ours}).items():
                found[case][name] += (
                    len(wanted.intersection(one)) / PLACES
                    for (user, wanted), one in zip(touched.items(), lists, strict=True)
                    if case or any((user, item) not in had for item in wanted)
                )
    return found


def score(api, folder, spec):
    ratios = defaultdict(list)
    for name, path in data_sets(folder / "recommend"):
        rows = [{field: row[field] for field in SENT_FIELDS} for row in read_rows(path)]
        with scratch_model(api, {"kind": "recommender"} | spec) as model:
            found = precisions(api, model, rows)
        for case, lists in found.items():
            means = {peer: statistics.fmean(each) for peer, each in lists.items()}
            recorded = peers(folder, f"visit_{CASES[case]}", name)
            means |= {f"recorded {peer}": mean for peer, mean in recorded.items()}
            ours, best = means.pop("rillet"), max(means, key=means.get)
            ratios[case].append(ours / means[best])
            others = (f"{peer} {mean:.4f}" for peer, mean in means.items() if peer != best)
            note = ", ".join([f"{len(lists['rillet']):,} lists", *others])
            yield Result(
                name, f"precision at {PLACES}, items: {CASES[case]}", ours, best, means[best], note
            )
    for case, each in ratios.items():
        measure = f"precision / best peer's, items: {CASES[case]}, geometric mean"
        yield Result("all", measure, statistics.geometric_mean(each), note=f"worst {min(each):.2f}")
