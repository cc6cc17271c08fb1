"""Fraud that shows only in a card's recent history, with labels three days late.

LightGBM gets the same features, computed exactly by pandas, and is refitted every day.
"""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from loadtest.quality.common import Result, post_rows, scratch_model

DAY_S, DAYS, DELAY_DAYS, SCORED_FROM_DAY, SEEDS = 86_400, 40, 3, 15, 3
WINDOWS = [{"by": "card", "seconds": s, "of": "amount"} for s in (600, DAY_S, 14 * DAY_S)]
SPEC = {"kind": "classifier", "time_field": "time", "windows": WINDOWS, "ignore": ["card"]}


def payments(seed, cards=4000, count=300_000):
    """A stolen card makes a few quick payments of amounts that are usual for other cards."""
    random = np.random.default_rng(seed)
    levels, paces = random.normal(3.3, 0.8, cards), random.gamma(2, size=cards)

    def bursts(size, owners, mean_length, gap_s, is_fraud):
        lengths = 1 + random.poisson(mean_length - 1, size)
        burst = np.repeat(np.arange(size), lengths)
        gaps = pd.Series(random.exponential(gap_s, len(burst))).groupby(burst).cumsum()
        spent = levels[random.integers(cards, size=size) if is_fraud else owners][burst]
        return pd.DataFrame(
            {
                "time": (random.uniform(0, DAYS * DAY_S, size)[burst] + gaps).round(),
                "card": owners[burst],
                "amount": np.exp(spent + random.normal(0, 0.5, len(burst))).round(2),
                "y": is_fraud,
            }
        )

    visits, thefts = int(count / 1.2), count // 1000
    honest = bursts(visits, random.choice(cards, visits, p=paces / paces.sum()), 1.2, 900, False)
    stolen = bursts(thefts, random.integers(cards, size=thefts), 4, 240, True)
    table = pd.concat([honest, stolen]).sort_values("time", ignore_index=True)
    table["merchant"] = random.choice(["food", "fuel", "travel", "games", "home"], len(table))
    return table[table.time < DAYS * DAY_S]


def offline_features(table):
    by_card = table.assign(at=pd.to_datetime(table.time, unit="s")).sort_values(
        "card", kind="stable"
    )
    features = {"since": by_card.groupby("card").time.diff()}
    for window in WINDOWS:
        rolled = by_card.groupby("card").rolling(f"{window['seconds']}s", on="at").amount
        count, total = rolled.count().to_numpy() - 1, rolled.sum().to_numpy() - by_card.amount
        mean = total / np.where(count, count, np.nan)
        parts = {"count": count, "sum": total, "mean": mean, "ratio": by_card.amount / mean}
        features |= {f"{name}_{window['seconds']}": part for name, part in parts.items()}
    own = {"amount": table.amount, "merchant": table.merchant.astype("category")}
    return pd.DataFrame(features, index=by_card.index).sort_index().assign(**own)


def peer_chances(table):
    features, days, chances = offline_features(table), table.time // DAY_S, []
    for day in range(SCORED_FROM_DAY, DAYS):
        known = days < day - DELAY_DAYS
        model = lightgbm.LGBMClassifier(reg_lambda=1, verbose=-1, n_jobs=1)
        chances.append(
            model.fit(features[known], table.y[known]).predict_proba(features[days == day])[:, 1]
        )
    return np.concatenate(chances)


def rillet_chances(api, spec, table):
    times = pd.to_datetime(table.time + 1.7e9, unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    sent, days, chances = table.assign(time=times, event_id=table.index), table.time // DAY_S, []
    with scratch_model(api, spec) as model:
        for day in range(DAYS):
            rows = sent[days == day].drop(columns="y").to_dict("records")
            answers = post_rows(api, f"{model}/predict", rows, remember="true")["predictions"]
            if day >= SCORED_FROM_DAY:
                chances += [answer["probabilities"]["true"] for answer in answers]
            if day >= DELAY_DAYS:
                labels = sent.loc[days == day - DELAY_DAYS, ["event_id", "y"]]
                post_rows(api, f"{model}/labels", labels.to_dict("records"))
    return np.array(chances)


def score(api, folder, spec):
    for seed in range(SEEDS):
        table = payments(seed)
        truths = table.y[table.time // DAY_S >= SCORED_FROM_DAY]
        ours, theirs = rillet_chances(api, SPEC | spec, table), peer_chances(table)
        precisions = [average_precision_score(truths, chances) for chances in (ours, theirs)]
        note = f"mean probability / rate: {ours.mean() / truths.mean():.2f}"
        yield Result(
            f"seed {seed}", "average precision", precisions[0], "LightGBM", precisions[1], note
        )
