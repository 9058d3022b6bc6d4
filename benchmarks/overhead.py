"""A full-size sweep against an instant endpoint, beside a bare aiohttp loop and an SDK script.

Run as `python -m benchmarks.overhead`. Exits with 1 past twice the bare loop's CPU, or 200 MB,
or 500 MB with a crowd in flight.
"""

import asyncio
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.data import FULL, write_padded
from benchmarks.measure import Figures, header, measure, row, sweep
from benchmarks.servers import Hosted, Instant

ROUNDS = 3
CROWD = 4000
AGENT = "async def agent(messages, context):\n    return await context.ask(messages)\n"


async def main(folder: Path) -> bool:
    dataset = write_padded(folder / "full.json", FULL)
    (folder / "mine.py").write_text(AGENT)
    agent = "--agent", f"{folder}/mine.py:agent"
    runs: dict[str, list[Figures]] = {}
    async with Instant() as server:
        for _ in range(ROUNDS):
            for name, arguments in {
                "bare aiohttp loop": ["-m", "benchmarks.peers.bare_loop", dataset, server.url, server.url],
                "polar-async run": sweep(dataset, [server.url]),
                "… through a pass-through `--agent`": sweep(dataset, [server.url], *agent),
                "AsyncOpenAI script": ["-m", "benchmarks.peers.sdk_script", dataset, server.url],
            }.items():
                runs.setdefault(name, []).append(await measure(*arguments))
    header("Client", "CPU", "Against the bare loop", "Wall", "Peak memory")
    ratios = {}
    for name, figures in runs.items():
        ratios[name] = median(f.cpu_s / bare.cpu_s for f, bare in zip(figures, runs["bare aiohttp loop"], strict=True))
        wall_s, cpu_s, peak_mb = (median(column) for column in list(zip(*figures, strict=True))[:3])
        row(name, f"{cpu_s:.1f} s", f"{ratios[name]:.2f}x", f"{wall_s:.1f} s", f"{peak_mb:.0f} MB")
    async with Hosted(10**9, latency_s=4, headers=False) as server:
        crowded = await measure(*sweep(dataset, [server.url], *agent, "--max-workers", CROWD, "--attacks", 1, 2, 3))
    print(f"\nWith {CROWD:,} conversations in flight through the agent: {crowded.peak_mb:.0f} MB.")
    return (
        crowded.peak_mb <= 500
        and ratios["polar-async run"] <= 2
        and all(figures.peak_mb <= 200 for figures in runs["polar-async run"])
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not asyncio.run(main(Path(scratch))))
