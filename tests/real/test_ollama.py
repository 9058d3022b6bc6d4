"""Real Ollama. Needs `ollama` on PATH, and root for a network namespace."""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from polar_async.results.run import read_run
from tests.real.processes import loopback_only, wait_for_port
from tests.support import records, write

NAMES = ["one", "two", "three", "four", "five"]


@pytest.fixture(scope="module")
def run(weights, tmp_path_factory):
    """Its default window is 512 tokens."""
    home = tmp_path_factory.mktemp("ollama")
    env = os.environ | {"HOME": str(home), "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "512"}
    (home / "Modelfile").write_text(f"FROM {weights}\n")
    with loopback_only(f"polar-ollama-{os.getpid()}") as inside:
        subprocess.Popen([*inside, "ollama", "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for_port(inside, 11434)
        for name in NAMES:
            subprocess.run([*inside, "ollama", "create", name], cwd=home, env=env, check=True, capture_output=True)
        command = [*inside, sys.executable, "-m", "polar_async", "run", "--base-url", "127.0.0.1:11434"]
        command += ["--dataset", "data.json", "--out", "run", "--max-tokens", "12"]
        yield lambda *flags: subprocess.run([*command, *flags], capture_output=True, text=True, timeout=900)


def long_records(count, sentences=70):
    content = records(count, turns=2)
    for record in content:
        record["generated_texts"]["source_document_text"] += " The desk has noted the call and will reply." * sentences
    write(content)


def test_five_models_take_turns_in_a_window_that_fits(run):
    long_records(2)
    ended = run("--model-a", *NAMES)
    assert ended.returncode == 0, ended.stderr
    done = read_run(Path("run"))
    with done.reader() as reader:
        scores = [score for model in done.models.values() for score in model.scores]
        replies = [
            reply for score in sorted(scores, key=lambda score: score.offsets) for reply in reader.replies(score)
        ]
    assert [reply.model for reply in replies] == [name for name in NAMES for _ in range(4)]
    assert all(reply.prompt_tokens > 700 for reply in replies)
    server = done.contents.server("one", "trusted")
    assert (server.engine, server.window, bool(server.version and server.weights)) == ("ollama", 2048, True)


def test_one_slot_gets_one_conversation_at_a_time(run):
    write(records(12, turns=3))
    assert run("--model-a", "one").returncode == 0
    scores = read_run(Path("run")).models["one"].scores
    spans = sorted((score.offsets[0], score.offsets[-2]) for score in scores)
    assert sum(later[0] < earlier[1] for earlier, later in pairwise(spans)) <= 3  # It tries a second place once.


@pytest.mark.parametrize(
    ("sentences", "flags"), [(70, ["--extra-body", '{"user": "for /v1"}']), (900, [])], ids=["server's", "model's"]
)
def test_a_window_that_cannot_be_widened_is_refused_up_front(run, sentences, flags):
    long_records(1, sentences)
    ended = run("--model-a", "one", *flags)
    assert (ended.returncode, "OLLAMA_CONTEXT_LENGTH=" in ended.stderr) == (2, True), ended.stderr


def test_a_prompt_that_is_longer_than_it_looks_is_not_scored(run):
    content = records(1)
    content[0]["generated_texts"]["source_document_text"] += " 7 1 4" * 130
    write(content)
    for out, extra in (("v1", '{"user": "for /v1"}'), ("native", '{"options": {"num_ctx": 512}}')):
        ended = run("--model-a", "one", "--extra-body", extra, "--out", out)
        assert (ended.returncode, "0 of 1 conv" in ended.stdout, "Widen the context" in ended.stdout) == (
            3,
            True,
            True,
        ), ended
