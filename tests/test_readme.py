import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROGRAMS = {"sh": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}


def test_the_walk_through_works(service, api, tmp_path):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"RILLET_URL": service.url, "PATH": path}
    outputs = []
    for language, code in blocks:
        command = [*PROGRAMS[language], code.replace("localhost:8000", service.url)]
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        outputs.append(run.stdout)
    by_curl, by_command, by_client = outputs
    assert '"label":true' in by_curl
    assert by_command.count('"probabilities"') == 3
    assert by_client == "teapot\n"
    assert api.get("/v1/models/churn").json()["events"] == 6
    for name in "churn", "shop":
        api.delete(f"/v1/models/{name}")


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page.name, target, anchor)
