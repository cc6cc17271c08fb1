"""Rates beside the peers', one worker each, with Rillet's default durability."""

from contextlib import ExitStack
from functools import partial
from statistics import median_low
from tempfile import TemporaryDirectory

from loadtest.service import RedisServer, scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import feed, in_turns, model
from loadtest.speed.peer_app import CATALOGUE
from loadtest.speed.peers import peer_event, peer_service, vowpal_wabbit
from loadtest.speed.wrk import drive

COLUMNS = "work", "events", "Rillet, a second", "peer", "peer's", "ratio", "to the peer's best"
BULK_CONNECTIONS, MANY_CONNECTIONS = 4, 64
P99 = "learn, p99 at half of River's top rate"


def _driver(plan, url, path, events, rows, content_type=shapes.JSON):
    requests = [(path, body) for body in shapes.bodies(events, rows, content_type)]
    return partial(drive, url, requests, content_type, seconds=plan.seconds)


def _rate(driver, rows, connections=BULK_CONNECTIONS):
    return lambda: rows * driver(connections).per_s


def _classifier_events(shape, count):
    return shapes.labelled(shapes.features(shape, count))


def _beside_river(plan, service, stack, spec, peer, events, rows, route="learn"):
    """A driver for each side."""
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
    ours = _driver(plan, service.url, our_path, events, rows)
    return ours, _driver(plan, url, their_path, theirs, rows)


def _arrays(plan, service, stack, spec, peer, events):
    ours, theirs = _beside_river(plan, service, stack, spec, peer, events, 1000)
    return _rate(ours, 1000), "River service", _rate(theirs, 1000)


def _classifier_arrays(shape, plan, service, stack):
    events = _classifier_events(shape, 50_000)
    return _arrays(plan, service, stack, {"kind": "classifier"}, shape, events)


def _single_drivers(shape, route, plan, service, stack):
    events = _classifier_events(shape, 10_000)
    return _beside_river(plan, service, stack, {"kind": "classifier"}, shape, events, 1, route)


def _singles(shape, route, connections, plan, service, stack):
    ours, theirs = _single_drivers(shape, route, plan, service, stack)
    return _rate(ours, 1, connections), "River service", _rate(theirs, 1, connections)


def _against_floor(shape, plan, service, stack):
    events = _classifier_events(shape, 10_000)
    path = stack.enter_context(model(service, kind="classifier"))
    folder = stack.enter_context(TemporaryDirectory(prefix="rillet-bench-"))
    # On a unix socket, as Rillet's own Redis is.
    stack.enter_context(RedisServer(folder, unixsocket=f"{folder}/redis.sock"))
    url = stack.enter_context(peer_service(f"unix://{folder}/redis.sock"))
    ours = _driver(plan, service.url, f"{path}/events?predict=true", events, 1)
    return _rate(ours, 1, 1), "the floor", _rate(_driver(plan, url, "/", events, 1), 1, 1)


def _p99(shape, plan, service, stack):
    """Many callers that each pause far longer than a reply takes, so the pauses set the rate."""
    ours, theirs = _single_drivers(shape, "learn", plan, service, stack)
    ours(MANY_CONNECTIONS)
    top = max(theirs(connections).per_s for connections in (4, MANY_CONNECTIONS))
    pause_ms = 1000 * MANY_CONNECTIONS / (top / 2)

    def paced(driver):
        return lambda: driver(MANY_CONNECTIONS, pause_ms=pause_ms).p99_ms

    return paced(ours), f"River service, at {top / 2:,.0f} a second", paced(theirs)


def _unsupervised(kind, plan, service, stack):
    events = shapes.features("narrow", 50_000)
    return _arrays(plan, service, stack, {"kind": kind}, kind, events)


def _ratings(plan, service, stack):
    events = shapes.interactions(200_000, 10_000, 5000, rated=True).to_pylist()
    return _arrays(plan, service, stack, {"kind": "recommender"}, "ratings", events)


def _tables(shape, content_type, plan, service, stack):
    events = _classifier_events(shape, 50_000)
    path = stack.enter_context(model(service, kind="classifier", algorithm="linear"))
    ours = _rate(_driver(plan, service.url, f"{path}/events", events, 10_000, content_type), 10_000)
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
        for route in "predict", "learn":
            for connections in 1, 4, MANY_CONNECTIONS:
                work = f"{route}, one event a request, {connections} at a time"
                yield work, shape, partial(_singles, shape, route, connections)
        yield "learn, one event a request, 1 at a time", shape, partial(_against_floor, shape)
        yield P99, shape, partial(_p99, shape)
        yield "learn, JSON arrays of 1,000", shape, partial(_classifier_arrays, shape)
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
                if work == P99:
                    gaps = f"{ours - theirs:+.2f} ms", f"{ours - min(their_runs):+.2f} ms"
                    yield work, shape, f"{ours:.2f} ms", peer, f"{theirs:.2f} ms", *gaps
                else:
                    ratios = f"{ours / theirs:.2f}x", f"{ours / max(their_runs):.2f}x"
                    yield work, shape, round(ours), peer, round(theirs), *ratios
