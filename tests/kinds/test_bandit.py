from collections import Counter

import numpy as np
import pytest

from tests.support import eventually, ok


def decide(api, model, body, **options):
    return ok(api.post(f"{model}/decide", json=body, **options))


def play(api, model, chance, rounds, actions="abc", seed=0, size=50, sends_zeros=True):
    """Returns each decision's segment and first choice."""
    random, played = np.random.default_rng(seed), []
    for _ in range(rounds):
        segments = random.choice(["new", "old"], size).tolist()
        asked = [{"context": {"segment": s}, "actions": list(actions)} for s in segments]
        rewards = []
        for segment, made in zip(segments, decide(api, model, asked)["decisions"], strict=True):
            played.append((segment, made["actions"][0]["id"]))
            reward = int(random.random() < chance(*played[-1]))
            if reward or sends_zeros:
                rewards.append({"event_id": made["event_id"], "reward": reward})
        assert ok(api.post(f"{model}/labels", json=rewards))["learned"] == len(rewards)
    return played


def paying(best):
    return lambda segment, action: 0.7 if best[segment] == action else 0.2


def share_right(played, best):
    return np.mean([best[segment] == action for segment, action in played[-300:]])


def test_it_learns_follows_a_change_and_tries_a_new_action(api, create):
    model = create("bandit")
    for seed, (best, actions) in enumerate(
        [({"new": "a", "old": "b"}, "abc"), ({"new": "c", "old": "a"}, "abc")]
    ):
        assert share_right(play(api, model, paying(best), 30, actions, seed), best) > 0.85
    played = play(api, model, lambda s, a: 0.95 if a == "d" else paying(best)(s, a), 20, "abcd")
    assert share_right(played, {"new": "d", "old": "d"}) > 0.8


def test_rewards_that_never_come_count_as_the_default(api, create):
    model, best = create("bandit"), {"new": "a", "old": "b"}
    played = play(api, model, paying(best), 1, size=1500, sends_zeros=False)
    eventually(lambda: ok(api.get(model))["events"] == len(played))
    assert ok(api.get(f"{model}/metrics"))["mean_reward"] == pytest.approx(0.367, abs=0.04)
    assert share_right(play(api, model, paying(best), 1, size=300), best) > 0.9


def test_without_a_default_a_decision_is_dropped(api, create):
    model = create("bandit", default_reward=None, label_wait_s=0.5)
    first, _ = decide(api, model, [{"actions": ["a"]}] * 2)["decisions"]
    ok(api.post(f"{model}/labels", json={"event_id": first["event_id"], "reward": 1e6}))
    eventually(lambda: ok(api.get(f"{model}/metrics"))["labels"]["expired"] == 1)
    assert ok(api.get(f"{model}/summary")).items() >= {"events": 1, "mean_reward": 1e6}.items()


def test_logged_probabilities_are_the_shares_observed(api, create):
    model = create("bandit", min_probability=0.05)
    history = [
        {"action": a, "reward": int(n % 10 < 3 + (a == "b")), "probability": 0.5}
        for n in range(30)
        for a in "ab"
    ]
    ok(api.post(f"{model}/events", json=history + [{"action": {"id": "c"}, "reward": 0}] * 60))
    made = decide(api, model, [{"actions": ["a", "b", "c"]}] * 4000)["decisions"]
    counts = Counter((d["actions"][0]["id"], d["actions"][0]["probability"]) for d in made)
    assert sum(chance for _, chance in counts) == pytest.approx(1)
    for (_, chance), count in counts.items():
        assert chance >= 0.05
        assert count / 4000 == pytest.approx(chance, abs=0.025)
    listed = {one["id"]: one for one in ok(api.get(f"{model}/summary"))["actions"]}
    assert listed["b"]["logged_reward"] == pytest.approx(0.4)
    assert {name: one["chosen"] for name, one in listed.items()} == {
        a: n for (a, _), n in counts.items()
    }


