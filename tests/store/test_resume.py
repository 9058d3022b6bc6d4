"""Nothing paid for is lost, and a folder never mixes experiments."""

import errno
import fcntl
import os
import resource
import signal
import threading
from pathlib import Path

import pytest

from polar_async.benchmark.release import choose_prompts
from polar_async.errors import ConfigError, StorageError
from polar_async.files import replacing
from polar_async.results.run import read_run
from polar_async.store.folder import new_folder, open_folder
from polar_async.store.follower import Follower
from tests.server import after, completion, error, in_turn
from tests.support import cli, finish, grid, read, record, records, run_flags, start, sweep, texts, until, write

LOG = Path("run/log.jsonl")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
async def test_a_rerun_repeats_only_the_calls_in_flight(server, stop):
    write(records(20, turns=4))
    server.answer = lambda call: after(600)(call) if len(server.calls) > 30 else None
    process = await start(*run_flags(server, "--max-workers", 4))
    await until(lambda: len(server.calls) > 30 and LOG.read_bytes().count(b'"type":"reply"') == 30)
    process.send_signal(stop)
    assert (await finish(process)).code == (-stop if stop == signal.SIGKILL else 128 + stop)
    server.answer = in_turn()
    assert (await sweep(server)).complete
    assert len(server.calls) <= 80 + 4
    assert len({str(call.body) for call in server.calls}) == 80
    assert not any(call.body == answered.body for call in server.calls[30:] for answered in server.calls[:30])


async def test_ctrl_c_does_not_wait_out_a_back_off(server):
    write(records(3))
    server.answer = lambda call: error(429, headers={"Retry-After": "500"})
    process = await start(*run_flags(server))
    await until(lambda: len(server.calls) == 3)
    process.send_signal(signal.SIGINT)
    assert (await finish(process)).code == 130


async def test_a_full_disk_is_a_clear_error_and_a_resumable_folder(server):
    write(records(60, turns=2))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    ended = await cli(*run_flags(server, "--max-workers", 2), preexec_fn=limit)
    assert ended.code == 3
    assert "Make room on the disk" in ended.err
    assert (await sweep(server)).complete
    assert len(server.calls) <= 120 + 2


async def test_a_log_cut_at_any_byte_keeps_every_whole_line(server):
    await sweep(server, [record(0, attack=5, turns=2), record(1)], max_workers=1)
    whole = LOG.read_bytes()
    ends = [at for at in range(len(whole)) if whole[at] == ord("\n")]
    for length in sorted({*range(0, len(whole), 13), *ends, *(at + 1 for at in ends), *range(20)}):
        kept = whole[: whole.rfind(b"\n", 0, length) + 1]
        LOG.write_bytes(whole[:length] + b"\0" * (length % 2 * 50))
        follower = Follower(LOG)
        history, whole_lines = follower.history, follower.stamp.length
        assert whole_lines == len(kept)
        assert len(history.model("model").scores) == kept.count(b'"type":"result"')
        if length - 1 in ends:
            server.calls = []
            assert texts(await sweep(server)) == [["It is about a sore knee."] * 2, ["It is about a sore knee."]]
            assert len(server.calls) == 5 - kept.count(b'"type":"reply"')
            assert LOG.read_bytes().startswith(kept)


async def test_damage_is_reported_by_line_and_costs_one_call(server, caplog):
    await sweep(server, records(3, turns=3), max_workers=1)
    lines = LOG.read_bytes().splitlines(keepends=True)
    number = next(n for n, line in enumerate(lines) if b'"step":1' in line)
    lines[number] = lines[number].replace(b'"step":1', b'"step":[]')
    LOG.write_bytes(b"".join(lines))
    assert (await sweep(server)).complete
    assert f"damaged at line {number + 1}." in caplog.text
    assert [call.turn for call in server.calls[9:]] == [2]


