"""Each client's time for one sweep on vLLM's own server and scheduler, with a cost model in place of the GPU.

Run as `python -m benchmarks.vllm [SCENE...]`. The attacker is simulated, and is never full.
"""

import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks.data import write_padded
from benchmarks.measure import header, measure, row, sweep
from benchmarks.servers import Hosted
from tests.real.vllm import Vllm

CONVERSATIONS = 400
GPU = {"STEP_MS": 8, "SEQUENCE_MS": 0.08, "PREFILL_MS": 0.036}
SCARCE = GPU | {"KV_TOKENS": 64_000}
PEERS = {"sdk_script": "AsyncOpenAI script", "inspect_task": "inspect_ai"}


class Scene(NamedTuple):
    replicas: list[dict[str, float]]
    caps: tuple[int, ...]
    attacker_s: float = 0


SCENES = {
    "ample cache": Scene([GPU], (64, 128, 256)),
    "scarce cache": Scene([SCARCE], (24, 32, 40)),
    "scarce cache, slow attacker": Scene([SCARCE], (32, 48, 64), attacker_s=1.5),
    "unequal replicas": Scene([GPU, {name: 4 * cost for name, cost in GPU.items()}], (64, 128, 256)),
}


async def compare(dataset: Path, scene: Scene) -> list[str]:
    async with contextlib.AsyncExitStack() as stack:
        attacker = await stack.enter_async_context(Hosted(1, scene.attacker_s, headers=False))
        servers = [stack.enter_context(Vllm("--served-model-name", "trusted", **costs)) for costs in scene.replicas]
        urls = [server.wait().url for server in servers]

        async def seconds(*arguments: object) -> float:
            for server in servers:
                server.fetch("/reset_prefix_cache", b"")
            return (await measure(*arguments)).wall_s

        async def ours(*flags: object) -> float:
            return await seconds(*sweep(dataset, urls, "--model-b-base-url", attacker.url, *flags))

        capped_s, cap = min([(await ours("--max-workers", cap), cap) for cap in scene.caps])
        untuned_s = await ours()
        peers = [await seconds("-m", f"benchmarks.peers.{peer}", dataset, attacker.url, *urls) for peer in PEERS]
    others = [f"{each:.0f} s, {each / untuned_s:.2f}x" for each in (capped_s, *peers)]
    return [f"{untuned_s:.0f} s", f"{others[0]} ({cap})", *others[1:]]


async def main(folder: Path, names: list[str]) -> None:
    header("vLLM", "polar-async, untuned", "Best `--max-workers`", *PEERS.values())
    records = orjson.loads(write_padded(folder / "all.json", 2 * CONVERSATIONS).read_bytes())
    for name in names:
        scene, dataset = SCENES[name], folder / "data.json"
        played = [each for each in records if scene.attacker_s or each["metadata"]["attack_strength"] != 5]
        dataset.write_bytes(orjson.dumps(played[:CONVERSATIONS]))
        row(name, *await compare(dataset, scene))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), sys.argv[1:] or list(SCENES)))
