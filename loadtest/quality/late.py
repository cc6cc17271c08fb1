"""Quality when labels come late, beside LightGBM refitted on all history.

A file is cut into blocks. Each after the first is predicted whole, and then learned.
"""

from itertools import pairwise
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd

from loadtest.quality.common import Result, data_sets, post_rows, read_rows, scratch_model

BLOCKS = 20
LEAST_PROBABILITY = 1e-4
PEER = "LightGBM"
KINDS = {"classify": "classifier", "multiclass": "classifier", "regress": "regressor"}


def blocks(count):
    return list(pairwise(np.linspace(0, count, BLOCKS + 1).astype(int)))


def _peer_features(table):
    """Native categories, counts of words, and the hour, weekday and time of a date."""
    from sklearn.feature_extraction.text import HashingVectorizer

    columns = {}
    for at, (_, column) in enumerate(table.drop(columns="y").items()):
        if pd.api.types.is_numeric_dtype(column):
            columns[f"n{at}"] = column.astype(float)
        elif column.str.match(r"\d{4}-\d\d-\d\d|\d+/\d+/\d+").all():
            times = pd.to_datetime(column.str[:19], format="mixed")
            columns |= {f"h{at}": times.dt.hour, f"d{at}": times.dt.weekday}
            columns[f"t{at}"] = times.astype("int64")
        elif column.nunique() > len(column) / 2:
            words = HashingVectorizer(n_features=4096, alternate_sign=False, norm=None)
            counts = words.transform(column.fillna("")).astype(np.float32).toarray()
            columns |= {f"w{at}_{word}": counts[:, word] for word in range(counts.shape[1])}
        else:
            columns[f"c{at}"] = column.astype("category")
    return pd.DataFrame(columns)


def peer_answers(table, kind):
    """Values, or a table of probabilities by class."""
    features, answers = _peer_features(table), []
    learner = lightgbm.LGBMRegressor if kind == "regressor" else lightgbm.LGBMClassifier
    for start, stop in blocks(len(table))[1:]:
        model = learner(reg_lambda=1, verbose=-1, n_jobs=1).fit(features[:start], table.y[:start])
        if kind == "regressor":
            answers.append(pd.DataFrame({"value": model.predict(features[start:stop])}))
        else:
            chances = model.predict_proba(features[start:stop])[:, : len(model.classes_)]
            answers.append(pd.DataFrame(chances, columns=[*map(str, model.classes_)]))
    return pd.concat(answers, ignore_index=True)


def rillet_answers(api, spec, rows):
    answers = []
    with scratch_model(api, spec) as model:
        for start, stop in blocks(len(rows)):
            if start:
                answers += post_rows(api, f"{model}/predict", rows[start:stop])["predictions"]
            post_rows(api, f"{model}/events", rows[start:stop])
    return pd.DataFrame([answer.get("probabilities", answer) for answer in answers])


def measures(answers, targets, kind):
    truths = targets[-len(answers) :].to_numpy()
    if kind == "regressor":
        return {"RMSE": float(np.sqrt(np.mean((answers.value.to_numpy() - truths) ** 2)))}
    chances = answers.fillna(0).to_numpy()
    is_truth = answers.columns.str.lower().to_numpy() == np.char.lower(truths.astype(str))[:, None]
    given = np.maximum((chances * is_truth).sum(axis=1), LEAST_PROBABILITY)
    is_right = is_truth[np.arange(len(chances)), chances.argmax(axis=1)]
    return {"error": float(1 - is_right.mean()), "log loss": float(-np.log(given).mean())}


def score(api, folder, spec):
    for group, kind in KINDS.items():
        ratios = {}
        for name, path in data_sets(folder / group):
            table = pd.read_csv(path)
            answers = rillet_answers(api, {"kind": kind} | spec, read_rows(path))
            theirs, note = measures(peer_answers(table, kind), table.y, kind), ""
            if kind == "regressor":
                truths = table.y[-len(answers) :].to_numpy()
                covered = ((answers.low <= truths) & (truths <= answers.high)).mean()
                note = f"the 90% interval covers {covered:.1%}"
            for measure, value in measures(answers, table.y, kind).items():
                ratios.setdefault(measure, {})[name] = value / theirs[measure]
                yield Result(name, measure, value, PEER, theirs[measure], note)
        for measure, by_set in ratios.items():
            worst = max(by_set, key=by_set.get)
            note = f"geometric mean; worst {by_set[worst]:.3f} ({worst})"
            mean = geometric_mean(by_set.values())
            yield Result(f"all of {group}", f"{measure} / {PEER}'s", mean, note=note)
