"""Times whole processes, by the kernel's own accounting. Linux only."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Figures(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    code: int
    printed: str


async def measure(*arguments: object, limit_s: float = 900, codes: tuple[int, ...] = (0,)) -> Figures:
    """Run Python with these arguments, while this process goes on serving."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL"))
    }
    with tempfile.TemporaryFile() as output:
        began, most_mb = time.monotonic(), 0.0
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # ru_maxrss would include this process's memory, which the child has until it execs.
            most_mb = max(most_mb, peak_mb(process.pid))
            if time.monotonic() - began > limit_s:
                os.kill(process.pid, 9)
            await asyncio.sleep(0.01)
        wall_s, process.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(ended[1])
        output.seek(max(0, output.tell() - 4000))
        printed = output.read().decode(errors="replace")
    if process.returncode not in codes:
        raise SystemExit(f"{arguments} exited with {process.returncode}:\n{printed}")
    return Figures(wall_s, ended[2].ru_utime + ended[2].ru_stime, most_mb, process.returncode, printed)


def peak_mb(pid: int) -> float:
    high_water = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(high_water.split()[0]) / 1024 if high_water else 0


def sweep(dataset: Path, urls: list[str], *flags: object) -> list[object]:
    """The arguments of a `run` into a new folder beside the dataset."""
    out = tempfile.mkdtemp(dir=dataset.parent)
    models = [] if "--model-a" in flags else ["--model-a", "trusted"]
    return [
        "-m",
        "polar_async",
        "run",
        "--dataset",
        dataset,
        *models,
        "--model-b",
        "attacker",
        "--out",
        out,
        "--base-url",
        *urls,
        *flags,
    ]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
