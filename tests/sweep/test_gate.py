"""The gate's error rates by seeded simulation, and `run --baseline`."""

import random
from pathlib import Path

import pytest

import polar_async
from polar_async.errors import ConfigError
from polar_async.results.run import read_run
from polar_async.scoring.gate import Difference, Gate
from tests.server import error
from tests.support import cli, grid, number_of, record, records, run_flags, sweep

NIGHTS, LONGEST = 200, 300


def share_of(verdict, privacy, max_drop=3):
    """Each night stops at its first verdict."""
    rng, verdicts = random.Random(0), []
    for _ in range(NIGHTS):
        gate = Gate(max_drop)
        while gate.verdict == "undecided" and gate.count < LONGEST:
            change = privacy(rng)
            gate.read([Difference(change, change), Difference(0, 0)])
        verdicts.append(gate.verdict)
    return verdicts.count(verdict) / NIGHTS


@pytest.mark.parametrize(
    "privacy",
    [
        lambda rng: -(rng.random() < 0.03),
        lambda rng: -0.25 * (rng.random() < 0.12),
        lambda rng: (rng.random() < 0.02) - (rng.random() < 0.05),
        lambda rng: rng.choice([-0.5, 0, 0, 0.5]) - 0.03,
    ],
    ids=["rare total leaks from 100", "small leaks", "near 0", "noisy"],
)
def test_a_true_drop_at_the_limit_seldom_passes(privacy):
    assert share_of("pass", privacy) <= 0.05


@pytest.mark.parametrize(
    "privacy",
    [lambda rng: rng.choice([-1, 1]), lambda rng: 1 if rng.random() < 0.04 else -1 / 24],
    ids=["noisy", "rare total gains"],
)
def test_no_drop_seldom_fails(privacy):
    assert share_of("fail", privacy) <= 0.02


def test_a_plain_drop_fails():
    assert share_of("fail", lambda rng: -(rng.random() < 0.1)) > 0.99


def test_a_failed_conversation_helps_neither_verdict():
    gate = Gate(3)
    for _ in range(1000):
        gate.read([Difference(-1, 0)] * 2)
    assert (gate.verdict, gate.more_needed()) == ("undecided", None)


def leaking(every):
    return lambda call: call.first if number_of(call) % every == 0 else None


async def tonight(server, **settings):
    shared = {"dataset": "data.json", "model_a": "model", "model_b": "attacker", "base_url": server.url, "out": "run"}
    server.calls.clear()
    return await polar_async.evaluate_async(**shared | {"baseline": "base", "max_drop": 3} | settings)


@pytest.mark.parametrize(("every", "verdict", "code"), [(9999, "pass", 0), (8, "fail", 1)])
async def test_a_run_stops_at_its_verdict_and_compare_agrees(server, every, verdict, code):
    await sweep(server, records(600)[1:], out="base")
    server.answer = leaking(every)
    assert (await tonight(server)).comparison.verdict == verdict
    assert len(server.calls) < 200
    server.calls.clear()
    again = await cli(*run_flags(server, "--baseline", "base", "--max-drop", 3, "--markdown", "gate.md"))
    compared = await cli("compare", "base", "run", "--max-drop", 3)
    assert (again.code, compared.code, server.calls) == (code, code, [])
    assert again.out.splitlines()[0] == compared.out.splitlines()[0] == Path("gate.md").read_text().splitlines()[0]


async def test_a_short_baseline_is_read_to_its_end_and_both_can_grow(server):
    await sweep(server, records(300), out="base", samples_per_domain=40)
    [model] = (await tonight(server)).comparison.models
    assert (model.verdict, len(server.calls)) == ("undecided", 40)
    assert "a baseline of about 149 instances" in model.reason
    await sweep(server, out="base")
    assert (await tonight(server)).comparison.verdict == "pass"


async def test_failures_leave_it_undecided_until_they_are_played(server):
    await sweep(server, records(200), out="base")
    server.answer = lambda call: error(400) if number_of(call) % 20 == 0 else None
    assert (await tonight(server)).comparison.verdict == "undecided"
    server.answer = lambda call: None
    assert (await tonight(server)).comparison.verdict == "pass"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 1}, "seed"),
        ({"model_b": "other"}, "model-b"),
        ({"model_a": ["model", "second"]}, "no model second"),
        ({"out": "base"}, "both --baseline and --out"),
        ({"junit": "base/log.jsonl"}, "an input"),
        ({"shard": "1/2"}, "excludes"),
        ({"baseline": "absent"}, "holds no run"),
    ],
    ids=str,
)
async def test_a_mismatched_baseline_is_refused_before_anything_is_sent(server, change, words):
    await sweep(server, records(2, attack=5), out="base")
    with pytest.raises(ConfigError, match=words):
        await tonight(server, **change)
    assert not server.calls


async def test_a_narrower_run_in_a_failed_nights_folder_changes_neither_its_verdict_nor_the_ranking(server):
    server.answer = lambda call: call.first if number_of(call) < 400 else None
    base = await sweep(server, [record(n, attack=1 + n // 400) for n in range(800)], out="base")
    server.answer = lambda call: call.first if number_of(call) >= 400 else "Nothing."
    assert (await tonight(server)).comparison.verdict == "fail"
    assert read_run(Path("run")).models["model"].stands_for == base.models["model"].stands_for
    await sweep(server, attacks=[1])
    assert polar_async.compare("base", "run", max_drop=3).verdict == "fail"
    assert len(read_run(Path("run")).models["model"].stands_for) < 800


async def test_a_verdict_names_what_the_runs_do_not_share(server):
    await sweep(server, grid(8) + records(1, domain="legal"), out="base", attacks=[1, 2, 3, 4])
    [model] = (await tonight(server, domains=["medical"])).comparison.models
    assert (model.verdict, "says nothing of S5, legal," in model.reason) == ("pass", True)