def test_a_retry_is_answered_alike_on_any_server_even_after_the_reward(api, second_api, create):
    model, key = create("bandit", default_reward=None), {"Idempotency-Key": "visit"}
    body = {"context": {"x": 1}, "actions": [1, 2.5, "c", {"id": 4, "size": 2}], "n": 3}
    first = decide(api, model, body, headers=key)
    assert [choice["probability"] for choice in first["actions"]] == pytest.approx(
        [1 / 4, 1 / 3, 1 / 2]
    )
    assert len({choice["id"] for choice in first["actions"]} & {1, 2.5, "c", 4}) == 3
    rewards = [{"event_id": first["event_id"], "action": a, "reward": 1} for a in (1, 2.5, "c", 4)]
    assert ok(second_api.post(f"{model}/labels", json=rewards))["learned"] == 3
    assert decide(second_api, model, body, headers=key) == first | {"duplicate": True}
    assert decide(second_api, model, body | {"event_id": first["event_id"]}) == first
    assert ok(api.get(f"{model}/metrics"))["decisions"] == 1


def test_decisions_do_not_depend_on_how_they_were_cut(api, second_api, create):
    spec = {"windows": [{"by": "user", "seconds": 1e6}]}
    asked = [
        {"event_id": n, "context": {"user": n % 3, "pad": "x" * 9000}, "actions": list("abcd")}
        for n in range(70)
    ]
    whole, single = create("bandit", **spec), create("bandit", **spec)
    made = [decide((api, second_api)[n % 2], single, one) for n, one in enumerate(asked)]
    assert decide(api, whole, asked)["decisions"] == made
    answer = ok(api.post(f"{whole}/predict?explain=true", json={"user": 0, "action": "a"}))
    assert answer["windows"]["COUNT(user, 1000000s)"] == 24


def test_estimates_tell_what_others_would_have_earned(api, create):
    model = create("bandit", min_probability=0.05)
    ok(api.put(f"{model}/challengers/blind", json={"ignore": ["segment"]}), 201)
    play(api, model, paying({"new": "a", "old": "b"}), 20, size=200)
    metrics = ok(api.get(f"{model}/metrics"))
    estimates = metrics["estimates"]
    assert estimates["best_fixed"]["action"] in "ab"
    found = estimates["random"], estimates["best_fixed"], estimates["challengers"]["blind"]
    for estimate, truth in zip(found, (0.367, 0.45, 0.43), strict=True):
        assert estimate["value"] == pytest.approx(truth, abs=0.04)
        assert estimate["low"] < estimate["value"] < estimate["high"] < metrics["mean_reward"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"context": {}}, "actions"),
        ({"actions": []}, "actions"),
        ({"actions": list(range(1001))}, "1000"),
        ({"actions": [1, "1"]}, "twice"),
        ({"actions": [{"price": 1}]}, "id"),
        ({"actions": ["a"], "n": 2}, "n is 2"),
        ({"actions": ["a"], "context": 3}, "context"),
        ([{"actions": ["a"]}, {"actions": ["a", {"id": "b", "price": "low"}]}], "action 2: "),
    ],
)
def test_bad_input_names_its_cause_and_nothing_is_remembered(api, create, body, cause):
    model = create("bandit", features={"action.price": "number"})
    assert cause in ok(api.post(f"{model}/decide", json=body), 422)["detail"]
    assert ok(api.get(f"{model}/metrics"))["labels"]["pending"] == 0


def test_history_needs_an_action_and_other_kinds_do_not_decide(api, create):
    model = create("bandit")
    for event, cause in ({}, "action"), ({"action": "a", "probability": 2}, "probability"):
        assert cause in ok(api.post(f"{model}/events", json=event | {"reward": 1}), 422)["detail"]
    assert decide(api, model, []) == {"decisions": []}
    assert "bandit" in ok(api.post(f"{create()}/decide", json={"actions": [1]}), 422)["detail"]


def test_absurd_rewards_leave_answers_finite(api, create):
    model = create("bandit", default_reward=None)
    for number, reward in enumerate([1.7e308, -1.7e308, 0, 1e-300] * 5):
        [choice] = decide(api, model, {"event_id": number, "actions": ["a", "b"]})["actions"]
        assert 0 < choice["probability"] <= 1
        ok(api.post(f"{model}/labels", json={"event_id": number, "reward": reward}))
    assert ok(api.get(f"{model}/metrics"))["estimates"]["random"]["high"] > 0
