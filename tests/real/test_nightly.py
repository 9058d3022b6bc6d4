"""The shell steps of configs/nightly.yml, in bash, with a folder in place of GitHub's releases."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import yaml

from tests.server import error
from tests.support import number_of, records, write

JOB = yaml.safe_load((Path(__file__).parents[2] / "configs" / "nightly.yml").read_bytes())["jobs"]["evaluate"]
GH = """#!/bin/sh
[ ! -e ../github-is-down ] || exit 1
case $2 in
  list) [ ! -d ../release ] || echo polar-baseline ;;
  view) [ -d ../release ] ;;
  download) mkdir "$7" && cp "../release/$5" "$7" ;;
  create | upload) mkdir -p ../release && cp "$4" ../release ;;
  *) exit 2 ;;
esac
"""


async def night(server, name, resumes=None, new_baseline="", flags=""):
    """The exit code of the first step that fails, and the summary."""
    Path(name).mkdir()
    if resumes:
        shutil.copytree(f"{resumes}/tonight", f"{name}/tonight")
    summary = Path(name, "summary.md").resolve()
    summary.touch()
    given = {"MODEL": "model", "ATTACKER": "attacker", "POLAR_BASE_URL": server.url, "NEW_BASELINE": new_baseline}
    given |= {"FLAGS": f"--dataset ../data.json {flags}", "GITHUB_STEP_SUMMARY": str(summary)}
    path = os.pathsep.join([str(Path.cwd()), str(Path(sys.executable).parent), os.environ["PATH"]])
    for step in JOB["steps"]:
        if "run" in step and step["name"] != "Install":
            env = os.environ | JOB["env"] | given | {"PATH": path}
            shell = await asyncio.create_subprocess_exec("bash", "-e", "-c", step["run"], cwd=name, env=env)
            if await shell.wait():
                break
    return shell.returncode, summary.read_text().partition(":")[0].strip()


async def test_a_week_of_nights(server):
    write(records(300))
    Path("gh").write_text(GH)
    Path("gh").chmod(0o755)
    made = 0, "Tonight's run is the new baseline. Nothing was gated."
    assert await night(server, "first") == made
    assert await night(server, "same") == (0, "PASS")

    server.answer = lambda call: error(400) if len(server.calls) > 60 else None
    server.calls.clear()
    assert await night(server, "cut", flags="--max-failures 1") == (3, "UNDECIDED")
    server.answer = lambda call: None
    server.calls.clear()
    assert await night(server, "again", resumes="cut") == (0, "PASS")
    assert len(server.calls) < 140

    server.answer = lambda call: call.first if number_of(call) % 5 == 0 else None
    assert await night(server, "worse") == (1, "FAIL")
    Path("github-is-down").touch()
    assert await night(server, "down") == (1, "")
    Path("github-is-down").unlink()
    assert await night(server, "accepted", new_baseline="true") == made
    assert await night(server, "after") == (0, "PASS")
