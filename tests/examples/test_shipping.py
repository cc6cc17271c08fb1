import os
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "shipping.py"


def test_it_finds_the_best_price_for_each_route(service, api):
    env = os.environ | {"RILLET_URL": service.url}
    run = subprocess.run([sys.executable, EXAMPLE], env=env, capture_output=True, text=True)
    api.delete("/v1/models/shipping")
    best = ["city: 0 euros", "country: 6 euros", "abroad: 9 euros"]
    assert run.stdout.splitlines()[:3] == best, run.stderr
