"""Learnt concurrency beside hand-picked worker counts, on two real llama.cpp replicas of four slots each.

Run as `python -m benchmarks.real_pool`, with the `dev` extra installed and `llama-server` on PATH.
"""

import asyncio
import tempfile
from pathlib import Path

import orjson

from benchmarks.measure import header, measure, row, sweep
from tests.real import llama
from tests.support import records


async def main(folder: Path) -> None:
    weights, dataset = llama.convert(llama.download(), folder / "model.gguf"), folder / "data.json"
    dataset.write_bytes(orjson.dumps(records(48, turns=3)))
    header("Concurrency", "Wall")
    for workers in (None, 2, 8, 16):
        with llama.llama_server(weights, threads=1) as (one, _), llama.llama_server(weights, threads=1) as (two, _):
            flags = ["--max-tokens", 16, "--wait-for-endpoint", 60, *(["--max-workers", workers] if workers else [])]
            figures = await measure(*sweep(dataset, [one, two], *flags))
        row(f"`--max-workers {workers}`" if workers else "learnt", f"{figures.wall_s:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
