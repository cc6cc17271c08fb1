"""False pages on healthy hosts and the share of faults that page, beside a median of three weeks.

The fleets are generated. The real series are NAB's from AWS, as one keyed model.
"""

import json
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from loadtest.quality.common import Result, data_sets, post_rows, read_rows, scratch_model
from loadtest.quality.fleet import DAY, Style, fleet, median_pages, tally

SPEC = {"kind": "anomaly", "algorithm": "series", "key_field": "host"}
HEALTHY, FAULTY, ROUNDS_AT_ONCE = 200, 25, 500
FLEETS = {
    "office hours": Style(),
    "steps, heavy tails, from a Thursday": Style(shape="steps", noise="heavy", first_day=3),
    "bell, 1 minute, varied": Style(60, "bell", 0.3, is_varied=True),
    "15 minutes, weekend on Friday": Style(900, "ramps", 0.85, "proportional", weekend=(4, 5)),
}
PEER = "median of 3 weeks"
UNCOUNTED_S = 2 * DAY


def all_incidents(api, model, after=0):
    listed = []
    while page := api.get(f"{model}/incidents?after={after}&limit=1000").json()["incidents"]:
        listed, after = listed + page, page[-1]["id"]
    return listed


def _seconds(text):
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _post_fleet(api, model, hosts):
    values = np.array([host.values for host in hosts.hosts]).T
    names = pa.array([str(number) for number in range(len(hosts.hosts))])
    local = (hosts.times + hosts.offsets).astype("datetime64[s]").astype(str)
    stamps = pa.array(
        [f"{t}+{o / 3600:02.0f}:00" for t, o in zip(local, hosts.offsets, strict=True)]
    )
    for start in range(0, len(values), ROUNDS_AT_ONCE):
        block = values[start : start + ROUNDS_AT_ONCE]
        rounds, keys = np.nonzero(~np.isnan(block))
        columns = {"host": names.take(keys), "timestamp": stamps.take(start + rounds)}
        table, sink = pa.table(columns | {"value": block[rounds, keys]}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        headers = {"Content-Type": "application/vnd.apache.arrow.stream"}
        body = sink.getvalue().to_pybytes()
        api.post(f"{model}/events", content=body, headers=headers).raise_for_status()


def _generated(api, spec, seed):
    for name, style in FLEETS.items():
        hosts, pages = fleet(style, HEALTHY, FAULTY, seed), defaultdict(list)
        with scratch_model(api, SPEC | spec) as model:
            _post_fleet(api, model, hosts)
            for incident in all_incidents(api, model):
                pages[int(incident["key"])].append(_seconds(incident["opened"]))
        false, caught, repeats = tally(hosts, [pages[at] for at in range(len(hosts.hosts))])
        peer_false, peer_caught, _ = tally(hosts, [median_pages(hosts, h) for h in hosts.hosts])
        note = f"{repeats:.2f} incidents for each fault caught"
        yield Result(name, "false pages a day", false, PEER, peer_false, note)
        for fault, share in caught.items():
            yield Result(name, f"caught: {fault}", share, PEER, peer_caught[fault])


def real_series(folder):
    """By name: times, values and labelled windows."""
    folder, found = folder / "timeseries", {}
    windows = json.loads((folder / "combined_windows.json").read_text())
    for name, path in data_sets(folder):
        if name.startswith("realAWS"):
            rows = read_rows(path)
            times = np.array([_seconds(row["timestamp"]) for row in rows])
            edges = [[*map(_seconds, w)] for w in windows[name.replace("__", "/", 1) + ".csv"]]
            found[name] = times, np.array([float(row["value"]) for row in rows]), edges
    return found


def real_tally(series, pages):
    """Windows that paged, all windows, and other pages a day for 200 series. A series' end is not
    a fault, and neither are its first two days counted."""
    caught, others, days = [], 0, 0.0
    for name, (times, _, windows) in series.items():
        own = np.array([t for t in pages[name] if times[0] + UNCOUNTED_S <= t <= times[-1]])
        inside = [(own >= first) & (own <= last) for first, last in windows]
        caught += [
            x.any() for x, w in zip(inside, windows, strict=True) if w[1] > times[0] + UNCOUNTED_S
        ]
        others += len(own) - sum(map(np.count_nonzero, inside))
        days += (times[-1] - times[0] - UNCOUNTED_S) / DAY
    return sum(caught), len(caught), 200 * others / days


def _real(api, folder, spec):
    series, pages = real_series(folder), defaultdict(list)
    rows = [
        {"host": name, "timestamp": time, "value": value}
        for name, (times, values, _) in series.items()
        for time, value in zip(times.tolist(), values.tolist(), strict=True)
    ]
    with scratch_model(api, SPEC | spec) as model:
        post_rows(api, f"{model}/events", sorted(rows, key=lambda row: row["timestamp"]))
        for incident in all_incidents(api, model):
            pages[incident["key"]].append(_seconds(incident["opened"]))
    caught, windows, others = real_tally(series, pages)
    data = f"{len(series)} AWS series"
    yield Result(data, "labelled windows that page", caught, note=f"of {windows}")
    yield Result(data, "other pages a day for 200 series", others)


def score(api, folder, spec, seed=2025):
    yield from _generated(api, spec, seed)
    yield from _real(api, folder, spec)
