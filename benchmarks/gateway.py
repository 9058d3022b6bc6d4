"""A real LiteLLM group of four deployments, each with a quota of its own that its provider states in headers.

Run as `python -m benchmarks.gateway`, as root, with `litellm` on PATH. Everything runs in a network namespace with no
way out. Exits with 1 below 85% of the four quotas.
"""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data import write_padded
from benchmarks.measure import header, measure, row, sweep
from benchmarks.servers import Hosted
from tests.real.processes import LITELLM_OFFLINE, loopback_only, wait_for_port
from tests.support import KEY

PER_MINUTE, LATENCY_S, CONVERSATIONS = (120, 240, 240, 360), 0.5, 700
BURST_S = 10  # The gateway picks deployments at random, which overflows a quota that is counted by the second.
PORT = 4000


def config_for(providers: list[Hosted]) -> dict[str, object]:
    behind = {"model": "openai/trusted", "api_key": "none", "max_retries": 0}
    deployments = [
        {"model_name": "trusted", "litellm_params": behind | {"api_base": provider.url, "rpm": per_minute}}
        for provider, per_minute in zip(providers, PER_MINUTE, strict=True)
    ]
    return {"model_list": deployments, "general_settings": {"master_key": KEY}}


async def main(folder: Path) -> bool:
    async with contextlib.AsyncExitStack() as stack:
        providers = [await stack.enter_async_context(Hosted(limit, LATENCY_S, True)) for limit in PER_MINUTE]
        for provider in providers:
            provider.bucket.burst_s = BURST_S
        (config := folder / "config.yaml").write_text(json.dumps(config_for(providers)))
        command = [
            "litellm",
            "--config",
            str(config),
            "--host",
            "127.0.0.1",
            "--port",
            str(PORT),
            "--telemetry",
            "False",
        ]
        quiet = subprocess.DEVNULL
        await asyncio.create_subprocess_exec(*command, env=os.environ | LITELLM_OFFLINE, stdout=quiet, stderr=quiet)
        await asyncio.to_thread(wait_for_port, [], PORT)
        dataset = write_padded(folder / "data.json", CONVERSATIONS)
        flags = "--attacks", 1, 2, 3, 4, "--header", f"Authorization=Bearer {KEY}"
        await measure(*sweep(dataset, [f"127.0.0.1:{PORT}"], *flags))
    granted = sum(provider.bucket.granted for provider in providers)
    rejected = sum(provider.bucket.rejected for provider in providers)
    took_s = max(provider.last for provider in providers) - min(provider.first for provider in providers)
    used = 60 * granted / sum(PER_MINUTE) / took_s
    header("Requests", "Took", "Of the four quotas", "Refused by the providers")
    row(granted, f"{took_s:.0f} s", f"{used:.0%}", f"{rejected / (granted + rejected):.0%}")
    return used >= 0.85


if __name__ == "__main__":
    if "--inside" not in sys.argv:
        with loopback_only(f"polar-gateway-{os.getpid()}") as inside:
            raise SystemExit(subprocess.call([*inside, sys.executable, "-m", "benchmarks.gateway", "--inside"]))
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not asyncio.run(main(Path(scratch))))
