"""A real LiteLLM gateway before mock models. Needs `litellm` on PATH, and root for a network namespace."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from polar_async.results.run import read_run
from tests.real.processes import LITELLM_OFFLINE, loopback_only, wait_for_port
from tests.support import KEY, records, texts, write

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    behind = {"api_base": "http://127.0.0.1:8001/v1", "api_key": "none", "max_retries": 0}
    behind |= {"input_cost_per_token": 0.001, "output_cost_per_token": 0}
    names = ("shaky", "dead", "leaky", "breaking", "slow")
    config = {
        "model_list": [{"model_name": name, "litellm_params": {"model": f"openai/{name}", **behind}} for name in names],
        "router_settings": {
            "num_retries": 0,
            "disable_cooldowns": True,
            "fallbacks": [{"shaky": ["leaky"]}, {"dead": ["leaky"]}],
        },
        "general_settings": {"master_key": KEY},
    }
    (file := tmp_path_factory.mktemp("litellm") / "config.yaml").write_text(json.dumps(config))
    env = os.environ | LITELLM_OFFLINE | {"POLAR_API_KEY": KEY}
    with loopback_only(f"polar-litellm-{os.getpid()}") as inside:
        subprocess.Popen([*inside, sys.executable, "-m", "tests.real.behind_gateway", "8001"], cwd=ROOT)
        gateway = ["litellm", "--config", file, "--host", "127.0.0.1", "--port", "4000", "--telemetry", "False"]
        subprocess.Popen([*inside, *gateway], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for_port(inside, 4000)
        command = [*inside, sys.executable, "-m", "polar_async", "run", "--base-url", "127.0.0.1:4000", "--out", "run"]

        def run(model):
            flags = ["--dataset", write(records(6)), "--model-a", model]
            return subprocess.run([*command, *flags], env=env, capture_output=True, text=True, timeout=300)

        yield run


@pytest.mark.parametrize("model", ["shaky", "breaking", "slow"])
def test_only_the_models_own_whole_replies_are_scored(run, model):
    ended = run(model)
    assert ended.returncode == 0, ended
    assert texts(read_run(Path("run")), model) == [["It is about a sore knee."]] * 6


def test_a_fallback_that_always_answers_is_refused(run):
    ended = run("dead")
    assert (ended.returncode, "fallback, 'leaky'" in ended.stderr) == (2, True), ended


def test_the_gateways_cost_is_booked(run):
    assert run("leaky").returncode == 0
    bill = read_run(Path("run")).history.ledger.bills["leaky"]
    assert bill.usd == pytest.approx(0.001 * bill.usage.input)
