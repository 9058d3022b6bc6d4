"""What is kept beside the log never changes a result."""

import os
import pickle
import shutil
import struct
import zlib
from pathlib import Path

import pytest

import polar_async
from polar_async.store.follower import Follower
from tests.server import error
from tests.support import grid, number_of, sweep

LOG = Path("run/log.jsonl")


@pytest.fixture(autouse=True)
def _cache_everything(monkeypatch):
    monkeypatch.setattr("polar_async.store.follower.FEWEST_BYTES", 0)
    monkeypatch.setattr("polar_async.results.audits.FEWEST_CACHED", 1)


@pytest.fixture
async def rows(server):
    server.answer = lambda call: error(400) if number_of(call) == 3 and call.turn == 2 else call.first[-400:]
    await sweep(server, grid(), price={"model": (1, 1)})
    return polar_async.read("run").rows()


def without_cache():
    shutil.rmtree("run/cache")
    return Follower(LOG)


async def test_it_is_used_and_gives_what_the_log_gives(server, rows, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("polar_async.store.history.History.apply", None)
        patch.setattr("polar_async.results.audit_worker.examine", None)
        assert polar_async.read("run").rows() == rows
    older = Path("run/cache/history").read_bytes()
    server.answer = lambda call: None
    await sweep(server, repeats=2)
    Path("run/cache/history").write_bytes(older)
    cached, whole = Follower(LOG), without_cache()
    assert (vars(cached.history), cached.stamp) == (vars(whole.history), whole.stamp)


async def test_a_log_that_was_edited_or_cut_is_read_anew(rows, caplog):
    times, content = LOG.stat(), LOG.read_bytes()
    LOG.write_bytes(content.replace(b'"type":"result"', b'"type":"rezult"', 1))
    os.utime(LOG, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (len(polar_async.read("run").rows()), "is damaged at line" in caplog.text) == (len(rows) - 1, True)
    LOG.write_bytes(content[: content.index(b'"type":"result"')])
    assert polar_async.read("run").rows() == []


class Planted:
    def __reduce__(self):
        return os.mkdir, ("planted",)


def sealed(content):
    return zlib.crc32(content).to_bytes(4) + content


async def test_a_flipped_bit_changes_no_score(rows):
    whole = Path("run/cache/history").read_bytes()
    scores = [place for place in range(len(whole)) if whole.startswith(struct.pack(">d", 1.0), place)]
    assert scores
    for place in scores[:20]:
        Path("run/cache/history").write_bytes(whole[: place + 1] + b"\xe0" + whole[place + 2 :])
        assert polar_async.read("run").rows() == rows


@pytest.mark.parametrize("content", [b"", sealed(b"\x80\x04junk"), sealed(pickle.dumps(Planted()))])
async def test_a_damaged_or_planted_cache_is_passed_over(rows, content):
    for path in Path("run/cache").iterdir():
        path.write_bytes(content)
    assert polar_async.read("run").rows() == rows
    assert not Path("planted").exists()


async def test_other_processes_find_the_same(rows, monkeypatch):
    shutil.rmtree("run/cache")
    Path("run/cache").touch()  # Nothing can be written there.
    monkeypatch.setattr("polar_async.results.audits.FEWEST_A_PROCESS", 1)
    monkeypatch.setattr("polar_async.results.audits._cores", lambda: 2)
    monkeypatch.setattr("polar_async.results.audit_worker.examine", None)
    assert polar_async.read("run").rows() == rows


async def test_the_export_is_the_same_from_the_run_as_from_its_log(server):
    await sweep(server, grid(), defense="privacychecker")
    first = Path("run/details.json").read_bytes()
    await sweep(server, defense="privacychecker")
    assert Path("run/details.json").read_bytes() == first
