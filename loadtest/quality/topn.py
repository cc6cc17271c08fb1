"""Hit rate at 10 for the next item, beside the better of trending and refitted ALS.

After the first fifth of a set is learned, the first row of each block is a test: is its item among
the ten recommended to its user? A row whose user already has the item is not counted.
"""

import math
import statistics

from loadtest.quality.common import Result, data_sets, peers, post_rows, read_rows, scratch_model

ROWS = 100_000
BLOCK = 20
PLACES = 10
SENT_FIELDS = ("user", "item", "timestamp")


def hit_rate(api, model, rows):
    had, hits = set(), []

    def learn(block):
        post_rows(api, f"{model}/events", block)
        had.update((row["user"], row["item"]) for row in block)

    first = len(rows) // 5
    learn(rows[:first])
    for start in range(first, len(rows), BLOCK):
        user, item = rows[start]["user"], rows[start]["item"]
        if (user, item) not in had:
            reply = api.get(f"{model}/recommendations", params={"user": user, "n": PLACES})
            hits.append(item in [e["item"] for e in reply.raise_for_status().json()["items"]])
        learn(rows[start : start + BLOCK])
    return statistics.fmean(hits)


def score(api, folder, spec):
    ratios = []
    for name, path in data_sets(folder / "recommend"):
        rows = [{f: row[f] for f in SENT_FIELDS if f in row} for row in read_rows(path)[:ROWS]]
        with scratch_model(api, {"kind": "recommender"} | spec) as model:
            rate = hit_rate(api, model, rows)
        scores = peers(folder, "topn", name)
        best = max(scores, key=scores.get, default="")
        if best:
            ratios.append(rate / scores[best])
        yield Result(name, f"hit rate at {PLACES}", rate, best, scores.get(best))
    if ratios:
        mean = math.prod(ratios) ** (1 / len(ratios))
        measure = "hit rate / best peer's, geometric mean"
        yield Result("all", measure, mean, note=f"worst {min(ratios):.2f}")
