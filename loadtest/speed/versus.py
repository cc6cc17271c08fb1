"""Rates beside the peers', one worker each, with Rillet's default durability."""

from contextlib import ExitStack
from functools import partial
from statistics import median_low

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import feed, in_turns, model
from loadtest.speed.peer_app import CATALOGUE
from loadtest.speed.peers import peer_event, peer_service, vowpal_wabbit
from loadtest.speed.wrk import drive

COLUMNS = "work", "events", "Rillet, a second", "peer", "peer's", "ratio", "to the peer's best"
BULK_CONNECTIONS = 4


def _rate(plan, url, path, events, rows, content_type=shapes.JSON):
    requests = [(path, body) for body in shapes.bodies(events, rows, content_type)]
    connections = 64 if rows == 1 else BULK_CONNECTIONS
    return lambda: rows * drive(url, requests, content_type, connections, plan.seconds).per_s


def _classifier_events(shape, count):
    return shapes.labelled(shapes.features(shape, count))


def _against_river(plan, service, stack, spec, peer, events, rows, route="learn"):
    path = stack.enter_context(model(service, **spec))
    url = stack.enter_context(peer_service(peer))
    theirs = [*map(peer_event, events)]
    if route == "predict":
        feed(service, path, shapes.as_table(events))
        drive(
            url,
            [(f"/{peer}/learn-many", shapes.body(theirs, shapes.JSON))],
            connections=1,
            seconds=1,
        )
    our_path = f"{path}/predict" if route == "predict" else f"{path}/events"
    if route == "learn" and rows == 1:
        # The peer answers with its prediction, so Rillet does too.
        our_path += "?predict=true"
    their_path = f"/{peer}/{route}{'-many' if rows > 1 else ''}"
    ours = _rate(plan, service.url, our_path, events, rows)
    return ours, "River service", _rate(plan, url, their_path, theirs, rows)


def _classify(shape, rows, route, plan, service, stack):
    events = _classifier_events(shape, 10_000 if rows == 1 else 50_000)
    return _against_river(plan, service, stack, {"kind": "classifier"}, shape, events, rows, route)


def _unsupervised(kind, plan, service, stack):
    events = shapes.features("narrow", 50_000)
    return _against_river(plan, service, stack, {"kind": kind}, kind, events, 1000)


def _ratings(plan, service, stack):
    events = shapes.interactions(200_000, 10_000, 5000, rated=True).to_pylist()
    return _against_river(plan, service, stack, {"kind": "recommender"}, "ratings", events, 1000)


def _tables(shape, content_type, plan, service, stack):
    events = _classifier_events(shape, 50_000)
    path = stack.enter_context(model(service, kind="classifier", algorithm="linear"))
    ours = _rate(plan, service.url, f"{path}/events", events, 10_000, content_type)
    return ours, "Vowpal Wabbit", stack.enter_context(vowpal_wabbit(events))


def _top_ten(plan, service, stack):
    path = stack.enter_context(model(service, kind="recommender"))
    feed(service, path, shapes.every_item(CATALOGUE["items"], CATALOGUE["users"]))
    feed(service, path, shapes.interactions(**CATALOGUE))
    url = stack.enter_context(peer_service("implicit"))

    def rate(url, prefix):
        requests = [(f"{prefix}/recommendations?user={user}", None) for user in range(20_000)]
        return lambda: drive(url, requests, seconds=plan.seconds).per_s

    return rate(service.url, path), "implicit ALS service", rate(url, "")


def _contests():
    for shape in "narrow", "mixed", "text":
        yield "learn, one event a request", shape, partial(_classify, shape, 1, "learn")
        yield "predict, one event a request", shape, partial(_classify, shape, 1, "predict")
        yield "learn, JSON arrays of 1,000", shape, partial(_classify, shape, 1000, "learn")
        yield "learn, CSV of 10,000, linear", shape, partial(_tables, shape, shapes.CSV)
        yield "learn, Arrow of 10,000, linear", shape, partial(_tables, shape, shapes.ARROW)
    yield "learn, Arrow of 10,000, linear", "unrounded", partial(_tables, "unrounded", shapes.ARROW)
    for kind in "clusterer", "anomaly":
        yield f"{kind}, JSON arrays of 1,000", "narrow", partial(_unsupervised, kind)
    yield "recommender, JSON arrays of 1,000", "ratings", _ratings
    yield "top 10 of 100,000 items", "clicks", _top_ten


def run(plan):
    with scratch_service() as service:
        for work, shape, contest in _contests():
            if plan.only in f"{work} {shape}":
                with ExitStack() as stack:
                    our_side, peer, their_side = contest(plan, service, stack)
                    our_runs, their_runs = in_turns(plan, our_side, their_side)
                ours, theirs = median_low(our_runs), median_low(their_runs)
                ratios = f"{ours / theirs:.1f}x", f"{ours / max(their_runs):.1f}x"
                yield work, shape, round(ours), peer, round(theirs), *ratios
