import re

from loadtest.scenarios.__main__ import run_scenario


def test_a_short_mixed_load_passes_its_checks(service, tmp_path, capfd):
    report = tmp_path / "mix.html"
    run = run_scenario(service.url, "mix", users=8, seconds=4, report=report)
    log = capfd.readouterr().err
    assert run.returncode == 0, log
    counts = re.findall(r"(\d+) events acknowledged, (\d+) in the model", log)
    assert len(counts) == 5
    assert all(acknowledged == held != "0" for acknowledged, held in counts)
    assert report.stat().st_size
