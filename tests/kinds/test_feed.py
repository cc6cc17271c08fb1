import pytest

from rillet.events.texts import Texts, hash_text
from rillet.kinds.anomaly.feed import MAX_ENTRIES, Feed
from tests.learners.anomaly.streams import detector, noise, values
from tests.support import batch_of, copied_state, estimator

SPIKE = 1e6


class Watched:
    def __init__(self, model):
        self.model, self.feed = model, Feed()

    def send(self, events, stamp=0):
        batch = batch_of(events, self.model.spec.event_schema("learn"))
        self.feed.record(self.model, batch, self.model.learn(batch), stamp)

    def listed(self, name):
        return [entry[name] for entry in self.feed.after(0, 100_000)]


def trained(hosts=("a",), **keys):
    watched = Watched(detector(**{"key_field": "host", "threshold": 50} | keys))
    for host in hosts:
        watched.send(values(noise(50), host=host))
    return watched


def test_lists_flagged_events():
    watched = trained()
    assert watched.feed.after(None, 10) == []
    watched.send(
        [*values([0], host="a"), *values([SPIKE], host="a", event_id="e1")], stamp=86_400.5
    )
    [entry] = watched.feed.after(None, 10)
    assert entry.pop("score") > 50
    assert entry == {
        "id": 1,
        "time": "1970-01-02T00:00:00.500000Z",
        "event_id": "e1",
        "key": "a",
        "reasons": [
            {"field": "value", "share": 1.0, "value": SPIKE, "expected": pytest.approx(0, abs=2)}
        ],
    }


def test_pages_from_an_id_or_gives_the_latest():
    watched = trained()
    watched.send(values([SPIKE] * 5, host="a"))
    for after, expected in (None, [4, 5]), (0, [1, 2]), (4, [5]), (5, []), (10**30, []):
        assert [entry["id"] for entry in watched.feed.after(after, 2)] == expected


def test_keeps_only_the_latest_entries():
    watched = Watched(detector("gaussian", threshold=0))
    watched.send(values(noise(MAX_ENTRIES + 520)))
    watched.send(values(noise(100, seed=1)))
    assert watched.listed("id") == list(range(601, MAX_ENTRIES + 601))


def test_min_consecutive_counts_for_each_key_across_requests():
    watched = trained("ab", min_consecutive=3)
    for number, (a, b) in enumerate([(SPIKE, SPIKE), (SPIKE, SPIKE), (0, SPIKE), (SPIKE, 0)]):
        watched.send(values([a], host="a", event_id=f"a{number}"))
        watched.send(values([b], host="b", event_id=f"b{number}"))
    assert watched.listed("event_id") == ["b2"]


def test_cooldown_goes_by_the_stamp_or_by_event_time():
    by_stamp, by_time = trained(cooldown_s=60), trained(cooldown_s=60, time_field="at")
    for second in 0, 30, 59, 60, 100:
        by_stamp.send(values([SPIKE], host="a"), stamp=second)
        by_time.send(values([SPIKE], host="a", at=second), stamp=999)
    expected = ["1970-01-01T00:00:00Z", "1970-01-01T00:01:00Z"]
    assert by_stamp.listed("time") == by_time.listed("time") == expected


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_pages_once_for_each_of_5000_hosts_that_fail_together(algorithm):
    watched = Watched(detector(algorithm, key_field="host", min_consecutive=3, cooldown_s=600))
    for minute, levels in enumerate(noise(30, 5000).tolist()):
        fault = 30 * (minute >= 26)
        events = [{"host": host, "value": level + fault} for host, level in enumerate(levels)]
        watched.send(events, stamp=60 * minute)
    assert sorted(map(int, watched.listed("key"))) == list(range(5000))


def test_takes_one_verdict_on_a_flagged_event_even_if_the_feed_held_it_back():
    watched = trained(min_consecutive=5)
    watched.send([*values([SPIKE], host="a", event_id="x"), *values([0], host="a", event_id="y")])
    taken = watched.feed.take_unjudged(Texts.of(["y", "x", "x", "z"]).hashes())
    assert taken.tolist() == [False, True, False, False]
    assert not watched.feed.take_unjudged(Texts.of(["x"]).hashes()).any()


def test_filters_by_key_and_time():
    watched = trained("ab")
    for stamp, host in enumerate("abab"):
        watched.send(values([SPIKE, 0], host=host), stamp)
    for key, since, expected in (
        ("a", None, [1, 3]),
        ("no", None, []),
        ("b", 2, [4]),
        (None, 1, [2, 3]),
    ):
        assert [entry["id"] for entry in watched.feed.after(None, 2, key, since)] == expected


def test_a_forgotten_key_leaves_the_feed():
    watched = trained(["private", "b"])
    watched.send(values([SPIKE], host="b") + values([SPIKE], host="private"))
    watched.feed.forget([hash_text("private")])
    assert [entry["key"] for entry in watched.feed.after(None, 1)] == ["b"]
    assert b"private" not in watched.feed.entries.data.tobytes()


def test_resumes_after_saving():
    watched = trained(min_consecutive=2)
    watched.send(values([SPIKE, SPIKE, 0, SPIKE], host="a"))
    state, watched.feed = copied_state(watched.feed), Feed()
    watched.feed.load(state)
    watched.send(values([SPIKE], host="a"))
    assert watched.listed("id") == [1, 2]


def test_follows_the_last_step_of_a_pipeline():
    steps = [{"kind": "pca", "k": 1}, {"kind": "anomaly", "threshold": 50}]
    watched = Watched(estimator("pipeline", steps=steps))
    watched.send([{"a": x, "b": 2 * x} for x in noise(300).tolist()])
    watched.send([{"a": SPIKE, "b": SPIKE, "event_id": "e"}])
    assert watched.listed("event_id")[-1] == "e"