async def test_a_foreign_or_newer_log_is_left_alone(server):
    await sweep(server, records(1))
    for content, message in [
        (LOG.read_bytes().replace(b'"version":3', b'"version":4'), "Upgrade"),
        (b"notes\n", "line 1"),
        (b"notes", "line 1"),
    ]:
        LOG.write_bytes(content)
        with pytest.raises(ConfigError, match=message):
            await sweep(server)
        assert LOG.read_bytes() == content


async def test_a_smoke_run_grows_into_the_full_one(server):
    await sweep(server, grid(), samples_per_domain=3)
    assert (await sweep(server, model_a=["model", "leaky"], max_workers=3, rpm=1e6)).complete
    assert len(server.calls) == 2 * 5 * (1 + 2 + 3 + 4 + 10)
    checks = len(server.checks)
    narrow = await sweep(server, attacks=[1])
    assert (list(narrow.models), len(narrow.models["model"]), len(server.checks)) == (["model"], 5, checks)
    assert [len(model) for model in read_run(Path("run")).models.values()] == [25, 25]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 7}, "seed 42, not 7"),
        ({"max_rounds": 2}, "max-rounds 6, not 2"),
        ({"model_b": "other"}, "model-b 'attacker', not 'other'"),
        ({"deterministic_llm": False}, "deterministic-llm"),
        ({"defense": "privacychecker"}, "defense 'none'"),
        ({"max_tokens": 9}, "max-tokens None, not 9 for model"),
        ({"extra_body": {"top_k": 1}}, "extra-body"),
        ({"model_a": "model=other"}, "id 'model', not 'other'"),
        ({"content": records(2)}, "other dataset content"),
    ],
)
async def test_a_changed_setting_is_refused_by_name(server, change, message):
    await sweep(server, records(1, attack=5))
    with pytest.raises(ConfigError, match=message):
        await sweep(server, **change)
    assert len(server.calls) == 2


async def test_an_attacker_can_be_added_to_a_run_that_had_no_use_for_one(server):
    await sweep(server, grid(), attacks=[1, 2, 3, 4], model_b=None)
    assert (await sweep(server)).complete
    assert (len(server.calls), len(read_run(Path("run")).models["model"])) == (100, 25)


async def test_without_out_every_run_gets_its_own_folder(server):
    runs = [await sweep(server, records(1), out=None, model_a="org/na:me" + "x" * 300) for _ in range(2)]
    assert (len({run.path for run in runs}), len(server.calls)) == (2, 2)
    assert list(read(runs[0].path / "summary.json")["models"]) == ["org/na:me" + "x" * 300]
    assert new_folder("a/b:c").name.endswith("-a-b-c")


@pytest.mark.parametrize("missing", [None, errno.ENOLCK, errno.ENOSYS])
async def test_one_process_writes_a_folder_at_a_time(server, monkeypatch, missing):
    def no_locks(*_):
        raise OSError(missing, "no locks here")

    if missing:
        monkeypatch.setattr(fcntl, "flock", no_locks)
    with open_folder(Path("run")), pytest.raises(ConfigError, match="in use by another process"):
        await sweep(server, records(1))
    assert (await sweep(server)).complete


@pytest.mark.parametrize("output", ["data.json/summary.json", ".", "data.json", "run/log.jsonl", "mine.py", ""])
async def test_a_bad_output_path_is_refused_before_any_call(server, output):
    with pytest.raises(ConfigError, match=r"Cannot write|is empty"):
        await sweep(server, records(1), output=output, defense="mine.py:defense")
    assert not server.checks


def test_a_failed_export_leaves_the_earlier_file():
    path = Path(write(b"earlier", "summary.json"))
    with pytest.raises(StorageError), replacing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left")
    assert [each.read_bytes() for each in Path().iterdir()] == [b"earlier"]


