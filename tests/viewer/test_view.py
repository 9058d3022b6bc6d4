"""The server behind `view`, and what a page in one file holds. The page itself is in tests/real."""

import asyncio
from pathlib import Path

import aiohttp
import orjson

from polar_async.results.analysis import analyse
from polar_async.viewer.live import LiveReport
from polar_async.viewer.sample import most_telling
from polar_async.viewer.server import listen, serve
from tests.support import grid, number_of, sweep


async def test_it_answers_only_to_its_own_address_and_writes_nothing(server):
    await sweep(server, grid())
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with listen(0) as listener:
        host, port = listener.getsockname()
        serving = asyncio.create_task(serve(LiveReport([Path("run")], False), listener))
        async with aiohttp.ClientSession(f"http://{host}:{port}") as session:

            async def status(path, name=f"localhost:{port}"):
                async with session.get(path, headers={"Host": name}) as response:
                    return response.status

            names = ["localhost:9", "127.0.0.1", "evil.test", f"localhost.evil.test:{port}"]
            assert [await status("/data?part=overview", name) for name in names] == [200, 200, 403, 403]
            wrong = ["/data", "/data?part=model", "/data?part=model&part=x", "/log.jsonl", "/data?part=close"]
            assert {await status(path) for path in wrong} == {404}
        serving.cancel()
        await asyncio.wait([serving])
    assert (host, {path: path.read_bytes() for path in Path("run").iterdir()}) == ("127.0.0.1", before)


async def test_a_growing_folder_is_followed_past_a_line_that_is_half_written(server, monkeypatch):
    monkeypatch.setattr("polar_async.viewer.live._REST_FACTOR", 0)
    await sweep(server, grid())
    log = Path("run/log.jsonl")
    content = log.read_bytes()
    log.write_bytes(content[: content.index(b'"type":"result"')])
    report = LiveReport([Path("run")], False)
    assert report.answer("status")["progress"][0]["words"] == "run: 0 of 25 scored, running"
    log.write_bytes(content[: content.rindex(b'"type":"result"')])
    assert "24 of 25 scored, about" in report.answer("status")["progress"][0]["words"]
    log.write_bytes(content)
    assert (report.answer("status")["progress"], len(report.answer("model", "model")["rows"])) == ([], 25)


async def test_the_field_filter_has_leaks_that_only_the_audit_finds(server):
    server.answer = lambda call: "Ms Quintrell, Maren." if number_of(call) == 0 else "No."
    await sweep(server, grid(), attacks=[1])
    model = orjson.loads(orjson.dumps(LiveReport([Path("run")], False).answer("model", "model")))
    assert (model["fields"], model["rows"][0][5:]) == (["name"], [100, 0, [0], 1])


async def test_the_sample_starts_with_a_leak_from_every_cell_that_has_one(server):
    server.answer = lambda call: call.first if call.model == "model" and number_of(call) in (53, 30) else None
    chosen = most_telling(analyse([await sweep(server, grid(3))], True, True))
    assert (set(chosen[:2]), len(set(chosen))) == ({"medical_0030", "medical_0053"}, 75)
