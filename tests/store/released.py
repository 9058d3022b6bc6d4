"""What the tests of released formats have in common."""

import contextlib
import time

from polar_async.models.batch import waves
from tests.batch_server import BatchServer
from tests.support import KEY, number_of


def answer(call):
    return "It is Maren Quintrell." if call.model == "model" and call.turn == 2 and number_of(call) % 2 else None


@contextlib.asynccontextmanager
async def server_as_it_was(data, monkeypatch):
    """When the folders in `data` were written, with the batch that one of them left open."""
    monkeypatch.setattr(waves, "QUIET_S", 0.03)
    async with BatchServer(answer=answer) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        running.batches["batch_0"] = {"id": "batch_0", "order": {}, "size": 5, "owner": KEY, "at": time.time()}
        running.files |= {"batch_0": (data / "batch/results.jsonl").read_bytes(), "batch_0-errors": b""}
        yield running
