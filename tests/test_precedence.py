"""Which setting wins, among flags, tables and objects."""

import tomllib
from pathlib import Path

import pytest

from polar_async.config import RunConfig
from polar_async.engine.routes import attacker_route, helper_route, trusted_route
from polar_async.errors import ConfigError
from polar_async.precedence import load_config

FILE = """
base_url = "shared:1"
arg = { threshold = 0.1 }
model_a = "candidate"
[models.candidate]
id = "old"
max_tokens = 50
args = { threshold = 0.9 }
quota = "team"
[models.judge]
max_tokens = 4000
[quotas.team]
rpm = 6000
[attacker]
id = "big"
base_url = "theirs:1"
api_key_env = "THEIR_KEY"
headers = { X-Team = "secret" }
price = [1, 2]
"""


@pytest.fixture(params=["file", "object"])
def load(request, monkeypatch):
    monkeypatch.setenv("THEIR_KEY", "theirs")
    Path("config.toml").write_text(FILE)
    source = Path("config.toml") if request.param == "file" else RunConfig(**tomllib.loads(FILE))
    return lambda **flags: load_config(source, flags)


def test_a_tables_args_beat_the_top_levels_and_not_a_flags(load):
    assert load().models["candidate"].args == {"threshold": 0.9}
    assert load_config(None, tomllib.loads(FILE)).models["candidate"].args == {"threshold": 0.9}
    assert load(arg="threshold=0.5").models["candidate"].args == {"threshold": 0.5}


def test_flags_beat_the_table_of_a_model_that_is_run_and_not_a_helpers(load):
    config = load(model_a="candidate=new", max_tokens=64, extra_body={"top_k": 1}, rpm=6)
    route, helper = trusted_route(config, "candidate", "new"), helper_route(config, "judge")
    assert (route.id, route.max_tokens, route.rpm) == ("new", 64, 6)
    assert (helper.max_tokens, helper.extra_body) == (4000, {})


@pytest.mark.parametrize(
    ("flags", "keeps_key", "keeps_price"),
    [
        ({"model_b": "big", "model_b_base_url": "theirs:1"}, True, True),
        ({"model_b": "small"}, True, False),
        ({"model_b_base_url": "mine:1"}, False, False),
    ],
    ids=str,
)
def test_a_key_and_a_price_stay_with_what_they_were_given_for(load, flags, keeps_key, keeps_price):
    route = attacker_route(load(**flags), flags.get("model_b", "big"))
    assert (bool(route.key), bool(route.headers), bool(route.price)) == (keeps_key, keeps_key, keeps_price)


def test_a_header_that_would_go_nowhere_is_refused():
    with pytest.raises(ConfigError, match="--header is sent to --base-url"):
        load_config(None, {"model_a": "model", "model_a_provider": "openai", "header": "X-Team=ours"})


SECRETS = """
base_url = "mine:1"
header = { X-Team = "ours" }
[models.m]
api_key_env = "MY_KEY"
[attacker]
api_key_env = "MY_KEY"
"""


@pytest.mark.parametrize(
    ("flags", "variable", "kept"),
    [
        ({}, "", [True, True]),
        ({"base_url": "http://MINE:1/other/v1"}, "", [True, True]),
        ({"base_url": "mine:2"}, "", [False, False]),
        ({"base_url": ["mine:1", "theirs:1"]}, "", [False, False]),
        ({}, "theirs:1", [False, False]),
        ({"model_a_provider": "openai"}, "", [False, True]),
        ({"model_b_base_url": "theirs:1"}, "", [True, False]),
    ],
    ids=str,
)
def test_a_files_secrets_go_only_to_the_files_address(monkeypatch, flags, variable, kept):
    for name, value in {"MY_KEY": "mine", "OPENAI_API_KEY": "hosted", "POLAR_BASE_URL": variable}.items():
        monkeypatch.setenv(name, value)
    Path("config.toml").write_text(SECRETS)
    config = load_config(Path("config.toml"), flags)
    routes = trusted_route(config, "m", "m"), attacker_route(config, "b")
    assert [route.key == "mine" for route in routes] == [bool(route.headers) for route in routes] == kept


def test_a_file_without_an_address_lends_its_key_to_the_flags(monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    Path("config.toml").write_text('[models.m]\napi_key_env = "MY_KEY"')
    assert trusted_route(load_config(Path("config.toml"), {"base_url": "any:1"}), "m", "m").key == "mine"


def test_a_flag_that_a_table_beats_is_not_passed_over_in_silence(caplog):
    Path("config.toml").write_text('[models.own]\nbase_url = "own:1"\n[models.shared]')
    with pytest.raises(ConfigError, match="--base-url would not be used for own"):
        load_config(Path("config.toml"), {"base_url": "flag:1", "model_a": "own"})
    load_config(Path("config.toml"), {"base_url": "flag:1"})
    assert "--base-url is not used for own" in caplog.text


def test_a_table_can_ask_for_batches(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hosted")
    tables = {"m": {"provider": "openai", "batch": True}, "local": {"base_url": "own:1", "batch": True}}
    config = load_config(None, {"model_a": "m", "models": tables})
    assert (trusted_route(config, "m", "m").batch, helper_route(config, "m").batch) == (True, False)
    with pytest.raises(ConfigError, match="local has no batch API"):
        trusted_route(config, "local", "local")
    with pytest.raises(ConfigError, match="excludes --shard and --batch"):
        load_config(None, {"model_a": "m", "models": tables, "precision": 3})
