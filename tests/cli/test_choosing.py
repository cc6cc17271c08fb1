import json

import pandas as pd

from rillet import Client
from rillet.cli.failures import BAD_INPUT


def test_ranking_a_file_or_a_frame_and_forgetting_a_value(rillet, name, service, tmp_path):
    path, table = tmp_path / "offers.csv", "ID;Price\n007;1,5\nb;8,5\n"
    path.write_text(table)
    with Client(service.url) as client:
        client.create(name, "regressor", algorithm="linear")
        client.learn(name, [{"price": n % 9, "user": "u", "y": n % 9} for n in range(500)])
        frame = pd.DataFrame({"id": ["007", "b"], "price": [1.5, 8.5]})
        ranking = client.rank(name, {"user": "u"}, frame)
    assert [item["id"] for item in ranking["items"]] == ["b", "007"]
    assert rillet.json("rank", name, path, "--context", '{"user": "u"}') == ranking
    assert "007" in rillet("rank", name, path).stdout
    assert "--context" in rillet("rank", name, path, "--context", "u", code=BAD_INPUT).stderr
    rillet("forget", "value", name, "user", "u")
    assert rillet.json("rank", name, path, "--context", '{"user": "u"}') != ranking


def test_deciding_and_rewarding(rillet, name):
    rillet("create", name, "bandit")
    made = rillet.json("decide", name, "a", '{"id": "b", "price": 2}', "-n", 2, "--event-id", "v")
    assert {choice["id"] for choice in made["actions"]} == {"a", "b"}
    assert "probability" in rillet("decide", name, "a").stdout
    rewards = json.dumps({"event_id": "v", "action": "b", "reward": 3})
    assert rillet.json("label", name, "-", input=rewards)["learned"] == 1
    for command in "metrics", "summary":
        assert "mean" in rillet(command, name).stdout
