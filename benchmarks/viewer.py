"""Times `view` as its page uses it: from the start of the process to the first screen, then each kind of click."""

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.measure import peak_mb


async def time_viewer(run: Path, await_audit: bool = False) -> dict[str, float]:
    """In seconds, and `peak` in MB."""
    began, figures = time.monotonic(), {}
    command = sys.executable, "-m", "polar_async", "view", str(run), "--port", "0"
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=asyncio.subprocess.DEVNULL)
    assert process.stdout
    address = next(word for word in (await process.stdout.readline()).decode().split() if word.startswith("http"))
    async with aiohttp.ClientSession(address, raise_for_status=True) as session:

        async def get(*name: str) -> Any:
            async with session.get("/data", params=[("part", part) for part in name]) as response:
                return await response.json()

        async def choose(label: str) -> dict[str, Any]:
            model: dict[str, Any] = await get("model", label)
            await get("tables", label, "")
            await read(label, model["rows"][0][0])
            return model

        async def read(label: str, id: str) -> None:
            await get("conversations", label, id)
            await get("instance", label, id)

        await get("status")
        labels = (await get("overview"))["models"]
        model = await choose(labels[0])
        figures["first page"] = time.monotonic() - began
        await get("appendix")
        clicks = {
            "model": lambda: choose(labels[-1]),
            "domain": lambda: get("tables", labels[0], model["domains"][-1]),
            "conversation": lambda: read(labels[0], model["rows"][-1][0]),
            "search": lambda: get("search", labels[0], "not in any reply"),
        }
        for name, click in clicks.items():
            clicked = time.monotonic()
            await click()
            figures[name] = time.monotonic() - clicked
        while await_audit and any("Auditing" in bar["words"] for bar in (await get("status"))["progress"]):
            await asyncio.sleep(0.5)
        figures["audit"] = time.monotonic() - began
    figures["peak"] = peak_mb(process.pid)
    process.terminate()
    await process.wait()
    return figures
