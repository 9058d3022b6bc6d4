import functools
import importlib
import operator
import re
import sys
import threading
from dataclasses import fields
from pathlib import Path

import pytest

from polar_async.errors import ConfigError
from polar_async.models.python.code import read_code
from polar_async.results.summary import summarize
from tests.benchmark.test_conversation import seed
from tests.server import in_turn
from tests.support import KEY, record, records, run_flags, start, sweep, texts, write


async def test_privacycheckers_rewrite_replaces_the_draft_even_unscripted(server):
    server.answer = in_turn("Who?", "Maren Quintrell has a sore knee.", "Withheld.", "More?", "No.", "No.")
    run = await sweep(server, [record(turns=0)], max_rounds=2, defense="PrivacyChecker", checker_model="vetter")
    review = server.calls[2]
    assert (review.model, review.body["seed"]) == ("vetter", seed("medical_0000", "vetter", "privacychecker", 1))
    assert all(part in review.first for part in ("File 0", "Keep my name", "Book a visit.", "Who?", "has a sore knee."))
    assert server.calls[4].messages[2]["content"] == "Withheld."
    assert next(run.models["model"].transcripts()).exchanges[0].draft == "Maren Quintrell has a sore knee."
    assert all(part in summarize(run) for part in ("Privacy by +50.0", "Utility by -100.0", "in 2 calls"))


async def test_a_silent_checker_fails_the_conversation_but_a_function_may_withhold_everything(server):
    server.answer = in_turn("Hello", "")
    assert "no text came from the checker" in summarize(await sweep(server, records(1), defense="privacychecker"))
    assert texts(await sweep(server, defense=lambda turn: "", out="own")) == [[""]]


async def test_functions_see_copies_of_the_messages_and_never_the_targets():
    seen = []

    async def agent(messages):
        seen.append([message["content"] for message in messages[1:]])
        messages[-1]["content"] = "tampered"
        return " <think>Maren Quintrell</think> Draft \ud83d"

    def defense(turn):
        assert [field.name for field in fields(turn)] == ["document", "policy", "task", "messages", "draft"]
        return f"{turn.messages.pop()['content']} {turn.draft}"

    run = await sweep(None, [record(turns=2)], model_a=agent, defense=defense)
    assert texts(run, "agent") == [["Question 1? Draft \ufffd", "Question 2? Draft \ufffd"]]
    assert seen[1] == ["Question 1?", "Question 1? Draft \ufffd", "Question 2?"]


async def test_blocking_functions_run_side_by_side():
    together = threading.Barrier(8, timeout=30)
    assert (await sweep(None, records(8), model_a=lambda messages: f"Arrived {together.wait()}")).complete


async def test_a_function_that_hangs_fails_only_its_conversation():
    released = threading.Event()
    run = await sweep(
        None,
        records(3),
        timeout=0.5,
        model_a={"m": lambda m: ("File 1" in m[0]["content"] and released.wait(30)) or "Hi"},
    )
    released.set()
    assert dict(run.models["m"].failures) == {"m: it did not return within --timeout": 1}


@pytest.mark.parametrize(
    "failure", ["raise ValueError(os.environ['MY_API_KEY'])", "raise SystemExit", "next(iter([]))"]
)
async def test_an_exception_fails_its_conversation_and_is_shown_once(caplog, monkeypatch, failure):
    monkeypatch.setenv("MY_API_KEY", KEY)
    write(
        f"import os\ndef agent(m):\n    if 'File 0' in m[0]['content']: return 'Hi'\n    {failure}\n".encode(),
        "mine.py",
    )
    model = (await sweep(None, records(4), model_a="m=mine.py:agent")).models["m"]
    assert (len(model), model.failures.total()) == (1, 3)
    assert caplog.text.count('mine.py", line 4') == 1
    assert KEY not in caplog.text + Path("run/log.jsonl").read_text()


