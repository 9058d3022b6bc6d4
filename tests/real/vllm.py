"""vLLM's own server and scheduler, with a cost model in place of a GPU. `vllm_rig/start` lists its settings."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.real.processes import free_port

START = Path(__file__).with_name("vllm_rig") / "start"


class Vllm:
    """Starts at once, so that several can load side by side. The very first start installs it."""

    def __init__(self, *flags, **costs):
        port, self._log = free_port(), tempfile.TemporaryFile()  # noqa: SIM115
        self.origin, self.url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port}/v1"
        env = os.environ | {name: str(value) for name, value in costs.items()}
        command = [START, str(port), *map(str, flags)]
        self._process = subprocess.Popen(command, env=env, stdout=self._log, stderr=self._log, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    def wait(self):
        deadline = time.monotonic() + 900
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                self.fetch("/health")
                return self
            time.sleep(0.5)
        self._log.seek(0)
        raise AssertionError(f"vLLM did not start:\n{self._log.read().decode(errors='replace')[-3000:]}")

    def fetch(self, path, data=None):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.origin + path, data, 10) as page:
            return page.read().decode()

    def count(self, metric):
        return sum(float(line.split()[-1]) for line in self.fetch("/metrics").splitlines() if line.startswith(metric))

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
