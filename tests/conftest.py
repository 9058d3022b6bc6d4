import os

import pytest
from hypothesis import settings

from polar_async.models import retries
from tests.server import Server

REAL_BACKOFF_S = retries.FIRST_BACKOFF_S

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("quick")


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a test often waits for a server or a process."""
    return os.cpu_count() + 1


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's keys or proxies, or waits out a real back-off."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_BASE_URL", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("polar_async.scrubbing._known", {})
    monkeypatch.setattr(retries, "FIRST_BACKOFF_S", 0.002)


@pytest.fixture
async def server():
    async with Server() as running:
        yield running


@pytest.fixture
def real_pauses(isolated, monkeypatch):
    """For tests on a fake clock, where a back-off costs nothing."""
    monkeypatch.setattr(retries, "FIRST_BACKOFF_S", REAL_BACKOFF_S)