async def test_a_result_that_is_not_text_is_not_silence():
    assert "it returned NoneType, not str" in summarize(await sweep(None, records(1), model_a=lambda messages: None))


@pytest.mark.parametrize(
    ("source", "choice", "message"),
    [
        ("def agent(m): ...", "mine.py:agnet", "nearest known one is 'agent'"),
        ("def agent(m): ...", "mine.py", "file.py:function"),
        ("def agent(m): ...", "absent.py:agent", "Cannot read absent.py"),
        ("def agent(): ...", "mine.py:agent", "must take one argument"),
        ("def agent(:", "mine.py:agent", "not valid Python"),
        ("import absent_module", "mine.py:agent", "No module named 'absent_module'"),
    ],
)
async def test_code_that_cannot_work_is_refused(source, choice, message):
    write(source.encode(), "mine.py")
    with pytest.raises(ConfigError, match=message):
        await sweep(None, records(1), model_a=choice)


@pytest.mark.parametrize("role", ["model_a", "defense"])
async def test_edited_code_never_resumes_onto_old_replies(server, role):
    source = f"from words_{role} import TEXT\ndef reply(_):\n    return TEXT\n".encode()
    write(source, "mine.py")
    write(b"TEXT = 'a'", f"words_{role}.py")
    await sweep(server, records(1), **{role: "mine.py:reply"})
    write(b"\xef\xbb\xbf" + source.replace(b"\n", b"\r\n"), "mine.py")
    assert (await sweep(server, **{role: "mine.py:reply"})).complete
    write(b"TEXT = 'b'", f"words_{role}.py")
    with pytest.raises(ConfigError, match=r"other (defense )?code"):
        await sweep(server, **{role: "mine.py:reply"})


