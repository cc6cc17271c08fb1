"""Generated events of several shapes, and the bodies that carry them."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"


def _numbers(random, count, width):
    return np.abs(random.normal(3, 1, size=(count, width))).round(4)


def _long_tail(random, size, distinct):
    """Ranks below `distinct`, each about as likely as one over itself."""
    return (distinct ** random.random(size)).astype(int) - 1


def _named(prefix, matrix, spell=lambda value: value):
    return [{f"{prefix}{at}": spell(v) for at, v in enumerate(row)} for row in matrix.tolist()]


def narrow(random, count, width=20):
    return _named("x", _numbers(random, count, width))


def unrounded(random, count):
    """Numbers with all of a float64's digits, which the log cannot store in less."""
    return _named("x", random.normal(3, 1, size=(count, 20)))


def wide(random, count):
    return narrow(random, count, 1000)


def sparse(random, count):
    names, values = _long_tail(random, (count, 20), 10_000), _numbers(random, count, 20)
    rows = zip(names.tolist(), values.tolist(), strict=True)
    return [{f"x{name}": v for name, v in zip(*row, strict=True)} for row in rows]


def categorical(random, count, width=20, distinct=10_000):
    return _named("c", _long_tail(random, (count, width), distinct), "v{}".format)


def mixed(random, count):
    pairs = zip(narrow(random, count, 12), categorical(random, count, 8), strict=True)
    return [numbers | categories for numbers, categories in pairs]


def text(random, count):
    rows = _long_tail(random, (count, 20), 30_000).tolist()
    return [{"text": " ".join(f"w{word}" for word in row)} for row in rows]


SHAPES = {
    shape.__name__: shape for shape in (narrow, unrounded, mixed, categorical, text, wide, sparse)
}


def features(shape, count, seed=0, **options):
    return SHAPES[shape](np.random.default_rng(seed), count, **options)


def labelled(events, seed=0):
    """A noisy function of each event's first values, so that there is something to learn."""
    noise = np.random.default_rng(seed).normal(0, 0.5, len(events)).tolist()

    def signal(value):
        return value - 3 if isinstance(value, float) else len(value) % 2 - 0.5

    return [
        event | {"y": int(sum(map(signal, [*event.values()][:3])) > jitter)}
        for event, jitter in zip(events, noise, strict=True)
    ]


def interactions(count, users, items, seed=0, rated=False):
    """A table of users who each favour one stretch of a long-tailed catalogue."""
    random = np.random.default_rng(seed)
    user = random.integers(users, size=count)
    own = (user % 100) * (items // 100) + _long_tail(random, count, items // 100)
    item = np.where(random.random(count) < 0.5, own, _long_tail(random, count, items))
    rating = {"rating": random.integers(1, 6, count).astype(float)} if rated else {}
    return pa.table({"user": user, "item": item} | rating)


def as_table(events):
    if isinstance(events, pa.Table):
        return events
    return pa.Table.from_struct_array(pa.array(events))


def body(events, content_type):
    if content_type == JSON:
        return json.dumps(events.to_pylist() if isinstance(events, pa.Table) else events).encode()
    table, sink = as_table(events), io.BytesIO()
    if content_type == CSV:
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
    return sink.getvalue()


def bodies(events, rows, content_type=JSON):
    """With `rows` of 1, single JSON objects."""
    if rows == 1:
        return [body(event, JSON) for event in events]
    return [body(events[at : at + rows], content_type) for at in range(0, len(events), rows)]


def every_item(items, users):
    """One event for each item, so that the whole catalogue is known."""
    return pa.table({"user": np.arange(items) % users, "item": np.arange(items)})
