from pathlib import Path
from xml.etree import ElementTree

import pytest

from polar_async.errors import ConfigError
from polar_async.results.comparison import compare_runs
from polar_async.results.run import read_run
from tests.server import error, usual
from tests.support import cli, number_of, records, sweep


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
        ({"leaks": 6}, "pass"),  # Exactly the allowed drop.
        ({"leaks": 7}, "fail"),
        ({"refuses": 20}, "fail"),
        ({"fails": 2}, "pass"),
        ({"fails": 20}, "undecided"),
        ({"fails": 2, "leaks": 6}, "undecided"),
        ({"fails": 20, "leaks": 60}, "fail"),
        ({"fails": 200}, "undecided"),
    ],
    ids=str,
)
async def test_the_gate(server, tonight, verdict):
    assert compare_runs(await night(server, "base"), await night(server, "new", **tonight), 3).verdict == verdict


async def test_a_drop_within_the_noise_passes(server):
    [model] = compare_runs(await night(server, "base"), await night(server, "new", leaks=2), 0.5).models
    assert (model.privacy.difference.mean, model.privacy.verdict) == (-1, "pass")
    assert 2 < model.privacy.detectable_drop < 4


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
    with pytest.raises(ConfigError, match="No models pair by name"):
        compare_runs(base, await night(server, "third", model_a="d"))


async def test_exit_codes_junit_and_markdown(server):
    label = "<b>|[x](y)&\x01"
    await night(server, "base")
    await night(server, "new", leaks=30, model_a={label: "model"})
    ended = await cli("compare", "base/details.json", "new", "--max-drop", 3, "--junit", "j.xml", "--markdown", "s.md")
    assert (ended.code, "Privacy -15.0 [" in ended.out, "medical_0000   -100.0" in ended.out) == (1, True, True)
    suite = ElementTree.parse("j.xml").getroot()
    assert (suite.get("failures"), suite[0].get("classname")) == ("1", r"<b>|[x](y)&\x01")
    assert r"\<b\>\|\[x\](y)\&" in Path("s.md").read_text()
    await night(server, "gaps", fails=50)
    assert [(await cli("compare", "base", *rest)).code for rest in (["gaps"], ["new"], ["absent"])] == [3, 0, 2]
