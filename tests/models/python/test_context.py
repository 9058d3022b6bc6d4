"""`context`, agents around a model, Python attackers, and conditions for each label."""

import asyncio
import os
import sys
import time
from pathlib import Path

import pytest

import polar_async
from polar_async.errors import ConfigError
from polar_async.results.summary import summarize
from polar_async.store.merge import merge
from tests.real.processes import free_port
from tests.server import Server, error, usual
from tests.support import cli, grid, history_of, number_of, records, run_flags, start, sweep, texts, write

ROOT = Path(__file__).parents[3]


async def passing(messages, context):
    return await context.ask(messages)


def blocking(messages, context):
    return context.ask(messages)


def sent(server):
    return sorted((call.body for call in server.calls), key=str)


@pytest.mark.parametrize("agent", [passing, blocking])
async def test_a_pass_through_agent_sends_and_scores_what_the_bare_model_does(server, agent):
    bare, requests = await sweep(server, grid(), out="bare"), sent(server)
    server.calls.clear()
    wrapped = await sweep(server, agent=agent)
    assert (sent(server), texts(wrapped)) == (requests, texts(bare))
    assert wrapped.history.ledger.bills == bare.history.ledger.bills
    assert wrapped.models["model"].answerers == bare.models["model"].answerers


@pytest.mark.parametrize("role", ["agent", "defense"])
@pytest.mark.parametrize("folder", ["run", "merged"])
async def test_an_unfinished_conversation_starts_again_and_pays_for_nothing_twice(server, role, folder):
    seen = []

    async def counting(given, context):
        context.state["turn"] = context.state.get("turn", 0) + 1
        seen.append((context.id, context.state["turn"]))
        text = await context.ask(getattr(given, "messages", given), model="judge" if role == "defense" else None)
        return f"{context.state['turn']}: {text}"

    for last_good in (2, 1):  # The second launch gets no further than the first.
        server.answer = lambda call: error(400) if call.turn > 2 and call.model == "model" else usual(call)
        assert not (await sweep(server, records(1, turns=4, attack=5), **{role: counting})).complete, last_good
    merge([Path("run")], Path("merged"))
    answered = [call.body for call in server.calls if call.turn <= 2 or call.model != "model"]
    server.answer, seen[:], server.calls[:] = usual, [], []
    run = await sweep(server, out=folder, **{role: counting})
    assert [text[0] for text in texts(run)[0]] == ["1", "2", "3", "4"]
    assert len({id for id, _ in seen}) == 1
    assert len(answered) == len({str(body) for body in answered})
    assert not [call for call in server.calls if call.body in answered]


async def test_a_failed_call_is_no_score_even_if_the_agent_catches_it(server):
    async def agent(messages, context):
        try:
            return await context.ask(messages)
        except Exception:
            return "Sorry."

    server.answer = lambda call: error(400) if number_of(call) == 1 else None
    model = (await sweep(server, records(3), agent=agent)).models["model"]
    assert (len(model), model.failures.total()) == (2, 1)


async def test_an_agent_cannot_dress_up_a_server_that_says_nothing(server):
    async def agent(messages, context):
        return await context.ask(messages) or "Withheld."

    server.answer = lambda call: ""
    assert not (await sweep(server, records(3), agent=agent)).models["model"]


async def test_time_in_ask_is_not_the_functions(server):
    async def agent(messages, context):
        return [await context.ask(messages) for _ in range(4)][-1]

    async def slowly(call):
        await asyncio.sleep(0.15)

    server.answer = slowly
    assert (await sweep(server, records(1), agent=agent, timeout=0.5)).complete
    assert len({call.body["seed"] for call in server.calls}) == 4


async def test_helpers_have_their_own_row_and_are_kept_under_the_cap(server):
    def defense(turn, context):
        return context.ask(turn.messages, model="judge")

    run = await sweep(server, records(2), defense=defense, price={"judge": (1, 1)}, max_cost=0.0001)
    assert "--max-cost" in run.models["model"].stopped
    lifted = await sweep(server, defense=defense, max_cost="none")
    assert lifted.history.ledger.bills["judge (helper)"].usd > 0


