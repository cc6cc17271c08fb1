from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from rillet.engine import commands
from rillet.engine.model import Model
from rillet.engine.variant import Variant
from rillet.events.texts import hash_text
from rillet.kinds.anomaly import changes, reports
from rillet.kinds.anomaly.monitor import accept_incident
from rillet.learners.registry import parse_spec
from tests.learners.anomaly.streams import DETECTORS, noise, rows
from tests.support import batch_of, copied_state

HOUR, DAY = 3600, 86_400
START = 19_723 * DAY
"""A Monday."""
LATER = START + 400 * DAY


class Watch:
    """A model whose events come five minutes apart, and are logged long after."""

    def __init__(self, algorithm="series", **keys):
        spec = {"kind": "anomaly", "algorithm": algorithm, "time_field": "timestamp"}
        keyed = {} if algorithm == "river" else {"key_field": "host"}
        self.model, self.time = Model(Variant(parse_spec(spec | keyed | keys))), START
        self.model.clock = LATER

    def learn(self, events):
        self.model.learn(batch_of(events, self.model.spec.event_schema("learn")))

    def events(self, step_s=300, **streams):
        events = []
        for row in np.column_stack([*streams.values()]).tolist():
            self.time += step_s
            pairs = zip(streams, row, strict=True)
            events += [{"host": h, "timestamp": self.time, "value": v} for h, v in pairs if v == v]
        return events

    def send(self, step_s=300, **streams):
        self.learn(self.events(step_s, **streams))

    def wait(self, seconds):
        """As maintenance does it."""
        until = self.model.clock + seconds
        while (due := self.model.due()) and due <= until:
            self.model.clock = due
            commands.expire.run(self.model)
        self.model.clock = until

    def incidents(self, *names, **wanted):
        listed = reports.incident_list(self.model, reports.Filter(**wanted), 100_000)["incidents"]
        return [tuple(each[name] for name in names) if names else each for each in listed]

    def paged(self):
        _, listed = self.model.side.incidents.changes.after()
        paged = listed[listed["paged_cause"] > 0]
        return [(int(one["id"]), bool(np.isnan(one["ended"]))) for one in paged]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def office_hours(local, weekend=(5, 6)):
    is_open = (local % DAY >= 9 * HOUR) & (local % DAY < 17 * HOUR)
    return 30 + 25 * (is_open & ~np.isin((local // DAY + 3) % 7, weekend))


@pytest.mark.parametrize("algorithm", [*DETECTORS, "river"])
def test_a_fault_is_one_incident_until_it_recovers(algorithm):
    extra = {"params": {"n_trees": 3, "height": 5}} if algorithm == "river" else {}
    watch = Watch(algorithm, **extra)
    watch.send(a=50 + noise(700))
    assert watch.incidents() == []
    began = watch.time + 300
    watch.send(a=80 + noise(200, seed=1))
    [incident] = watch.incidents()
    assert (incident["id"], incident["state"], incident["ended"]) == (1, "open", None)
    assert (incident["cause"], incident["field"]) == ("high", "value")
    assert began <= seconds(incident["started"]) <= seconds(incident["opened"]) <= began + HOUR
    assert incident["value"] == pytest.approx(80, abs=4)
    assert incident["expected"] == pytest.approx(50, abs=4)
    watch.send(a=50 + noise(100, seed=2))
    assert watch.incidents("id", "state") == [(1, "resolved")]


def test_causes_are_told_apart_and_severity_orders_them():
    watch, hosts = Watch(), ["low", "lower", "flat", "erratic", "silent", "well"]
    watch.send(**{host: 100 + noise(900, seed=seed) for seed, host in enumerate(hosts)})
    usual = 100 + noise(60, seed=9)
    faults = usual - 8, usual - 40, [100.3] * 60, 100 + 3 * noise(60), [np.nan] * 60, usual
    watch.send(**dict(zip(hosts, faults, strict=True)))
    causes = dict(watch.incidents("key", "cause"))
    assert causes == {host: host[:3] if "low" in host else host for host in hosts[:-1]}
    severity = dict(watch.incidents("key", "severity"))
    assert severity["lower"] > 2 * severity["low"]


@pytest.mark.parametrize("algorithm", DETECTORS)
def test_a_host_stuck_at_zero_stays_open(algorithm):
    watch = Watch(algorithm)
    watch.send(a=50 + noise(700))
    watch.send(a=np.zeros(2000))
    assert watch.incidents("state") == [("open",)]


@pytest.mark.parametrize("algorithm", DETECTORS)
def test_an_accepted_level_is_normal_and_the_next_fault_is_new(algorithm):
    watch = Watch(algorithm)
    watch.send(a=50 + noise(700))
    watch.send(a=80 + noise(20, seed=1))
    accept_incident.run(watch.model, 1)
    watch.send(a=80 + noise(600, seed=2))
    assert watch.incidents("id", "state") == [(1, "resolved")]
    watch.send(a=130 + noise(20, seed=3))
    assert watch.incidents("id", "state") == [(1, "resolved"), (2, "open")]


def test_an_accepted_leak_is_a_trend():
    watch, leak = Watch(), 50 + np.arange(1200) / 15 + noise(1200, seed=1)
    watch.send(a=50 + noise(1000))
    watch.send(a=leak[:400])
    accept_incident.run(watch.model, 1)
    watch.send(a=leak[400:])
    assert watch.incidents("state") == [("resolved",)]


@pytest.mark.parametrize("written", ["with offsets", "in UTC", "as local time"])
def test_summer_time_opens_nothing(written):
    zone = ZoneInfo("Europe/Berlin")
    times = datetime(2024, 3, 11, tzinfo=zone).timestamp() + np.arange(0, 25 * DAY, 300)
    moments = [datetime.fromtimestamp(time, zone) for time in times.tolist()]
    stream = office_hours(times + [m.utcoffset().total_seconds() for m in moments])
    spelled = {
        "with offsets": lambda moment: moment,
        "in UTC": lambda moment: moment.astimezone(UTC),
        "as local time": lambda moment: moment.replace(tzinfo=None),
    }[written]
    watch = Watch(**{} if written == "with offsets" else {"time_zone": zone.key})
    pairs = zip(moments, (stream + noise(len(times))).tolist(), strict=True)
    watch.learn([{"host": "a", "timestamp": spelled(m).isoformat(), "value": v} for m, v in pairs])
    assert watch.incidents(since=times[0] + 14 * DAY) == []


def test_a_weekend_on_other_days_is_learned():
    watch, times = Watch(), START + 300 + np.arange(0, 25 * DAY + 12 * HOUR, 300)
    stream = office_hours(times, weekend=(4, 5)) + noise(len(times))
    stream[-6:] += 7
    watch.send(a=stream)
    assert watch.incidents("cause", since=START + 19 * DAY) == [("high",)]


def test_a_nightly_job_of_one_minute_is_normal_and_a_missed_run_is_not():
    watch, times = Watch(), START + 60 + np.arange(0, 12 * DAY, 60)
    is_running = (times % DAY == 2 * HOUR + 420) & (times < START + 11 * DAY)
    watch.send(60, a=20 + 60 * is_running + noise(len(times)))
    missed = watch.incidents("cause", "started", since=START + 7 * DAY)
    assert missed == [("low", "2024-01-12T02:07:00Z")]


def test_a_counter_that_resets_is_no_fault_but_its_rate_can_be():
    watch, counts = Watch(counter=True), np.random.default_rng(0).poisson(600, (3, 500)).cumsum(1)
    watch.send(a=counts.ravel())
    assert watch.incidents() == []
    watch.send(a=counts[-1, -1] + 3000 * np.arange(1, 6))
    [(cause, value, expected)] = watch.incidents("cause", "value", "expected")
    assert (cause, value, expected) == ("high", 10, pytest.approx(2, abs=0.2))


def test_sparse_counts_page_on_a_burst_only():
    watch = Watch()
    watch.send(a=np.random.default_rng(0).poisson(0.05, 6000))
    assert watch.incidents(since=START + 2 * DAY) == []
    watch.send(a=[9, 12, 8])
    assert watch.incidents("cause", since=START + 2 * DAY) == [("high",)]


def test_direction_opens_nothing_the_other_way():
    watch = Watch(direction="down")
    watch.send(a=50 + noise(700), b=50 + noise(700, seed=1))
    watch.send(a=80 + noise(50), b=20 + noise(50))
    assert watch.incidents("key", "cause") == [("b", "low")]


def test_silence_goes_by_other_keys_or_by_waiting():
    watch = Watch()
    watch.send(a=noise(100), b=noise(100))
    last = watch.time
    watch.send(a=noise(12))
    [(key, started)] = watch.incidents("key", "started", state="open")
    assert (key, seconds(started)) == ("b", last + 300)
    watch.send(a=[0], b=[0])
    watch.wait(1200)
    assert watch.incidents("key", "state") == [("b", "resolved")]
    watch.wait(300)
    assert watch.incidents("key", "cause", state="open") == [("a", "silent"), ("b", "silent")]
    assert watch.model.due() is None


def test_a_gap_in_a_lone_series_shows_in_a_replay():
    watch = Watch()
    watch.send(a=[*noise(100), *[np.nan] * 30, 0])
    assert watch.incidents("cause", "state") == [("silent", "resolved")]


def test_accepted_silence_stays_accepted():
    watch = Watch()
    watch.send(a=noise(100), b=noise(100))
    watch.send(a=noise(12))
    accept_incident.run(watch.model, 1)
    watch.send(a=noise(100))
    assert watch.incidents("key", "state") == [("b", "resolved")]


@pytest.mark.parametrize("wrong", [1e11, LATER + DAY, 0])
def test_one_wrong_time_silences_nobody(wrong):
    watch = Watch()
    watch.send(a=noise(100), b=noise(100))
    watch.learn([{"host": "a", "timestamp": wrong, "value": 0}])
    watch.send(a=noise(20), b=noise(20))
    assert watch.incidents() == []
    watch.send(b=noise(20))
    assert watch.incidents("key", "cause") == [("a", "silent")]


def test_a_clock_that_is_hours_out_silences_nobody():
    watch = Watch()
    events = watch.events(a=noise(300), b=noise(300), c=noise(300))
    skews = {"a": 0, "b": 3 * HOUR, "c": -3 * HOUR}
    watch.learn(
        [event | {"timestamp": event["timestamp"] + skews[event["host"]]} for event in events]
    )
    assert watch.incidents() == []


def test_keys_that_come_at_random_or_rest_each_night_are_not_missed():
    watch, times = Watch(), START + 300 + np.arange(0, 6 * DAY, 300)
    is_shopping = (np.random.default_rng(0).random(len(times)) < 0.1) & (times < START + 3 * DAY)
    is_day = times % DAY > 8 * HOUR
    steady = np.ones(len(times))
    watch.send(a=steady, shopper=np.where(is_shopping, 1, np.nan), day=np.where(is_day, 1, np.nan))
    assert watch.incidents("key") == [("day",)] * 2


def test_time_that_the_service_was_down_is_not_silence():
    watch = Watch()
    watch.send(a=noise(100), b=noise(100))
    watch.model.clock += 5 * HOUR
    commands.expire.run(watch.model)
    assert watch.incidents() == []
    watch.wait(HOUR)
    assert watch.incidents("key") == [("a",), ("b",)]


def test_history_pages_only_for_what_is_still_open_at_its_end():
    watch, usual = Watch(), 50 + noise(1500)
    watch.model.clock = START + 1500 * 300
    watch.send(
        a=usual + 30 * (np.arange(1500) // 50 == 20), b=usual + 30 * (np.arange(1500) > 1200)
    )
    assert watch.incidents("key", "state") == [("a", "resolved"), ("b", "open")]
    assert watch.paged() == [(2, True)]
    watch.send(a=usual[:30], b=usual[:30])
    assert watch.paged() == [(2, True), (2, False)]


def test_a_stream_that_keeps_pace_is_live_however_late():
    watch = Watch()
    watch.send(a=50 + noise(500))
    for value in [*50 + noise(12), 90, 90]:
        watch.wait(300)
        watch.send(a=[value])
    assert watch.paged() == [(1, True)]


def test_request_size_and_reloading_do_not_matter():
    whole, cut = Watch(max_keys=4), Watch(max_keys=4)
    streams = {host: 50 + noise(600, seed=seed) for seed, host in enumerate("abcdef")}
    streams["a"][300:330] += 20
    streams["b"][400:] = streams["e"][:450] = streams["f"][:500] = np.nan
    streams["c"][420:] += 30
    streams["c"][480:] = np.nan
    events = whole.events(**streams)
    whole.learn(events)
    for start in range(0, len(events), 97):
        cut.learn(events[start : start + 97])
        cut.model = Model.open(copied_state(cut.model))
        cut.model.clock += 0.01
    assert cut.incidents() == whole.incidents()
    assert [key for (key,) in whole.incidents("key")] == [*"abcc"]
    assert whole.incidents(state="open") == [], "an evicted key's incidents end"


def test_a_whole_fleet_can_fail_and_only_resolved_incidents_age_out(monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 300)
    watch, hosts = Watch(), [f"h{number}" for number in range(500)]
    watch.send(**dict.fromkeys(["a", *hosts], np.ones(30)))
    watch.send(a=np.ones(10))
    assert watch.incidents("key", state="open") == [(host,) for host in hosts]
    watch.send(**dict.fromkeys(hosts[1:], np.ones(1)))
    assert watch.incidents("key") == [(host,) for host in hosts[:1] + hosts[-300:]]


def test_a_forgotten_key_leaves_no_incident_and_no_name():
    watch = Watch()
    watch.send(private=50 + noise(300), b=50 + noise(300))
    watch.send(private=[90] * 5, b=[90] * 5)
    commands.erase.run(watch.model, "forget_key", [hash_text("private")])
    assert watch.incidents("key") == [("b",)]
    assert watch.model.side.counters(watch.model)["incidents"]["open"] == 1
    arrays = [value for value in watch.model.state().values() if isinstance(value, np.ndarray)]
    assert not any(b"private" in array.tobytes() for array in arrays)


def test_memory_goes_by_keys_and_not_by_the_size_of_a_request():
    whole, cut = Watch(), Watch()
    events = whole.events(**{f"host-{number}": np.ones(60) for number in range(256)})
    whole.learn(events)
    for start in range(0, len(events), 100):
        cut.learn(events[start : start + 100])
    assert whole.model.array_bytes() == pytest.approx(cut.model.array_bytes(), rel=0.01)
    assert whole.model.array_bytes() - Watch().model.array_bytes() < 256 * 6 * 1024


def test_accepting_keeps_the_seasons_even_after_a_chance_repeat():
    watch, times = Watch(), START + 300 + np.arange(0, 3 * DAY, 300)
    stream = 50 + 20 * np.sin(2 * np.pi * times / DAY) + noise(len(times))
    stream[-20:] += 30
    stream[-1] = stream[-2]
    watch.send(a=stream)
    accept_incident.run(watch.model, watch.incidents(state="open")[0]["id"])
    [peak] = reports.forecast(watch.model, "a", 1, 6 * HOUR)["forecast"]
    assert peak["value"] == pytest.approx(100, abs=4)


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_events_that_are_marked_as_anomalies_open_one_too(algorithm):
    watch = Watch(algorithm, target="fault")
    watch.send(a=50 + noise(300))
    watch.learn([event | {"fault": True} for event in watch.events(a=[80] * 5)])
    assert watch.incidents("cause", "state") == [("high", "open")]


def test_a_lasting_fault_is_not_its_own_expected_value():
    watch, usual = Watch("auto", time_field=None, key_field=None), 50 + noise(620, 3)
    usual[600:, 1] += 30
    watch.learn(rows(usual))
    [incident] = watch.incidents("field", "cause", "expected")
    assert incident == ("b", "high", pytest.approx(50, abs=3))
