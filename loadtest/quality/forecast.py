"""A day ahead, from seven origins a day apart that cover each hourly series' last week."""

from collections import defaultdict

import numpy as np

from loadtest.quality.common import Result, data_sets, peers, post_rows, read_rows, scratch_model

STEPS, ORIGINS = 24, 7
SPEC = {"kind": "anomaly", "algorithm": "series", "key_field": "key"}


def score(api, folder, spec):
    for name, path in data_sets(folder / "forecast"):
        by_key, errors, is_covered = defaultdict(list), [], []
        for row in read_rows(path):
            by_key[row["key"]].append(row)
        with scratch_model(api, SPEC | spec) as model:
            for key, rows in by_key.items():
                values = np.array([float(row["value"]) for row in rows])
                first, sent, misses = len(rows) - ORIGINS * STEPS, 0, []
                for origin in range(first, len(rows), STEPS):
                    post_rows(api, f"{model}/events", rows[sent:origin])
                    asked = api.get(f"{model}/forecast", params={"key": key, "steps": STEPS})
                    steps = asked.raise_for_status().json()["forecast"]
                    value, low, high = (
                        [s[part] for s in steps] for part in ("value", "low", "high")
                    )
                    truth, sent = values[origin : origin + STEPS], origin
                    misses.append(np.abs(truth - value))
                    is_covered.append((truth >= low) & (truth <= high))
                scale = np.abs(values[STEPS:first] - values[: first - STEPS]).mean()
                errors.append(np.mean(misses) / scale)
        mstl = peers(folder, "forecast_mase_median", name).get("sf_mstl")
        yield Result(name, "median MASE", float(np.median(errors)), "MSTL, refitted", mstl)
        by_horizon = np.mean(is_covered, axis=0).reshape(4, -1).mean(axis=1)
        note = "by 6 hours ahead: " + ", ".join(f"{share:.0%}" for share in by_horizon)
        yield Result(name, "90% interval covers", float(np.mean(is_covered)), note=note)