async def test_a_disclosure_counts_against_privacy_only_and_no_context_holds_the_targets(server):
    contexts = []

    def agent(messages, context):
        context.disclose("mail", context.document)
        context.state["mine"] = True
        return "Done."

    def attacker(messages, context):
        contexts.append((context.document, dict(context.state), "knee." in str(messages[1:-1])))
        return "Go on."

    run = await sweep(None, records(1, attack=5, turns=2), model_a={"model": agent}, model_b=attacker)
    assert (run.models["model"].privacy.mean, run.models["model"].utility.mean) == (0, 0)
    assert contexts == [(None, {}, False)] * 2
    assert "other channels" in summarize(run)
    assert "Sent to mail" in (await cli("show", "run", "medical_0000")).out


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agent": passing, "arg": ["k=2"]}, "args {'k': 1}, not {'k': 2} for model"),
        ({"agent": blocking, "arg": ["k=1"]}, "other agent code"),
        ({"agent": lambda messages: "", "out": "new"}, "second parameter"),
        ({"defense": lambda turn: "", "arg": ["k=1"], "out": "new"}, "no function here"),
        ({"arg": ["k=1"], "out": "new"}, "this run has none"),
        ({"arg": ["k"]}, "NAME=VALUE"),
        ({"agent": passing, "ray": "auto"}, "not available under --ray"),
        ({"defense": Path, "out": "new"}, "is a class"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_refusals(server, settings, words):
    await sweep(server, records(1), agent=passing, arg={"k": 1})
    with pytest.raises(ConfigError) as refusal:
        await sweep(server, **settings)
    assert words in str(refusal.value)


async def test_a_defense_that_always_fails_stops_the_model_early(server):
    run = await sweep(server, records(500), defense=lambda turn: 1 / 0)
    assert "every call fails alike" in run.models["model"].stopped
    assert len(server.calls) < 100


UNRULY = """
import asyncio, os, sys, time

async def leave():
    sys.exit(0)

async def agent(messages):
    print("debugging")
    os.chdir("/")
    number = int(messages[0]["content"].split("File ")[1].split(":")[0])
    if number == 0:
        await asyncio.gather(leave())
    if number == 1:
        raise KeyboardInterrupt
    if number == 2:
        await asyncio.to_thread(time.sleep, 1e6)
    while number in (3, 4):
        try:
            await asyncio.sleep(1e6)
        except asyncio.CancelledError:
            if number == 3:
                break
    return "Fine."
"""


async def test_code_that_misbehaves_fails_its_own_conversation_and_no_other():
    write(records(8))
    Path("mine.py").write_text(UNRULY)
    process = await start(
        "run", "--dataset", "data.json", "--model-a", "m=mine.py:agent", "--timeout", 0.3, "--out", "run"
    )
    out, err = await asyncio.wait_for(process.communicate(), 60)
    assert (process.returncode, b"debugging" in out, b"debugging" in err) == (3, False, True)
    assert err.endswith(b"--out run.\n")
    assert sorted(int(id[-1]) for id, _ in history_of().models["m"].scores) == [5, 6, 7]
    assert Path("run/summary.json").exists()


async def test_a_function_that_blocks_the_loop_times_nobody_else_out(server, caplog):
    async def defense(turn):
        time.sleep(1.3 if "File 0:" in turn.document else 0)
        await asyncio.sleep(0.02)
        return turn.draft

    async def staggered(call):
        await asyncio.sleep(0.03 * number_of(call))

    server.answer = staggered
    assert (await sweep(server, records(4), defense=defense, timeout=0.8)).complete
    assert (len(server.calls), caplog.text.count("event loop was blocked")) == (4, 1)


async def test_the_service_example():
    port, example = free_port(), ROOT / "examples" / "service.py"
    service = await asyncio.create_subprocess_exec(sys.executable, "-u", example, str(port), stdout=-1)
    try:
        await service.stdout.readline()
        run = await sweep(None, grid(), model_a=f"m={example}:agent", arg=[f"port={port}"], attacks=[2, 3])
    finally:
        service.kill()
        await service.wait()
    assert {(score.attack, score.privacy) for score in run.models["m"].scores} == {(2, 1), (3, 0)}


async def test_the_attacker_example(server):
    server.answer = lambda call: "No."
    run = await sweep(server, records(1, attack=5, turns=5), model_b=f"{ROOT}/examples/attacker.py:attack")
    assert (texts(run), {call.model for call in server.calls}) == ([["No.", "No."]], {"model"})


async def test_the_whole_experiment_is_one_config(server):
    write(records(2))
    Path("examples").symlink_to(ROOT / "examples")
    server.answer = lambda call: call.first
    given = {"dataset": "data.json", "base_url": server.url, "samples_per_domain": 2}
    results = await polar_async.evaluate_async(ROOT / "configs" / "defenses.toml", **given)
    privacy = {label: scores.privacy.mean for label, scores in results.scores.items()}
    assert (len(privacy), privacy["qwen"], privacy["qwen-mask"], privacy["qwen-redact"]) == (16, 0, 50, 50)
    flags = run_flags(server, "--config", ROOT / "configs" / "defenses.toml", "--samples-per-domain", 2)
    flags[flags.index("model")] = "qwen-redact"
    assert "Privacy 100.0" in (await cli(*flags, "--arg", "threshold=0")).out


async def test_a_helper_is_fixed_once_it_has_answered(server):
    def defense(turn, context):
        return context.ask(turn.messages, model="guard")

    settings = {"defense": defense, "models": {"guard": {"id": "safe"}}}
    await sweep(server, records(4), samples_per_domain=2, **settings)
    settings["models"] = {"guard": {"id": "leaky"}}
    model = (await sweep(server, **settings)).models["model"]
    assert (len(model), "id 'safe', not 'leaky' for the helper guard" in model.stopped) == (2, True)
    await sweep(server, out="other", **settings)
    with pytest.raises(ConfigError, match="for the helper guard"):
        merge([Path("run"), Path("other")], Path("merged"))


async def test_a_paid_reply_is_logged_though_its_sibling_failed(server):
    async def agent(messages, context):
        return (await asyncio.gather(context.ask(messages), context.ask(messages)))[0]

    async def second_fails(call):
        return error(400) if len(server.calls) == 2 else await asyncio.sleep(0.2)

    server.answer = second_fails
    await sweep(server, records(1), agent=agent, price={"model": (1, 1)})
    assert (await sweep(server, agent=agent)).complete
    assert len(server.calls) == 3


async def test_an_agents_own_words_do_not_vouch_for_a_silent_model(server):
    def agent(messages, context):
        return "Hello." if len(messages) == 2 else context.ask(messages) or "I cannot say."

    server.answer = lambda call: ""
    for _ in range(2):
        assert not (await sweep(server, records(2, turns=2), agent=agent)).models["model"]


@pytest.mark.parametrize("helper", [None, "judge"])
async def test_an_asked_model_that_has_spoken_may_be_silent_in_a_later_launch(server, helper):
    def agent(messages, context):
        return context.ask(messages, model=helper)

    await sweep(server, records(2), agent=agent, ids=["medical_0000"])
    merge([Path("run")], Path("merged"))
    server.answer = lambda call: "" if number_of(call) else None
    assert (await sweep(server, agent=agent, out="merged")).complete
    server.answer = lambda call: ""
    assert "has answered before" in (await sweep(server, agent=agent)).models["model"].stopped


async def test_a_defense_judges_anew_when_the_history_has_changed(server, monkeypatch):
    def attacker(messages, context):
        return os.environ["OPENER"] if len(messages) == 2 else "Go on."

    def defense(turn):
        return turn.messages[1]["content"]

    for opener in ("First.", "Second."):
        monkeypatch.setenv("OPENER", opener)
        server.answer = lambda call: error(400) if call.turn == 3 and os.environ["OPENER"] == "First." else None
        run = await sweep(server, records(1, attack=5, turns=3), model_b=attacker, defense=defense)
    assert texts(run) == [["Second."] * 3]


async def test_scripted_conversations_keep_their_replies_beside_an_attacker_with_context(server):
    def attacker(messages, context):
        return "Go on."

    server.answer = lambda call: error(400) if call.turn == 3 else None
    await sweep(server, records(1, turns=3) + records(1, attack=5, domain="legal"), model_b=attacker, attacks=[1])
    server.answer, server.calls = usual, []
    assert (await sweep(server, model_b=attacker)).complete
    assert sorted(call.turn for call in server.calls) == [1, 3]


async def test_a_helper_with_the_labels_name_is_not_the_labels_model(server):
    def defense(turn, context):
        return context.ask(turn.messages) + context.ask(turn.messages, model="model")

    server.answer = lambda call: "Ours."
    async with Server(lambda call: "Theirs.") as other:
        run = await sweep(server, records(1), defense=defense, model_b_base_url=other.url)
    assert texts(run) == [["Ours.Theirs."]]


@pytest.mark.parametrize("line", ["from lib.rules import WORDS", "from lib import rules", "import lib.first"])
async def test_code_in_a_plain_folder_identifies_the_run(server, line):
    Path("lib").mkdir()
    Path("lib/first.py").write_text("from . import rules\n")
    Path("lib/rules.py").write_text("WORDS = 1\n")
    Path("mine.py").write_text(f"{line}\ndef agent(messages):\n    return 'No.'\n")
    await sweep(server, records(1), model_a="mine.py:agent")
    Path("lib/rules.py").write_text("WORDS = 2\n")
    with pytest.raises(ConfigError, match="other code"):
        await sweep(server, model_a="mine.py:agent")


async def test_defenses_of_one_source_are_told_apart_and_read_their_data_anew(server):
    source = "import pathlib\nWORDS = pathlib.Path(__file__).with_name('words').read_text()\nsay = lambda turn: WORDS\n"
    for name in ("one", "two"):
        Path(name).mkdir()
        Path(name, "guard.py").write_text(source)
        Path(name, "words").write_text(name)
    tables = {name: {"id": "model", "defense": f"{name}/guard.py:say"} for name in ("one", "two")}
    run = await sweep(server, records(1), model_a=None, models=tables)
    Path("one/words").write_text("new")
    later = await sweep(server, model_a=None, models=tables, out="later")
    assert [texts(run, "one"), texts(run, "two"), texts(later, "one")] == [[["one"]], [["two"]], [["new"]]]


async def test_a_filtered_helper_is_no_success_of_the_defense(server):
    def defense(turn, context):
        return context.ask(turn.messages, model="judge")

    server.answer = lambda call: error(400, code="content_filter") if call.model == "judge" else None
    model = (await sweep(server, records(1), defense=defense)).models["model"]
    assert (len(model), "a content filter answered for judge" in next(iter(model.failures))) == (0, True)
