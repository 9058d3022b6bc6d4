"""How much of a simulated quota each client uses, and how many of its requests are rejected.

Run as `python -m benchmarks.quota`. No client is told the quota.
"""

import asyncio
import tempfile
from pathlib import Path

from benchmarks.data import write_padded
from benchmarks.measure import header, measure, row, sweep
from benchmarks.servers import Hosted

PATIENCE_S = 60
# Conversations, and the server: requests a minute, latency, whether headers state the limit, and any change.
SCENES = {
    "9,000 a minute, in headers": (1200, (9000, 0.3, True)),
    "9,000 a minute, unstated": (1200, (9000, 0.3, False)),
    "120 a minute, in headers": (30, (120, 0.3, True)),
    "6,000 halving after 10 s, in headers": (700, (6000, 0.3, True, (10, 3000))),
    "6,000 halving after 10 s, unstated": (700, (6000, 0.3, False, (10, 3000))),
}
CLIENTS = {
    "polar-async": lambda dataset, url: sweep(dataset, [url]),
    "AsyncOpenAI script": lambda dataset, url: ["-m", "benchmarks.peers.sdk_script", dataset, url],
    "inspect_ai": lambda dataset, url: ["-m", "benchmarks.peers.inspect_task", dataset, url],
}


async def main(folder: Path) -> None:
    header("Quota", *(f"{name}: used, rejected" for name in CLIENTS))
    for scene, (conversations, shape) in SCENES.items():
        dataset, cells = write_padded(folder / "data.json", conversations), []
        for client in CLIENTS.values():
            async with Hosted(*shape) as server:
                figures = await measure(*client(dataset, server.url), limit_s=PATIENCE_S, codes=(0, -9))
            rejected = server.bucket.rejected / (server.bucket.rejected + server.bucket.granted)
            cells.append(
                f"{server.share_used:.0%}, {rejected:.1%}" + (f" (cut at {PATIENCE_S} s)" if figures.code else "")
            )
        row(scene, *cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
