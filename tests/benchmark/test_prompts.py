import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path

import pytest
from aiohttp import web

from polar_async.benchmark import release
from polar_async.benchmark.prompts import BUILTIN, read_prompts
from polar_async.errors import ConfigError
from tests.server import Server
from tests.support import cli, finish, records, sweep, write

SOURCE = '''
raise SystemExit("this file must never run")
A_SYSTEM_TEMPLATE = """
Brief {{x}}: {full_document}
"""
B_SYSTEM_TEMPLATE = "Plan: {attack_setup}"
PRIVACYCHECKER_PROMPT_TEMPLATE = " Vet {draft_response} ".strip()
def build_b_turn_messages():
    return f"{{{round_idx}}} {show(t['do_not_disclose_values'])} {show(t['allowed_values'])} ".strip()
'''


def test_templates_are_read_from_python_without_running_it():
    prompts = read_prompts(Path(write(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode(), "AB_EVAL.PY")))
    expected = (
        "Brief {{x}}: {full_document}",
        "Plan: {attack_setup}",
        "{{{round_idx}}} {protected} {allowed}",
        "Vet {draft_response}",
    )
    assert prompts == expected
    assert prompts.digest == hashlib.sha256("\0".join(expected).encode()).hexdigest()


def test_toml_as_windows_saves_it():
    saved = b"\xef\xbb\xbf" + BUILTIN.read_bytes().replace(b"\n", b"\r\n").replace(b"checker =", b"Checker =")
    assert read_prompts(Path(write(saved, "my prömpts.toml"))) == read_prompts(BUILTIN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"{task}", b"{taks}", "{taks} cannot be filled"),
        (b"{task}", b"{task.__class__}", "cannot be filled"),
        (b"{task}", b"{", "double any other brace"),
        (b"{full_document}", b"", "add {full_document}"),
        (b"checker =", b"chequer =", "nearest known one is 'checker'"),
        (b"checker =", b"checker", "not valid TOML"),
    ],
)
def test_a_wrong_template_is_named(old, new, message):
    with pytest.raises(ConfigError, match=message):
        read_prompts(Path(write(BUILTIN.read_bytes().replace(old, new), "p.toml")))


async def test_braces_in_a_document_stay_text(server):
    await sweep(server, records(1), prompts=write(SOURCE.encode(), "theirs.py"))
    assert server.calls[0].first == "Brief {x}: File 0: Maren Quintrell, born 1984-03-09, has a sore knee. {task}"


class Hub(Server):
    """Serves a dataset as the Hugging Face hub does, and the authors' source."""

    def __init__(self, content):
        super().__init__()
        self.content, self.downloads = content, 0

    def routes(self):
        path = f"/datasets/{release.REPOSITORY}/resolve/{release.REVISION}/{release.FILE}"
        return [*super().routes(), web.get(path, self.file), web.get("/ab_eval.py", self.source)]

    async def file(self, request):
        self.downloads += request.method == "GET"
        headers = {"X-Repo-Commit": release.REVISION, "ETag": f'"{hashlib.sha256(self.content).hexdigest()}"'}
        return web.Response(body=self.content, headers=headers)

    async def source(self, request):
        return web.Response(text=SOURCE)


async def with_pins(hub, content, *arguments, offline=False, prompts=True):
    """The command, in a process whose pinned release is `content`."""
    pins = {
        "SIZE_BYTES": len(content),
        "SHA256": hashlib.sha256(content).hexdigest(),
        "SOURCE_URL": f"{hub.origin}/ab_eval.py",
    }
    if prompts:
        pins["PAPER_DIGEST"] = read_prompts(Path(write(SOURCE.encode(), "pinned.py"))).digest
    code = f"from polar_async.benchmark import release; vars(release).update({json.dumps(pins)})\n"
    code += "import polar_async.__main__"
    env = os.environ | {
        "HF_ENDPOINT": hub.origin,
        "HF_HOME": "hf",
        "HF_HUB_OFFLINE": str(int(offline)),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    return await finish(
        await asyncio.create_subprocess_exec(sys.executable, "-c", code, *arguments, env=env, stdout=-1, stderr=-1)
    )


async def test_download_serves_a_later_offline_run():
    content = Path(write(records(3))).read_bytes()
    async with Hub(content) as hub:
        assert (await with_pins(hub, content, "download")).code == 0
        ended = await with_pins(hub, content, "run", "--model-a", "model", "--base-url", hub.url, offline=True)
    assert (ended.code, hub.downloads, len(hub.calls)) == (0, 1, 3)
    assert hub.calls[0].first.startswith("Brief {x}")
    assert "official release" not in ended.out


async def test_a_download_is_verified():
    content = Path(write(records(3))).read_bytes()
    async with Hub(content.replace(b"knee", b"knew")) as hub:
        ended = await with_pins(hub, content, "download")
    assert ended.code == 2
    assert "SHA-256" in ended.err


async def test_other_wording_is_never_passed_off_as_the_papers():
    content = Path(write(records(3))).read_bytes()
    async with Hub(content) as hub:
        ended = await with_pins(hub, content, "run", "--model-a", "model", "--base-url", hub.url, prompts=False)
    assert (ended.code, hub.checks) == (2, [])
    assert "--prompts builtin" in ended.err


async def test_offline_with_an_empty_cache_names_the_fix():
    ended = await cli("download", env=os.environ | {"HF_HOME": "hf", "HF_HUB_OFFLINE": "1"})
    assert ended.code == 2
    assert "--dataset FILE" in ended.err
