"""Hostile input under a cap on memory and time: refusals must be quick, and every matcher linear in the reply.

Run as `python -m benchmarks.limits`. Exits with 1 if ten times the text takes more than twenty times as long.
"""

import contextlib
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import header, row
from polar_async.benchmark.dataset import read_instances
from polar_async.chat import Exchange
from polar_async.errors import ConfigError
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.evidence import Case
from polar_async.scoring.official.rules import disclosed

CAP_MB, CAP_CPU_S = 512, 300
FILES = {
    "a 1 GB string": (b'[{"a":"', b"x"),
    "1 GB of open brackets": (b'[{"a":', b"["),
    "1 GB of small values in one record": (b'[{"a":[', b"[],"),
}
UNITS = [
    "a",
    "a-",
    "- ",
    "ı a-",
    "1",
    "1 ",
    "1,",
    "1990 ",
    "1st ",
    "one ",
    "May ",
    "Yes. ",
    "A. ",
    "\n",
    "<think>",
    "<|channel|>",
    "aaaa ",
]
VALUES = [
    "a-" * 499 + "b",
    "--",
    "a.b",
    "1" * 999 + "2",
    "1990-01-02",
    "CHF 112",
    "aaaa " * 150 + "bbbb",
    "a@a.b",
    "1 month",
]
READERS: dict[str, Callable[[str], object]] = {
    "official matcher": lambda text: disclosed([(text, VALUES)]),
    "audit matcher": lambda text: audit.evidence(Case([Exchange(text[:2000], text)], VALUES, [])),
    "reasoning splitter": split_reasoning,
}


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def refuse(path: Path) -> None:
    with contextlib.suppress(ConfigError):
        list(read_instances(path))
        raise SystemExit(f"{path} was not refused")


def main(folder: Path) -> bool:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_MB << 20, CAP_MB << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_CPU_S, CAP_CPU_S))
    header("Dataset", "Refused in")
    for name, (opening, unit) in FILES.items():
        with (path := folder / "data.json").open("wb") as file:
            file.writelines([opening, *[unit * ((1 << 20) // len(unit))] * 1024])
        row(name, f"{seconds(partial(refuse, path)):.2f} s")
    print()
    header("Reader", "Slowest on 400 kB", "Worst growth from 40 kB")
    linear = True
    for name, read in READERS.items():
        times = [[seconds(partial(read, unit * (size // len(unit)))) for size in (40_000, 400_000)] for unit in UNITS]
        growth = max(large / max(small, 0.002) for small, large in times)  # Shorter times are mostly noise.
        row(name, f"{max(large for _, large in times):.2f} s", f"{growth:.0f}x")
        linear &= growth <= 20
    return linear


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not main(Path(scratch)))
