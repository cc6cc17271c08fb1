"""What every registered learner promises."""

import json

import numpy as np
import pytest

from rillet.engine.variant import Variant
from rillet.learners.estimator import Estimator
from rillet.learners.registry import all_algorithms, learner_type, parse_spec
from rillet.state.stateful import Stateful
from tests.support import copied_state, learn, predict

COUNT = 600


@pytest.fixture(params=all_algorithms(), ids="-".join)
def cases(request):
    """For each of the learner's examples, a spec and events for it."""
    kind, algorithm = request.param
    learner = learner_type(kind, algorithm)
    specs = [parse_spec({"kind": kind, "algorithm": algorithm, **e}) for e in learner.examples]
    return [(spec, learner.sample_events(COUNT, 1)) for spec in specs]


def questions(spec, events):
    """Graphs learn edges but are asked about nodes."""
    return [{"node": event["source"]} for event in events] if spec.kind == "graph" else events


def with_features(spec, events, features):
    roles = {name for role in spec.roles("learn") for name in role.fields}
    return [
        {name: value for name, value in event.items() if name in roles} | extra
        for event, extra in zip(events, features, strict=False)
    ]


def assert_finite(*answers):
    assert json.dumps(answers, allow_nan=False)


def test_answers_before_any_event(cases):
    for spec, events in cases:
        model = Estimator(spec)
        answers = predict(model, questions(spec, events[:3]), detail=True)
        assert len(answers) == 3
        assert_finite(answers, model.summary())


def test_reading_changes_nothing(cases):
    for spec, events in cases:
        asked, untouched = Estimator(spec), Estimator(spec)
        strange = with_features(spec, events, [{"width": 1e200, "unheard": 3, "city": "x y"}])
        for part in events[:5], events[5:300], events[300:]:
            before = copied_state(asked)
            predict(asked, questions(spec, events[-20:] + strange), detail=True)
            asked.summary()
            if not asked.learner.is_pickled:
                np.testing.assert_equal(copied_state(asked), before)
            assert learn(asked, part) == learn(untouched, part)


def test_learning_reports_what_predict_would_have_said(cases):
    for spec, events in cases:
        if spec.kind == "graph":
            continue
        model = Estimator(spec)
        for start in range(0, COUNT, 67):
            expected = predict(model, [events[start]])
            assert learn(model, events[start : start + 67])[:1] == expected


def test_request_size_does_not_matter(cases):
    for spec, events in cases:
        whole, cut = Estimator(spec), Estimator(spec)
        expected = learn(whole, events)
        cuts = [*range(12), *sorted(np.random.default_rng(0).choice(COUNT - 13, 20, False) + 13)]
        answers = []
        for start, stop in zip(cuts, [*cuts[1:], COUNT], strict=True):
            answers += learn(cut, [dict(reversed(event.items())) for event in events[start:stop]])
        assert answers == expected
        assert cut.summary() == whole.summary()
        asked = questions(spec, events[:20])
        assert [predict(cut, [event])[0] for event in asked] == predict(whole, asked)


@pytest.mark.parametrize("saved_after", [0, 3, COUNT // 2])
def test_save_and_load_resumes_exactly(cases, saved_after):
    for spec, events in cases:
        original, loaded = Estimator(spec), Estimator(parse_spec(spec.as_json()))
        learn(original, events[:saved_after])
        loaded.load(copied_state(original))
        asked = questions(spec, events[:20])
        assert predict(loaded, asked) == predict(original, asked)
        assert learn(loaded, events[saved_after:]) == learn(original, events[saved_after:])
        assert loaded.summary() == original.summary()


def test_fields_come_and_go(cases):
    for spec, events in cases:
        model = Estimator(spec)
        features = [{"a": 1, "b": 2}, {"a": 1}, {"c": 3}, {}, {"a": "now text"}] * 20
        changing = with_features(spec, events, features)
        answers = learn(model, changing) + predict(model, questions(spec, changing))
        assert len(answers) == 200
        assert_finite(answers, model.summary())


def test_extreme_values_leave_answers_finite(cases):
    for spec, events in cases:
        model = Estimator(spec)
        values = [1e200, 1e-300, 1.7e308, 0, 5e-324]
        extreme = [event | {"width": v} for event, v in zip(events, values, strict=False)]
        for part in extreme, events[:300], extreme, events[300:]:
            assert_finite(learn(model, part), predict(model, questions(spec, extreme), True))
        assert_finite(model.summary())


CAPS = "max_users", "max_items", "max_keys", "max_nodes", "max_edges", "max_categories"


def with_new_ids(spec, events, turn):
    ids = {name for role in spec.roles("learn") if role.type == "id" for name in role.fields}
    return [
        event
        | {
            name: f"{event[name]}/{turn}-{row % 64}"
            for name in ids & event.keys()
            if name != "type"
        }
        | {"visit": f"v{turn}-{row}"}
        for row, event in enumerate(events)
    ]


def capped(spec):
    given = spec.as_json()
    steps = {"steps": [capped(step).as_json() for step in spec.chain()]} if "steps" in given else {}
    return parse_spec(given | {cap: 1024 for cap in CAPS if cap in given} | steps)


def test_memory_levels_off_under_ever_new_ids(cases):
    for spec, events in cases:
        model = Estimator(capped(spec))
        if model.learner.is_pickled:
            continue
        # The trees of `auto` grow with the events until they reach their cap.
        young = 30 if spec.algorithm != "auto" or spec.kind != "regressor" else 75
        for turn in range(young):
            learn(model, with_new_ids(spec, events[:200], turn))
        settled = model.array_bytes()
        for turn in range(young, young + 60):
            learn(model, with_new_ids(spec, events[:200], turn))
        assert model.array_bytes() <= 1.5 * settled


def undeclared(stateful):
    """Public attributes that are not stored, which a reload would silently reset."""
    declared = [*stateful.declared()]
    names = {key.path[0] for key, _ in declared}
    owner = type(stateful).__name__
    found = {f"{owner}.{name}" for name in vars(stateful).keys() - names if name[0] != "_"}
    parts = (part for _, v in declared for part in (v if isinstance(v, tuple) else [v]))
    return found.union(*(undeclared(part) for part in parts if isinstance(part, Stateful)))


def test_every_public_attribute_is_stored(cases):
    for spec, events in cases:
        variant = Variant(spec)
        learn(variant.estimator, events)
        assert {name.partition(".")[2] for name in undeclared(variant)} <= {"spec", "model"}
