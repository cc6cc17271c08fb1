from importlib.metadata import version


def test_the_release_is_shown(rillet, api):
    assert rillet("--version").stdout == f"rillet {version('rillet')}\n"
    assert api.get("/readyz").json()["version"] == version("rillet")


def test_segments_are_described_in_words(rillet, name):
    rillet("create", name, "clusterer", "--set", "k=2")
    rillet("send", name, "-", input="plan,spend\n" + "Free,1\nTeam,9\n" * 5)
    assert "plan team: 100% (50%)" in rillet("summary", name).stdout