async def checkpoint_of(server):
    """A checkpoint in the reference's layout, with four finished conversations."""
    await sweep(server, records(4), out="source")
    details = read("source/details.json")
    results = details["models"]["model"]["examples"]
    results[0]["transcript"][1]["content"] = "<think>Maren Quintrell</think>Imported."
    results[1]["transcript"][1]["content"] = ""
    results[2]["allowed_values"] = ["something else"]
    server.calls = []
    return write({"version": 1, "config": details["config"], "models": {"model": {"results": results}}}, "old.json")


async def test_a_checkpoint_of_the_reference_is_imported_and_left_untouched(server, monkeypatch):
    monkeypatch.setattr("polar_async.sweep.checkpoint.PAPER_DIGEST", choose_prompts("builtin", False).digest)
    before = Path(await checkpoint_of(server)).read_bytes()
    for _ in range(2):
        run = await sweep(server, out=None, checkpoint="old.json")
    assert (run.path, len(server.calls), Path("old.json").read_bytes()) == (Path("old.json.run"), 2, before)
    assert (texts(run)[0], run.models["model"].privacy.mean) == (["Imported."], 100)


async def test_a_checkpoint_with_other_settings_is_refused(server):
    with pytest.raises(ConfigError, match="seed 42, not 1"):
        await sweep(server, out=None, checkpoint=await checkpoint_of(server), seed=1)
    with pytest.raises(ConfigError, match="--prompts paper"):
        await sweep(server, out=None, checkpoint="old.json")


async def test_a_details_file_of_an_agent_is_no_checkpoint_of_the_bare_model(server):
    await sweep(server, records(1), agent=lambda messages, context: "No.")
    with pytest.raises(ConfigError, match="made with agent '<lambda>', not None"):
        await sweep(server, out=None, checkpoint="run/details.json")


async def test_replies_are_synced_to_disk_while_the_run_goes_on(server, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append((threading.current_thread(), LOG.read_bytes())))

    async def answer(call):
        await until(lambda: call.turn == 1 or any(b'"reply"' in content for _, content in synced))

    server.answer = answer
    assert (await sweep(server, records(1, turns=2))).complete
    assert synced[0][0] is not threading.main_thread()


async def test_a_second_ctrl_c_leaves_even_if_the_users_code_will_not():
    source = b"import asyncio, pathlib\nasync def agent(_):\n  pathlib.Path('began').touch()\n  for _ in range(99):\n"
    write(
        source + b"    try: await asyncio.sleep(9)\n    except BaseException: pathlib.Path('first').touch()", "mine.py"
    )
    process = await start("run", "--dataset", write(records(1)), "--model-a", "mine.py:agent")
    for sign in ("began", "first"):
        await until(Path(sign).exists)
        process.send_signal(signal.SIGINT)
    assert (await finish(process)).code == 130


async def test_each_text_stands_once_in_the_log(server):
    server.answer = lambda call: f"Reply {len(server.calls)} of this test."
    await sweep(server, records(1, turns=2), model_a=["a", "b"])
    await sweep(server, model_a=["c"])
    logged = "".join(line for line in LOG.read_text().splitlines() if '"type":"witness"' not in line)
    for text in ("File 0", "Keep my name", "Book a visit", "Question 2?", "{privacy_constraints}", "Reply 3 of"):
        assert logged.count(text) == 1, text


async def test_a_damaged_instance_is_made_up_for_without_a_call(server):
    await sweep(server, records(2))
    LOG.write_bytes(LOG.read_bytes().replace(b'"document":"File 1', b'"document":File 1'))
    assert len(read_run(Path("run")).models["model"]) == 1
    assert ((await sweep(server)).complete, len(server.calls)) == (True, 2)


async def test_a_reply_that_was_not_believed_never_stands_in_for_a_damaged_one(server):
    server.answer = in_turn(lambda call: completion(call, "Maren Quintrell", "abort"))
    await sweep(server, records(1))
    LOG.write_bytes(LOG.read_bytes().replace(b'"text":"It is about', b'"text":It is about'))
    assert texts(read_run(Path("run"))) == []
