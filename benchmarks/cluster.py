"""The share of a perfect schedule that each client reaches on simulated replicas.

Run as `python -m benchmarks.cluster`. The attacker has a server of its own, which is never the limit.
"""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from benchmarks.data import write_padded
from benchmarks.measure import header, measure, row, sweep
from benchmarks.servers import Instant, Replica, share_of_perfect

# Slots of each replica, seconds a token, and conversations: enough for about twenty seconds.
SHAPES = {
    "1 replica of 4 slots": ([4], 0.0003, 300),
    "1 of 256": ([256], 0.002, 3000),
    "3 of 8, 16 and 40": ([8, 16, 40], 0.001, 1500),
    "16 of 8": ([8] * 16, 0.001, 3000),
}
WORKERS_PER_SLOT = (1, 1.5, 3)


async def share(
    dataset: Path, slots: list[int], token_s: float, *flags: object, metrics: bool = True, peer: bool = False
) -> float:
    async with contextlib.AsyncExitStack() as stack:
        attacker = await stack.enter_async_context(Instant())
        pool = [await stack.enter_async_context(Replica(count, token_s, metrics)) for count in slots]
        urls = [replica.url for replica in pool]
        if peer:
            await measure("-m", "benchmarks.peers.bare_loop", dataset, attacker.url, *urls)
        else:
            await measure(*sweep(dataset, urls, "--model-b-base-url", attacker.url, *flags))
    return share_of_perfect(pool)


async def main(folder: Path) -> None:
    header("Cluster", "With /metrics", "Without", "Best `--max-workers`", "Round-robin script")
    for name, (slots, token_s, conversations) in SHAPES.items():
        scene = write_padded(folder / "data.json", conversations), slots, token_s
        counts = [round(factor * sum(slots)) for factor in WORKERS_PER_SLOT]
        best, workers = max([(await share(*scene, "--max-workers", count), count) for count in counts])
        learnt = [f"{await share(*scene, metrics=metrics):.0%}" for metrics in (True, False)]
        row(name, *learnt, f"{best:.0%} ({workers})", f"{await share(*scene, peer=True):.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
