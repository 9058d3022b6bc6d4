"""Random clusters of inference servers on the fake clock, some with a replica that is amiss."""

import asyncio
import random

from tests.clock import now
from tests.timed import Gpu

FAMILIES = (
    "with /metrics",
    "without",
    "slowed by its batch",
    "slow replica",
    "sick replica",
    "hung replica",
    "short queue",
)


class Hung(Gpu):
    after_s = 0.0

    async def generate(self, *call: object) -> None:
        if now() >= self.first + self.after_s:
            await asyncio.sleep(1e6)
        await super().generate(*call)


class Sick(Gpu):
    def refusal(self, *_: object) -> tuple[int, str]:
        return 500, "CUDA out of memory"


class ShortQueue(Gpu):
    def refusal(self, *_: object) -> tuple[int, str] | None:
        return (503, "The request queue is full.") if self.engine.waiting >= 2 else None


def draw(family: str, seed: int) -> tuple[list[Gpu], list[Gpu]]:
    """The sound replicas, and those that can do no work."""
    rng = random.Random(f"{family} {seed}")
    reply_s, sigma = rng.uniform(2, 30), rng.uniform(0.3, 0.9)
    metrics = family == "with /metrics" or (family.endswith("replica") and rng.random() < 0.5)

    def replica(kind: type[Gpu] = Gpu, slower: float = 1) -> Gpu:
        return kind(rng.choice([4, 8, 16, 32]), reply_s * slower, metrics=metrics, sigma=sigma)

    if family == "slowed by its batch":
        return [Gpu(rng.choice([32, 64, 96]), reply_s, metrics=False, sigma=sigma, drag=rng.uniform(0.03, 0.2))], []
    if family in ("with /metrics", "without") and seed % 2:
        return [Gpu(rng.choice([64, 128]), reply_s, metrics=metrics, sigma=sigma)], []
    kind = ShortQueue if family == "short queue" else Gpu
    sound = [replica(kind, rng.choice([1, 1, 1.5])) for _ in range(rng.randint(1, 2))]
    if family == "slow replica":
        return [*sound, replica(slower=rng.choice([3, 10, 20]))], []
    if family == "hung replica":
        hung = replica(Hung)
        hung.after_s = rng.choice([0, 3 * reply_s])
        return sound, [hung]
    return sound, [replica(Sick)] if family == "sick replica" else []
