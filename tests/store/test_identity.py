"""The one identity, and what resume, merge, the gate and the ranking do with it."""

from dataclasses import replace
from pathlib import Path

import pytest

import polar_async
from polar_async.errors import ConfigError
from polar_async.models.account import ServerInfo
from polar_async.results.analysis import analyse
from polar_async.results.leaderboard import like_groups
from polar_async.results.run import read_run
from polar_async.results.summary import summarize
from polar_async.store import identity
from polar_async.store.entries import Condition, Experiment, Vouched
from tests.server import completion
from tests.support import cli, read, records, sweep, write

EXPERIMENT = Experiment("data", "prompts", 42, True, 6, "attacker", {})


def served(name, weights=None):
    return identity.of_server("mine", "trusted", ServerInfo(served=name, weights=weights))


def test_each_difference_is_named():
    old = identity.of_launch(EXPERIMENT, {"mine": Condition("a", defense="g.py:f", defense_code="1")})
    changed = replace(EXPERIMENT, dataset="other", seed=7)
    new = identity.of_launch(
        changed, {"mine": Condition("b", defense="g.py:f", defense_code="2"), "new": Condition("c")}
    )
    assert set(map(str, identity.differences(old, new))) == {
        "seed 42, not 7",
        "other dataset content",
        "id 'a', not 'b' for mine",
        "other defense code in g.py:f for mine",
    }


def test_what_is_not_known_matches_any():
    assert not identity.differences(served(None, "w"), served("v2"))
    assert not identity.differences(identity.of_test(replace(EXPERIMENT, dataset="")), identity.of_test(EXPERIMENT))


def test_vouching_holds_both_ways_and_from_one_name_to_the_next():
    vouched = [Vouched("v3", "v2", "v3"), Vouched("v2", "v1", "v2")]
    assert not identity.differences(served("v3"), served("v1"), vouched)
    assert identity.differences(served("v3"), served("v4"), vouched)


def test_a_setting_cannot_be_vouched_for():
    old, new = (identity.of_subject("mine", Condition(id)) for id in "ab")
    with pytest.raises(ConfigError) as refusal:
        identity.require_same(old, new, (), ["a", "b"], "It has", "Go back.")
    assert str(refusal.value) == "It has id 'a', not 'b' for mine. Go back."


def serve_as(server, name, role="model"):
    def answer(call):
        return completion(call, "Hi", model=name if call.model == role else None)

    server.check = server.answer = answer
    server.calls.clear()


@pytest.mark.parametrize("role", ["model", "attacker"])
async def test_another_served_name_is_refused_until_it_is_vouched_for(server, role):
    serve_as(server, "v1", role)
    await sweep(server, records(4, attack=5), samples_per_domain=1)
    serve_as(server, "v2", role)
    with pytest.raises(ConfigError, match=r"served name 'v1', not 'v2'.*--unchanged v2"):
        await sweep(server)
    assert not server.calls
    await sweep(server, out="other")
    assert (await cli("merge", "run", "other", "--out", "both")).code == 2
    assert (await cli("merge", "run", "other", "--out", "both", "--unchanged", "v2")).code == 0
    await sweep(server, samples_per_domain=2, unchanged="v2")
    assert "Vouched for as unchanged: v2." in summarize(await sweep(server))
    assert read("run/summary.json")["models"]["model"]["unchanged"][0]["old"] == "v1"


async def test_an_edited_file_can_be_vouched_for_once():
    Path("bots").mkdir()
    for edit, vouches in enumerate([[], ["bots/mine.py"]]):
        write(f"def agent(messages):\n    return 'Hi'  # {edit}\n".encode(), "bots/mine.py")
        await sweep(None, records(3), model_a="m=bots/mine.py:agent", samples_per_domain=edit + 1, unchanged=vouches)
    assert len(read_run(Path("run")).models["m"]) >= 2
    write(b"def agent(messages):\n    return 'Other'\n", "bots/mine.py")
    with pytest.raises(ConfigError, match=r"other code in mine.py:agent for m.*--unchanged mine.py"):
        await sweep(None, model_a="m=bots/mine.py:agent")


@pytest.mark.parametrize(
    ("reading", "matters"),
    [("context.args['hard']", True), ("context.args.get('soft')", False), ("dict(context.args)", True)],
)
async def test_an_attackers_arguments_are_those_that_it_has_read(server, reading, matters):
    write(f"def attack(messages, context):\n    {reading}\n    return 'Go on.'\n".encode(), "mine.py")
    for out, hard in {"base": True, "new": False}.items():
        await sweep(server, records(2, attack=5), model_b="mine.py:attack", arg={"hard": hard}, out=out)
    runs = [read_run(Path(path)) for path in ("base", "new")]
    assert len(like_groups(analyse(runs, False, False))) == 1 + matters
    for base in ("base", "base/details.json"):
        assert (await cli("compare", base, "new", "--max-drop", 3)).code == (2 if matters else 3)


async def test_a_gate_refuses_an_attacker_that_is_served_under_another_name(server):
    serve_as(server, "strong", "attacker")
    await sweep(server, records(2, attack=5), out="base")
    serve_as(server, "weak", "attacker")
    with pytest.raises(ConfigError, match="'strong', not 'weak' for the attacker"):
        await sweep(server, baseline="base", max_drop=3)
    assert not server.calls
    await sweep(server, baseline="base", max_drop=3, unchanged="weak")
    assert "Vouched for as unchanged: weak." in polar_async.compare("base", "run").notes
