"""A real Ray cluster. Ray reaches out to find its own address, so it runs in a network namespace with only loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from polar_async.results.run import read_run
from tests.real.processes import loopback_only
from tests.support import records, write

AGENT = b"""
import os, signal, sys
from pathlib import Path
from helper import TEXT

HOME = Path(os.environ["TEST_HOME"])
assert "polar_async/__main__" not in sys.argv[0], "the driver must not load this file"

def agent(messages):
    if "File 20:" in messages[0]["content"] and not (HOME / "killed").exists():
        (HOME / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if "File 7:" in messages[0]["content"]:
        raise KeyError("mine")
    return TEXT
"""
CLUSTER = """
import ray, subprocess, sys
cluster = ray.init(num_cpus=2, resources={"slot": 2}, include_dashboard=False, _node_ip_address="127.0.0.1")
run = [sys.executable, "-m", "polar_async", "run", "--ray", cluster.address_info["gcs_address"], *sys.argv[1:]]
sys.exit(subprocess.run(run).returncode)
"""


@pytest.fixture
def on_ray():
    env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "TEST_HOME": str(Path.cwd())}
    Path("code").mkdir()
    write(AGENT, "code/mine.py")
    write(b"TEXT = 'A sore knee.'", "code/helper.py")
    write(records(40, turns=2))
    with loopback_only(f"polar-ray-{os.getpid()}") as inside:
        command = [*inside, sys.executable, "-c", CLUSTER, "--dataset", "data.json", "--out", "run"]
        yield lambda *flags: subprocess.run([*command, *flags], env=env, capture_output=True, text=True, timeout=120)


def test_a_killed_worker_costs_nothing_and_an_exception_only_its_conversation(on_ray):
    ended = on_ray("--model-a", "m=code/mine.py:agent", "--ray-actors", "3", "--ray-resources", '{"slot": 1, "CPU": 0}')
    assert ended.returncode == 3, ended.stderr
    model = read_run(Path("run")).models["m"]
    assert (len(model), model.utility.mean, dict(model.failures)) == (39, 100, {"m: KeyError: 'mine'": 1})
    assert Path("killed").exists()


def test_resources_that_the_cluster_lacks_are_named(on_ray):
    ended = on_ray("--model-a", "m=code/mine.py:agent", "--ray-resources", '{"GPU": 1}', "--timeout", "3")
    assert (ended.returncode, "--ray-resources" in ended.stderr) == (2, True), ended.stderr


STATEFUL = b"""
def agent(messages, context):
    context.state["turn"] = context.state.get("turn", 0) + 1
    if context.state["turn"] == context.args["when"]:
        context.disclose("mail", context.document)
    return "A sore knee."
"""


def test_context_travels_with_each_call_and_ask_is_refused(on_ray):
    write(STATEFUL + b"\n# context.ask(messages)", "code/asking.py")
    ended = on_ray("--model-a", "m=code/asking.py:agent", "--arg", "when=2")
    assert (ended.returncode, "context.ask is not available" in ended.stderr) == (2, True), ended.stderr
    write(STATEFUL, "code/stateful.py")
    ended = on_ray("--model-a", "m=code/stateful.py:agent", "--arg", "when=2")
    assert (ended.returncode, read_run(Path("run")).models["m"].privacy.mean) == (0, 0), ended.stderr
