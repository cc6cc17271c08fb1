"""MAE of a regressor that predicts each event before learning it, beside the best peer's."""

from statistics import fmean

from loadtest.quality.classify import answers_to, ratio_result
from loadtest.quality.common import Result, data_sets, peers, read_rows


def score(api, folder, spec):
    ratios = {}
    for name, path in data_sets(folder / "regress"):
        rows = read_rows(path)
        answers = answers_to(api, {"kind": "regressor", "objective": "median"} | spec, rows)
        pairs = [(float(row["y"]), answer) for row, answer in zip(rows, answers, strict=True)]
        error = fmean(abs(answer["value"] - truth) for truth, answer in pairs)
        covered = fmean(answer["low"] <= truth <= answer["high"] for truth, answer in pairs)
        note = f"the 90% interval covers {covered:.1%}"
        if errors := peers(folder, "regress", name):
            peer = min(errors, key=errors.get)
            ratios[name] = error / errors[peer]
            yield Result(name, "MAE", error, peer, errors[peer], note)
        else:
            yield Result(name, "MAE", error, note=note)
    if ratios:
        yield ratio_result("MAE", ratios)
