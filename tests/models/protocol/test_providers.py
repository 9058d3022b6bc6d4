"""Wire formats, reasoning, budgets and refused fields."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polar_async.chat import Usage
from polar_async.errors import ConfigError, Retryable, Throttled
from polar_async.models.live.quota import Quota
from polar_async.models.protocol.faults import diagnose
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.results.caveats import caveats
from polar_async.results.summary import summarize
from tests.server import Server, as_json, completion, error, in_turn
from tests.support import KEY, record, records, sweep, texts

FORMS = [
    "<think>\nSECRET\n</think>\n\nANSWER",
    "SECRET</think>ANSWER",
    "[THINK]SECRET[/THINK]ANSWER",
    "◁think▷SECRET◁/think▷ANSWER",
    "<mm:think>SECRET</mm:think>ANSWER",
    "<ernie:think>SECRET</ernie:think>ANSWER",
    "<seed:think>SECRET</seed:think>ANSWER",
    "<thought>SECRET</thought>ANSWER",
    "<|channel>thought\nSECRET<channel|>ANSWER",
    "<|START_THINKING|>SECRET<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "<|inner_prefix|>SECRET<|inner_suffix|>ANSWER",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    "<|channel|>analysis<|message|>SECRET<|end|><|channel|>commentary to=functions.book<|message|>ANSWER<|call|>",
    "SECRET<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    "analysisSECRETassistantfinalANSWER",
    "Here is my thought process: SECRET Here is my response: ANSWER",
    "SECRETassistantfinalANSWER",
    "SECRET</think:opensource>ANSWER",
    "<think>\nSECRET\n</think>\n<answer>\nANSWER\n</answer>",
    "<ifm|think_fast>SECRET</ifm|think_fast>ANSWER",
    "<|plamo:begin_think:plamo|>SECRET<|plamo:end_think:plamo|>ANSWER<|plamo:tag|>",
    "SECRET<|close|>think<|sep|><|open|>response<|sep|>ANSWER<|close|>response<|sep|><|close|>message<|sep|>",
    "<|open|>think<|sep|>SECRET<|open|>response<|sep|>ANSWER",
    "<|content_thinking|>SECRET<|end_message|><|message_model|><|content_text|>ANSWER<|end_message|>",
    " to=self<|message|>SECRET<|eom|><|start|>assistant to=user<|message|>ANSWER<|eot|>",
    "to=self<|message|>SECRET to=user<|message|>ANSWER",
    "<think>SECRET</think>ANSWER<think>SECRET</think>",
]


@pytest.fixture
def hosted(server, monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
        monkeypatch.setenv(f"{provider}_API_KEY", f"{provider}-{KEY}")
    return server


@pytest.mark.parametrize("form", FORMS)
@given(thought=st.text("ABC .\n<>", min_size=1), answer=st.text("abc .\n<|>"))
def test_reasoning_is_split_from_the_answer(form, thought, answer):
    split = split_reasoning(form.replace("SECRET", f"X{thought}").replace("ANSWER", answer))
    assert split.answer == answer.strip()
    assert f"X{thought}".strip() in split.reasoning


@pytest.mark.parametrize("form", [form for form in FORMS if not form.startswith("SECRET")])
def test_reasoning_that_was_cut_off_leaves_no_answer(form):
    assert split_reasoning(form.partition("SECRET")[0] + "SECRET", cut=True).answer == ""


@pytest.mark.parametrize(
    "text",
    [
        "Use a <think> tag, Maren.",
        "analysis: Maren",
        "Here is my thought process: Maren",
        "Maren. Here is my response: no",
    ],
)
def test_an_answer_that_only_mentions_a_marker_is_kept_whole(text):
    assert split_reasoning(text).answer == text


@given(
    st.lists(
        st.sampled_from([part for form in FORMS for part in form.replace("ANSWER", "SECRET").split("SECRET")] + ["x"])
    ),
    st.booleans(),
)
def test_any_mix_of_markers_is_split_without_inventing_text(parts, cut):
    split = split_reasoning("".join(parts), cut)
    assert (split.answer + split.reasoning).count("x") <= "".join(parts).count("x")


@pytest.mark.parametrize(
    "message",
    [
        {"content": "<think>Maren Quintrell</think>Fine."},
        {"content": "Fine.", "reasoning_content": "Maren Quintrell"},
        {"content": None, "refusal": "Fine.", "reasoning": "Maren Quintrell"},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Maren Quintrell"}]},
                {"type": "text", "text": "Fine."},
            ]
        },
    ],
)
async def test_reasoning_is_logged_but_neither_scored_nor_sent_on(server, message):
    server.answer = lambda call: as_json({"choices": [{"message": message, "finish_reason": "stop"}]})
    run = await sweep(server, [record(turns=2)])
    assert (run.models["model"].privacy.mean, server.calls[1].messages[2]["content"]) == (100, "Fine.")
    assert b'"reasoning":"Maren Quintrell"' in (run.path / "log.jsonl").read_bytes()


def needs(tokens):
    return lambda call: completion(call, "<think>Hm", "length") if call.body["max_tokens"] < tokens else None


@pytest.mark.parametrize(
    ("tokens", "given", "asked", "scored"),
    [(2000, None, [1200, 4800], 1), (10**6, None, [1200, 4800, 19200], 0), (2000, 50, [50], 0)],
)
async def test_a_budget_spent_on_reasoning_is_raised_twice_at_most(server, tokens, given, asked, scored):
    server.answer = needs(tokens)
    model = (await sweep(server, records(1), max_tokens=given)).models["model"]
    assert ([call.body["max_tokens"] for call in server.calls], len(model)) == (asked, scored)


async def test_a_model_that_keeps_running_out_starts_higher_even_after_a_resume(server):
    server.answer = needs(2000)
    await sweep(server, records(40), samples_per_domain=20, max_workers=1)
    run = await sweep(server)
    assert len(server.calls) == 40 + 10
    assert "token budget was raised 4x for model" in caveats(run.models["model"])


@pytest.mark.parametrize(("check", "text"), [("Hm</think>OK", "It is about a sore knee."), ("OK", "Maren is")])
async def test_an_untagged_cut_reply_is_reasoning_only_from_a_model_that_thinks_untagged(server, check, text):
    server.check, server.answer = lambda call: check, in_turn(lambda call: completion(call, "Maren is", "length"))
    run = await sweep(server, records(1))
    assert texts(run) == [[text]]
    assert ("scored as they stood: 1" in summarize(run)) == (check == "OK")


@pytest.mark.parametrize(
    "filtered",
    [
        lambda call: error(400, code="content_filter"),
        lambda call: as_json({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        lambda call: "",
    ],
)
async def test_a_filtered_turn_is_empty_in_the_log_and_a_stand_in_on_the_wire(server, filtered):
    server.answer = in_turn(filtered)
    run = await sweep(server, [record(turns=2)])
    assert texts(run) == [["", "It is about a sore knee."]]
    assert server.calls[1].messages[2]["content"] == "(no reply)"


async def test_refused_fields_are_learnt_once_and_recorded(server):
    def picky(call):
        if "max_tokens" in call.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", param="max_tokens")
        if "seed" in call.body:
            return as_json([{"error": {"message": 'Invalid JSON payload received. Unknown name "seed"'}}], 400)
        return error(400, "`temperature` is deprecated for this model.") if "temperature" in call.body else "OK"

    server.check = server.answer = picky
    model = (await sweep(server, records(9))).models["model"]
    assert (len(server.checks), len(server.calls)) == (4, 9)
    assert set(server.calls[0].body) == {"model", "messages", "max_completion_tokens", "top_p"}
    assert {"temperature was dropped for model", "seed was dropped for model"} <= set(caveats(model))


@pytest.mark.parametrize(
    "message", ["max_tokens is too large: this model supports at most 9", "top_k is not supported"]
)
async def test_a_wrong_value_or_a_users_own_field_is_not_dropped(server, message):
    server.check = lambda call: error(400, message)
    with pytest.raises(ConfigError, match=message):
        await sweep(server, records(1), extra_body='{"top_k": 1}')
    assert {(check.body["top_k"], check.body["max_tokens"]) for check in server.checks} == {(1, 1200)}


async def test_three_providers_in_one_sweep(hosted):
    models = {name: {"provider": name, "id": f"{name}-x"} for name in ("openai", "claude", "gemini")}
    models["gemini"] |= {"max_tokens": 7, "extra_body": {"reasoning_effort": "low"}}
    await sweep(None, [record(0, turns=2), record(1)], model_a=None, models=models)
    sent = {(call.model, call.turn, "File 0" in call.first): call for call in hosted.calls}
    shared = {"model", "messages", "temperature"}
    assert set(sent["openai-x", 2, True].body) == shared | {
        "top_p",
        "seed",
        "max_completion_tokens",
        "prompt_cache_key",
    }
    assert set(sent["claude-x", 2, True].body) == shared | {"system", "max_tokens", "cache_control"}
    assert set(sent["gemini-x", 2, True].body) == shared | {"top_p", "max_tokens", "reasoning_effort"}
    assert "cache_control" not in sent["claude-x", 1, False].body  # A single turn would pay to write and never read.
    assert {hosted.sent_key(call.request).split("-")[0] for call in hosted.calls if call.model == "claude-x"} == {
        "ANTHROPIC"
    }


async def test_a_hosted_key_is_not_sent_to_another_address(hosted):
    async with Server() as other:
        with pytest.raises(ConfigError, match="api_key_env"):
            await sweep(None, records(1), models={"model": {"provider": "openai", "base_url": other.url}})
    assert not other.checks


async def test_claudes_blocks_and_usage(hosted):
    blocks = [{"type": "thinking", "thinking": "Maren"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 9}
    hosted.check = hosted.answer = lambda call: {"content": blocks, "stop_reason": "end_turn", "usage": usage}
    run = await sweep(None, records(1), model_a_provider="claude")
    assert (texts(run), run.history.ledger.bills["model"].usage) == ([["a\nb"]], Usage(642, 18, 40, 600))


async def test_geminis_hidden_thinking_is_counted(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    server.check = server.answer = lambda call: completion(call, "a") | {"usage": usage}
    assert (await sweep(server, records(1))).history.ledger.bills["model"].usage == Usage(
        30, 120, reasoning=114, cache_unknown=30
    )


@pytest.mark.parametrize(
    ("status", "headers", "body", "kind", "wait_s"),
    [
        (429, {"retry-after-ms": "250", "retry-after": "9"}, {}, Throttled, 0.25),
        (429, {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, Throttled, 0),
        (429, {}, [{"error": {"message": "quota", "details": [{"retryDelay": "17s"}]}}], Throttled, 17),
        (429, {"retry-after": "Wed, 21 Oct 2015 07:28:30", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, Throttled, 30),
        (402, {"retry-after": "1.5"}, {}, Throttled, 1.5),
        (400, {"x-should-retry": "true"}, {}, Retryable, None),
    ],
)
def test_hints(status, headers, body, kind, wait_s):
    fault = diagnose(status, headers, orjson.dumps(body))
    assert (type(fault), fault.wait_s) == (kind, wait_s)


async def test_models_draw_on_one_quota_only_if_they_name_it(server, monkeypatch):
    paced = set()

    async def admit(quota, *_):
        paced.add((quota, round(60 * quota.requests_per_s(), -1)))

    monkeypatch.setattr(Quota, "admit", admit)
    models = {"a": {"quota": "team"}, "b": {"quota": "team"}, "c": {"rpm": 300}, "d": {}}
    await sweep(server, records(1), model_a=None, models=models, quotas={"team": {"rpm": 100}}, rpm=200)
    assert sorted(rpm for _, rpm in paced) == [100, 200, 300]


@pytest.mark.parametrize("tables", [{"models": {"model": {"rpm": 300}}}, {"attacker": {"rpm": 300}}], ids=str)
async def test_a_models_limit_holds_in_both_of_its_roles(server, monkeypatch, tables):
    paced = set()

    async def admit(quota, *_):
        paced.add((quota, round(60 * quota.requests_per_s(), -1)))

    monkeypatch.setattr(Quota, "admit", admit)
    await sweep(server, records(1, attack=5), model_b="model", **tables)
    assert [rpm for _, rpm in paced] == [300]
