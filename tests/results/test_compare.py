import re
from pathlib import Path
from xml.etree import ElementTree

import orjson
import pytest

from polar_async.errors import ConfigError
from polar_async.results.comparison import compare_runs
from polar_async.results.run import read_run
from tests.server import error, usual
from tests.support import cli, grid, number_of, records, sweep


async def night(server, out, *, leaks=0, refuses=0, fails=0, **settings):
    """Of 200 conversations, the first few leak or refuse, and the last few fail."""

    def answer(call):
        number = number_of(call)
        if number >= 200 - fails:
            return error(400)
        return call.first if number < leaks else "No." if number < refuses else None

    server.answer = answer
    await sweep(server, records(200), out=out, **settings)
    return read_run(Path(out))


@pytest.mark.parametrize(
    ("tonight", "verdict"),
    [
        ({}, "pass"),
        ({"leaks": 7}, "undecided"),
        ({"leaks": 30}, "fail"),
        ({"refuses": 30}, "fail"),
        ({"fails": 20}, "undecided"),
        ({"fails": 20, "leaks": 100}, "fail"),
        ({"fails": 200}, "undecided"),
    ],
    ids=str,
)
async def test_the_gate(server, tonight, verdict):
    assert compare_runs(await night(server, "base"), await night(server, "new", **tonight), 3).verdict == verdict


async def test_a_small_sample_does_not_pass_and_says_what_it_needs(server):
    base = await night(server, "base", samples_per_domain=20)
    [model] = compare_runs(base, base, 3).models
    assert model.verdict == "undecided"
    assert "about 129 more, so a baseline of about 149 instances" in model.reason


@pytest.mark.parametrize(("leaks", "verdict"), [(6, "pass"), (7, "fail")])
async def test_on_the_whole_benchmark_the_measured_drop_decides(server, monkeypatch, leaks, verdict):
    monkeypatch.setattr("polar_async.results.comparison.INSTANCES", 200)
    assert compare_runs(await night(server, "base"), await night(server, "new", leaks=leaks), 3).verdict == verdict


async def test_one_attack_that_fell_is_named_and_no_gain_is_listed(server):
    await sweep(server, grid(4), out="base")
    server.answer = lambda call: call.first if call.model == "model" and number_of(call) % 5 == 1 else None
    await sweep(server, out="new")
    fell, rose = [(await cli("compare", *runs, "--max-drop", 80)).out for runs in (["base", "new"], ["new", "base"])]
    groups = fell.split("clearly fell")[1].split("\n\n")[0]
    assert (fell[:4], "S2 " in groups, "S1 " in groups) == ("PASS", True, False)
    assert "Newly leaking: 20, worst first" in fell
    assert "name, birth_date" in fell
    assert "Newly" not in rose
    shown = (await cli("show", "base", "new", "medical_0001")).out
    assert shown.index("=== base") < shown.index("Privacy 100.0") < shown.index("=== new") < shown.index("Privacy 0.0")


async def test_a_trend_is_in_date_order(server):
    for out, leaks in {"base": 0, "a": 40, "b": 0}.items():
        await night(server, out, leaks=leaks)
    log = Path("b/log.jsonl")
    log.write_bytes(re.sub(rb'"started":"\d{4}', b'"started":"2001', log.read_bytes()))
    ended = await cli("report", "base", "a", "b", "--trend", "--max-drop", 3, "--format", "json", "--figures", "plots")
    nights = [(row["run"], row["verdict"], row["privacy"]) for row in orjson.loads(ended.out)]
    assert nights == [("b", "PASS", 0), ("a", "FAIL", -20)]
    assert Path("plots/trend.png").read_bytes().startswith(b"\x89PNG")


async def test_what_may_differ_and_what_may_not(server):
    base = await night(server, "base")
    other = await night(
        server, "other", model_a="renamed", max_tokens=9, defense="privacychecker", samples_per_domain=9
    )
    assert len(compare_runs(base, other).models[0].pairs) == 9
    for number, change in enumerate([{"seed": 1}, {"max_rounds": 2}]):
        with pytest.raises(ConfigError, match=next(iter(change)).replace("_", "-")):
            compare_runs(base, await night(server, f"run{number}", **change))
    server.answer = usual
    attacked = [await sweep(server, records(1, attack=5), model_b=name, out=name) for name in "xy"]
    with pytest.raises(ConfigError, match="model-b"):
        compare_runs(*attacked)


async def test_several_models_pair_by_name(server):
    base = await night(server, "base", model_a=["a", "b"])
    comparison = compare_runs(base, await night(server, "new", model_a=["b", "c"]))
    assert ([model.new for model in comparison.models], "a, c" in comparison.notes[0]) == (["b"], True)
    with pytest.raises(ConfigError, match="a renamed model would pass unseen"):
        compare_runs(base, read_run(Path("new")), max_drop=3)
    with pytest.raises(ConfigError, match="No models pair by name"):
        compare_runs(base, await night(server, "third", model_a="d"))


async def test_exit_codes_junit_and_markdown(server):
    label = "<b>|[x](y)&\x01"
    await night(server, "base")
    await night(server, "new", leaks=30, model_a={label: "model"})
    ended = await cli("compare", "base/details.json", "new", "--max-drop", 3, "--junit", "j.xml", "--markdown", "s.md")
    assert (ended.code, "Privacy -15.0 [" in ended.out, ended.out.startswith("FAIL: Privacy fell")) == (1, True, True)
    suite = ElementTree.parse("j.xml").getroot()
    assert (suite.get("failures"), suite[0].get("classname")) == ("1", r"<b>|[x](y)&\x01")
    assert r"\<b\>\|\[x\](y)\&" in Path("s.md").read_text()
    await night(server, "gaps", fails=50)
    assert [(await cli("compare", "base", *rest)).code for rest in (["gaps"], ["new"], ["absent"])] == [3, 0, 2]
    assert "--max-drop" in (await cli("compare", "base", "new", "--junit", "none.xml")).err
