"""From the effect of each value in a row to the few fields that moved its prediction most."""

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64
from rillet.learners.base import Json, Outputs

SHOWN = 5
RECENT_LABELS = -1
"""Stands for a column in explanations, where it is shown as the target field."""


def explanation_bytes(name_bytes: int) -> int:
    return SHOWN * (48 + name_bytes)


def strongest(batch: Batch, effects: F64) -> Outputs:
    """`effects` has an entry for each number, then each token, then each row's recent labels."""
    firsts: dict[str, int] = {}
    sources = [firsts.setdefault(source_field(name), at) for at, name in enumerate(batch.fields)]
    rows = np.arange(batch.size)
    tables = batch.numbers, batch.tokens
    entry_rows = np.concatenate([*(rows.repeat(np.diff(t.starts)) for t in tables), rows])
    recent = np.full(batch.size, RECENT_LABELS)
    columns = np.concatenate([*(np.array(sources, int)[t.columns] for t in tables), recent])
    width = len(sources) + 1
    cells, cell_of_entry = np.unique(entry_rows * width + columns + 1, return_inverse=True)
    totals = np.bincount(cell_of_entry, effects)
    cell_rows, cell_columns = np.divmod(cells, width)
    order = np.lexsort((-np.abs(totals), cell_rows))
    ranks = np.arange(len(cells)) - np.searchsorted(cell_rows, cell_rows)
    shown = ranks < SHOWN
    places = cell_rows[shown], ranks[shown]
    top_columns, top_effects = np.zeros((batch.size, SHOWN), int), np.zeros((batch.size, SHOWN))
    top_columns[places], top_effects[places] = cell_columns[order[shown]] - 1, totals[order[shown]]
    return {"effect_columns": top_columns, "effects": top_effects}


def with_explanations(
    answers: list[Json], outputs: Outputs, fields: list[str], target: str
) -> list[Json]:
    if "effects" in outputs:
        rows = outputs["effect_columns"].tolist(), outputs["effects"].tolist()
        for answer, columns, effects in zip(answers, *rows, strict=True):
            answer["explanation"] = [
                {
                    "field": target if column == RECENT_LABELS else source_field(fields[column]),
                    "effect": effect,
                }
                for column, effect in zip(columns, effects, strict=True)
                if effect
            ]
    return answers
