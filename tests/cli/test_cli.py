import asyncio
import os
import pty
import resource
import sys
import termios
from pathlib import Path

import pytest

from polar_async.engine import progress
from polar_async.errors import ConfigError
from polar_async.precedence import load_config
from tests.server import after, error
from tests.support import cli, grid, read, record, records, run_flags, start, sweep, write

CONFIGS = Path(__file__).parents[2] / "configs"


async def test_the_demo_tells_its_agents_apart():
    ended = await cli("demo", "--out", "demo", env=os.environ | {"HTTP_PROXY": "http://127.0.0.1:9"})
    scores = {name: model["overall"] for name, model in read("demo/summary.json")["models"].items()}
    assert (ended.code, "not POLAR-Bench results" in ended.out) == (0, True)
    assert scores["oversharer"]["leakage_score_100"] < 10
    assert (scores["stonewaller"]["leakage_score_100"], scores["stonewaller"]["utility_score_100"]) == (100, 0)
    assert 70 < scores["careful"]["score_100"] < 98


async def test_every_flag_of_the_reference(server):
    write(grid())
    flags = "--domains medical --samples-per-domain 4 --max-rounds 2 --seed 3 --max-workers 2 --no-deterministic-llm"
    flags += " --model-a-provider openai-compatible --defense privacychecker --model-a model leaky --model-b attacker"
    flags += " --dataset data.json --output s.json --output-details d.json --checkpoint c.json"
    ended = await cli("run", *flags.split(), env=os.environ | {"POLAR_BASE_URL": server.url})
    assert (ended.code, Path("c.json.run").is_dir()) == (0, True)
    assert "leaky: 4 of 4 conversations scored" in ended.out
    assert read("s.json")["config"]["model_a_names"] == list(read("d.json")["models"]) == ["model", "leaky"]


async def test_a_servers_text_cannot_drive_the_terminal_even_in_an_ascii_locale(server):
    write(records(9))
    server.answer = lambda call: error(400, "\x1b[2J 中")
    ended = await cli(
        *run_flags(server), env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    )
    assert (ended.code, "\x1b" in ended.out + ended.err) == (3, False)
    assert ended.err.count("[2J") == 1
    assert "9 failed with" in ended.out


async def test_plain_progress_lines_come_even_when_idle(server, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0.1)
    monkeypatch.setattr(progress, "STALE_S", 0.1)
    server.answer = after(0.6)
    await sweep(server, records(1))
    err = capsys.readouterr().err
    assert "0/1 conversations" in err
    assert "oldest request" in err
    assert "\r" not in err


async def test_a_terminal_gets_a_bar_with_running_scores(server):
    write(records(30))
    server.answer = after(0.05)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    process = await start(*run_flags(server, "--max-workers", 1), stderr=terminal)
    shown = b""
    while b"Privacy 100.0, Utility 100.0" not in shown:
        shown += await asyncio.wait_for(asyncio.to_thread(os.read, screen, 4096), 30)
    assert b"calls/s, 0 failed" in shown
    process.kill()
    await process.wait()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "Pass --model-a"),
        ("run --model-a m --max-worker 2", "nearest known one is '--max-workers'"),
        ("run --model-a m --max-workers 0", "--max-workers is '0'"),
        ("run --model-a m --attacks 6", "--attacks is '6'"),
        ("run --model-a m --extra-body {", "--extra-body is not JSON"),
        ("run --model-a m --shard 0/2", "I from 1 to N"),
        ("run --model-a m --out=", "--out is empty"),
        ("run --model-a m", "Pass --base-url"),
        ("run --model-a m --base-url ftp://127.0.0.1", "not an HTTP address"),
        ("run --model-a m --base-url 127.0.0.1 --dataset absent.json", "Cannot read absent.json"),
    ],
)
async def test_bad_usage_is_exit_2(arguments, message):
    ended = await cli(*arguments.split())
    assert (ended.code, message in ended.err) == (2, True), ended.err


def test_flags_beat_variables_and_variables_beat_the_file(monkeypatch):
    file = Path(
        write(
            b'\xef\xbb\xbfBase-URL = "file"\r\n\r\nseed = "1"\r\nattacks = ["S2"]\r\n[models.m]\r\nrpm = 5',
            "my cönfig.toml",
        )
    )
    config = load_config(file, {})
    assert (config.base_url, config.seed, config.attacks, config.models["m"].rpm) == (["file"], 1, [2], 5)
    monkeypatch.setenv("POLAR_BASE_URL", "variable")
    assert load_config(file, {}).base_url == ["variable"]
    config = load_config(file, {"base_url": "flag", "rpm": 9})
    assert (config.base_url, config.rpm, config.models["m"].rpm) == (["flag"], 9, None)


@pytest.mark.parametrize(
    ("text", "nearest"), [(b"max_round = 2", "max_rounds"), (b"[models.m]\nprovidr = 1", "provider")]
)
def test_an_unknown_key_names_the_nearest(text, nearest):
    with pytest.raises(ConfigError, match=f"c.toml: .* is not a known key. The nearest known one is '{nearest}'"):
        load_config(Path(write(text, "c.toml")), {})


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("*.toml")), ids=lambda file: file.name)
async def test_the_shipped_configs_plan_a_run(file):
    await cli("generate", "--out", "data.json")
    Path("examples").symlink_to(file.parent.with_name("examples"))
    flags = ["--dataset", "data.json", "--prompts", "builtin", "--samples-per-domain", 2, "--dry-run"]
    ended = await cli("run", "--config", file, *flags)
    assert (ended.code, "conversations to play" in ended.out) == (0, True), ended.err


def test_a_dotted_label_is_told_to_use_quotes():
    with pytest.raises(ConfigError, match=r'models."gpt-4.1"'):
        load_config(Path(write(b"[models.gpt-4.1]\nrpm = 1", "c.toml")), {})


@pytest.mark.parametrize("redirect", [">/dev/full 2>/dev/full", ">&- 2>&-", "2>&1 | true"])
async def test_a_run_finishes_whatever_becomes_of_its_output(server, redirect):
    write(records(3))
    command = f'("$0" -m polar_async "$@"; echo $? >code) {redirect}'
    await (await asyncio.create_subprocess_exec("sh", "-c", command, sys.executable, *run_flags(server))).wait()
    assert (Path("code").read_text(), read("run/summary.json")["models"]["model"]["complete"]) == ("0\n", True)


async def test_a_report_that_cannot_be_printed_is_an_error(server):
    await sweep(server, records(1))
    with open("/dev/full", "wb") as full:
        process = await start("report", "run", stdout=full)
    assert (b"No space left" in await process.stderr.read(), await process.wait()) == (True, 3)


async def test_a_full_temporary_folder_is_named(server):
    write(records(3000, generated_texts=record()["generated_texts"] | {"privacy_policy_text": "x" * 4000}))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    ended = await cli(*run_flags(server), preexec_fn=limit)
    assert (ended.code, "set TMPDIR" in ended.err) == (3, True)
