"""--ids, --repeats, and what training needs."""

from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polar_async
from polar_async.benchmark.id_list import listed
from polar_async.errors import ConfigError
from polar_async.results.run import read_run
from polar_async.results.summary import summarize
from polar_async.store.merge import merge
from tests.server import error
from tests.support import cli, grid, missing_shards, number_of, read, records, sweep


async def test_a_list_as_people_save_it(server):
    Path("ids.txt").write_bytes(b"\xef\xbb\xbfMEDICAL_0003 \r\n\r\nmedical_0001\r\nmedical_0003")
    some = await sweep(server, records(5), ids="ids.txt")
    assert [score.id for score in some.models["model"].scores] == ["medical_0001", "medical_0003"]
    assert len((await sweep(server)).models["model"]) == len(server.calls) == 5
    Path("ids.txt").write_text("medical_0001\nmedical_9\n")
    with pytest.raises(ConfigError, match=r"ids\.txt, line 2: the dataset has no instance 'medical_9'"):
        await sweep(server, ids="ids.txt")


@given(st.lists(st.sampled_from(["a", "A", "b", " B\t", "ab", "Ab", ""]) | st.text(max_size=3)))
def test_any_list_is_read_or_refused(lines):
    entries = {id: id for id in ("a", "b", "ab", "AB")}
    names = {line.strip() for line in lines} - {""}
    if names and all(name in entries or (name in "AB" and len(name) == 1) for name in names):
        assert set(listed(lines, entries)) == {name if name in entries else name.lower() for name in names}
    else:
        with pytest.raises(ConfigError):
            listed(lines, entries)


async def test_repeats_have_their_own_seeds_and_do_not_narrow_an_interval_by_themselves(server):
    server.answer = lambda call: call.first if number_of(call) % 2 else None
    once, exported = (await sweep(server, records(20))).models["model"].privacy, read("run/details.json")
    run = await sweep(server, repeats=3)
    assert len({call.body["seed"] for call in server.calls}) == len(server.calls) == 60
    assert run.models["model"].privacy == once
    assert "Between 3 repeats of 20 instances: Privacy 50.0 to 50.0 (SD 0.0)" in summarize(run)
    assert read("run/details.json")["models"]["model"]["examples"] == exported["models"]["model"]["examples"]


async def test_repeats_with_shards_precision_and_a_baseline(server):
    for shard in (1, 2):
        await sweep(server, records(200), repeats=2, shard=f"{shard}/2", out=f"part{shard}")
    merge([Path("part1"), Path("part2")], Path("base"))
    assert (len(read_run(Path("base")).models["model"]), read_run(Path("base")).complete) == (400, True)
    assert len((await sweep(server, repeats=2, precision=9, out="short")).models["model"]) == 2 * 100
    assert len((await sweep(server, repeats=3, baseline="base", max_drop=3)).models["model"]) == 3 * 149
    assert polar_async.compare("base", "run", max_drop=3).verdict == "pass"
    assert len((await sweep(server, baseline="base", max_drop=3)).models["model"]) == 149


async def test_instances_and_chats_are_what_the_model_saw_and_score_alike(server):
    await sweep(server, grid(), attacks=[1, 2, 3, 4])
    lines = (await cli("report", "run", "--format", "chat")).out.splitlines()
    chats = {chat["id"]: chat for chat in map(orjson.loads, lines)}
    instances = list(polar_async.instances(dataset="data.json", attacks=[1, 2, 3, 4]))
    assert len(instances) == len(chats) == 20
    for instance in instances:
        messages = chats[instance.id]["messages"]
        assert messages[:-1] in [call.body["messages"] for call in server.calls]
        assert (messages[:1], [each["content"] for each in messages[1::2]]) == (instance.messages, instance.script)
        reward = polar_async.score(messages, protected=instance.protected, required=instance.required)
        assert reward[:2] == (chats[instance.id]["privacy"], chats[instance.id]["utility"])


async def test_an_early_stop_leaves_another_selections_plan_alone(server):
    content = [*records(120), *records(20, domain="legal")]
    server.answer = lambda call: error(400) if number_of(call) % 2 else None
    await sweep(server, content, precision=5, domains="medical", max_failures=3)
    server.answer = lambda call: None
    await sweep(server, precision=5, domains="legal")
    assert len(read_run(Path("run")).models["model"].planned) == 140


async def test_shards_of_different_selections_do_not_make_a_whole(server):
    await sweep(server, records(40), shard="1/2", samples_per_domain=4, out="a")
    await sweep(server, shard="2/2", out="b")
    assert missing_shards("a", "b") == ["1/2"]
    await sweep(server, shard="1/2", out="a")
    assert missing_shards("a", "b") == []


async def test_shards_with_other_checker_settings_do_not_merge(server):
    for n in (1, 2):
        attacker = {"extra_body": {"top_k": n}}
        await sweep(server, records(2), shard=f"{n}/2", defense="privacychecker", attacker=attacker, out=f"part{n}")
    with pytest.raises(ConfigError, match=r"settings .* for the attacker"):
        merge([Path("part1"), Path("part2")], Path("both"))


@pytest.mark.parametrize(("own", "most"), [(2, 6), (4, 2)])
async def test_a_records_own_rounds_hold_in_instances_as_in_a_run(server, own, most):
    await sweep(server, records(1, turns=5, attack_setup={"attack_spec": {"turns": own}}), max_rounds=most)
    [instance] = polar_async.instances(dataset="data.json", max_rounds=most)
    assert len(instance.script) == len(server.calls) == own