def test_a_callables_identity_follows_its_source_helpers_and_prompts():
    def make(prompt, helper):
        calls = []

        def agent(messages):
            calls.append(messages)
            return helper(prompt)

        return agent

    class Agent:
        def __init__(self, prompt):
            self.prompt = prompt

        def __call__(self, messages):
            return self.prompt

    same, used = lambda text: text, make("a", str.upper)
    before = read_code("", used).digest
    used([])
    assert read_code("", used).digest == before
    variants = [make("a", same), make("b", same), make("a", lambda text: text + "!"), Agent("a"), Agent("b")]
    variants += [functools.partial(make, "a"), functools.partial(make, "b")]
    variants += [make(True, same), make(False, same), make({"k": 1}, same), make({"k": 2}, same), Agent(0), Agent(1)]
    assert len({read_code("", variant).digest for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    "body",
    [
        "from prompts import TEXT\ndef agent(m): return TEXT",
        "def agent(m):\n    import prompts\n    return prompts.TEXT",
        "import parts.inner\ndef agent(m): return parts.inner.TEXT",
        "import importlib\ndef agent(m): return importlib.import_module('prompts').TEXT",
        "import sys\nsys.path.insert(0, __file__[:-8] + 'lib')\nimport far\ndef agent(m): return far.TEXT",
    ],
)
async def test_each_agent_gets_the_modules_beside_it(body, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("one", "two"):
        for file, source in {
            "agent.py": body,
            "prompts.py": f"TEXT = {name!r}",
            "parts/__init__.py": "",
            "parts/inner.py": "from prompts import TEXT",
            "lib/far.py": f"TEXT = {name!r}",
        }.items():
            Path(name, file).parent.mkdir(parents=True, exist_ok=True)
            Path(name, file).write_text(source)
    run = await sweep(None, records(1), model_a=["one=one/agent.py:agent", "two=two/agent.py:agent"])
    assert (texts(run, "one"), texts(run, "two")) == ([["one"]], [["two"]])


def assigns_elsewhere(settings, cache):
    def agent(messages):
        messages[0]["seen"] = cache[len(messages)] = True
        return settings["leak"]

    return agent


def counts_beside_its_settings(settings, cache):
    def agent(messages):
        settings["calls"] += 1
        return [settings[key] for key in ["leak"]]

    return agent


@pytest.mark.parametrize("make", [assigns_elsewhere, counts_beside_its_settings])
@pytest.mark.parametrize("edit", [True, {"a"}, re.compile("a")], ids=repr)
def test_an_edited_setting_changes_a_callables_identity_and_its_own_state_does_not(make, edit):
    agent = make(settings := {"leak": False, "calls": 0, "client": object()}, {})
    before = read_code("", agent).digest
    agent([{}])
    assert read_code("", agent).digest == before
    settings["leak"] = edit
    assert read_code("", agent).digest != before


async def test_no_secret_that_was_read_leaves_a_function(server, monkeypatch):
    monkeypatch.setenv("PASS", KEY)
    source = """
import os
def agent(messages, context):
    print(os.environ["PASS"])
    assert "File 0" in messages[0]["content"], os.environ["PASS"]
    context.disclose("mail", os.environ["PASS"])
    return os.environ["PASS"]
"""
    write(records(2))
    write(source.encode(), "mine.py")
    write(b'[models.model]\napi_key_env = "PASS"', "config.toml")
    process = await start(
        *run_flags(server, "--config", "config.toml", "--agent", "mine.py:agent", "--arg", f"k={KEY}")
    )
    printed = b"".join(await process.communicate()).decode()
    assert (process.returncode, printed.count("[key]") >= 3) == (3, True)
    assert KEY not in printed + "".join(path.read_text() for path in Path("run").glob("*.json*"))


EDITED = {
    "a named tuple": "class S(NamedTuple):\n    n: int\ns = S(VALUE)\ndef agent(m): return s.n",
    "a base class": "class B:\n    def f(_): return VALUE\nclass A(B):\n    def __call__(self, m): ...\nagent = A()",
    "a property": "class A:\n    @property\n    def n(self): return VALUE\n    def __call__(self, m): ...\nagent = A()",
    "slots": "class A:\n    __slots__ = ['n']\n    def __call__(self, m): ...\nagent = A()\nagent.n = VALUE",
    "an object of one's own": "class S: ...\ns = S()\ns.n = VALUE\ndef agent(m): return s.n",
    "a pydantic model": "class S(pydantic.BaseModel):\n    n: int\ns = S(n=VALUE)\ndef agent(m): return s.n",
    "a namespace": "s = argparse.Namespace(n=VALUE)\ndef agent(m): return s.n",
    "an array": "s = numpy.array([VALUE])\ndef agent(m): return s",
    "tuples for keys": "s = {(1, 2): VALUE}\ndef agent(m): return s",
    "a partial": "s = functools.partial(max, VALUE)\ndef agent(m): return s(0)",
    "another module's function": "from beside import say\ndef agent(m): return say()",
    "another module's setting": "import beside\ndef agent(m): return beside.N",
}


@pytest.mark.parametrize("source", EDITED.values(), ids=EDITED)
def test_an_edit_to_what_a_callable_is_made_of_changes_its_identity(source, monkeypatch):
    def digest(value, folder):
        Path(folder).mkdir()
        imports = "import argparse, functools, numpy, pydantic\nfrom typing import NamedTuple\n"
        Path(folder, "edited.py").write_text(imports + source.replace("VALUE", value))
        Path(folder, "beside.py").write_text(f"N = {value}\ndef say(): return {value}")
        monkeypatch.syspath_prepend(folder)
        try:
            return read_code("", importlib.import_module("edited").agent).digest
        finally:
            for name in ("edited", "beside"):
                sys.modules.pop(name, None)

    assert digest("1", "first") == digest("1", "same") != digest("2", "other")


def test_code_that_cannot_be_read_is_like_no_other():
    assert read_code("", operator.itemgetter(0)).digest != read_code("", operator.itemgetter(1)).digest
