"""Late labels over days of the log's clock."""

import numpy as np
import pytest

from tests.kinds.timeline import Timeline

HOUR = 3600
PAGES = [{"page": "a"}, {"page": "b"}]
DELAYS = {
    "exponential": lambda random, size: random.exponential(5, size),
    "constant": lambda random, size: np.full(size, 8.0),
    "at once": lambda random, size: np.zeros(size),
}


def run(timeline, rates, delay, hours, label=True, sends_defaults=False):
    """Yields after each hour of 1,000 events."""
    random, coming = np.random.default_rng(0), {}
    for hour in range(hours):
        pages = random.integers(2, size=1000)
        ids = range(1000 * hour, 1000 * hour + 1000)
        timeline.write(
            "remember", [PAGES[p] | {"event_id": i} for i, p in zip(ids, pages, strict=True)]
        )
        hits = random.random(1000) < np.array(rates)[pages]
        for event_id, hit, late in zip(ids, hits, DELAYS[delay](random, 1000), strict=True):
            if hit or sends_defaults:
                given = {"event_id": event_id, "y": label if hit else False}
                coming.setdefault(hour + int(late), []).append(given)
        timeline.wait(HOUR / 2)
        if hour in coming:
            timeline.write("label", coming.pop(hour))
        timeline.wait(HOUR / 2)
        yield hour


def chances(timeline):
    return [answer["probabilities"]["true"] for answer in timeline.predict(PAGES)]


@pytest.mark.parametrize("rates", [(0.01, 0.04), (0.1, 0.5)])
@pytest.mark.parametrize("delay", DELAYS)
def test_probabilities_hold_long_before_any_wait_ends(delay, rates):
    timeline = Timeline("classifier", default_label=False, label_wait_s=720 * HOUR)
    for hour in run(timeline, rates, delay, 60):
        if hour == 30:
            timeline.restart()
    assert chances(timeline) == pytest.approx(rates, rel=0.3)
    assert sum(chances(timeline)) == pytest.approx(sum(rates), rel=0.12)
    timeline.wait(720 * HOUR)
    assert timeline.model.events == timeline.model.live.scorecard.scorer.tally.events == 60_000


@pytest.mark.parametrize("sends_defaults", [False, True])
def test_a_trained_model_stays_calibrated_while_the_first_labels_trickle_in(sends_defaults):
    timeline = Timeline("classifier", default_label=False, label_wait_s=720 * HOUR)
    earlier = np.random.default_rng(1).random(2000) < 0.1
    timeline.write("learn", [PAGES[n % 2] | {"y": int(y)} for n, y in enumerate(earlier)])
    hours = run(timeline, (0.1, 0.1), "exponential", 15, sends_defaults=sends_defaults)
    rates = [np.mean(chances(timeline)) for _ in hours]
    assert 0.06 < min(rates) < max(rates) < 0.16
    assert np.mean(rates) == pytest.approx(0.1, rel=0.15)


def test_late_revenue_adds_up():
    timeline = Timeline("regressor", default_label=0, label_wait_s=720 * HOUR)
    for _ in run(timeline, (0.05, 0.3), "exponential", 60, label=20):
        pass
    assert [a["value"] for a in timeline.predict(PAGES)] == pytest.approx([1, 6], rel=0.2)


def test_past_the_cap_an_even_sample_is_kept():
    timeline = Timeline("classifier", default_label=False, max_pending=1000)
    shares, waiting = [], timeline.model.side
    for minute in range(180):
        answers = timeline.write("remember", [{"event_id": f"{minute}-{n}"} for n in range(300)])
        shares.append(np.mean([answer["remembered"] for answer in answers]))
        assert waiting.ids.table.size <= 1000
        timeline.wait(60)
    by_ten_minutes = np.reshape(shares[60:], (-1, 10)).mean(axis=1)
    assert by_ten_minutes == pytest.approx(np.full(12, 0.05), rel=0.3)
    # Once the traffic is known, what a reply calls remembered stays so.
    assert (
        waiting.counts["defaulted"] + waiting.ids.table.size > 0.98 * 300 * sum(shares[60:]) + 800
    )
    timeline.wait(HOUR)
    assert timeline.write("remember", [{"event_id": "later"}])[0]["remembered"]


def test_the_sample_does_not_depend_on_how_events_were_cut():
    kept = []
    for size in 1, 7, 600:
        timeline = Timeline("regressor", algorithm="linear", max_pending=50)
        events = [{"event_id": n, "x": n, "words": "a b c d e f g h"[: n % 16]} for n in range(600)]
        for start in range(0, 600, size):
            timeline.write("remember", events[start : start + size])
        timeline.restart()
        timeline.write("label", [{"event_id": n, "y": n} for n in range(600)])
        kept.append((timeline.model.events, timeline.predict([{"x": 5, "words": "a b"}])))
    assert kept[0] == kept[1] == kept[2]
