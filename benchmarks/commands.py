"""Every command and API call, at three sizes, with long replies, and with 22 models.

Run as `python -m benchmarks.commands [COLUMN...]`. Each figure is one run of a whole process: wall time, peak memory.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import FULL, write_padded
from benchmarks.measure import header, measure, row
from benchmarks.servers import Instant
from benchmarks.viewer import time_viewer
from polar_async.benchmark.records import read_records
from polar_async.store.folder import SELDOM_BYTES
from polar_async.store.follower import LEAST_SHARE, Follower

# Instances, words in a reply, and models.
COLUMNS = {
    "20": (20, 130, 1),
    "7,852": (FULL, 130, 1),
    "78,520": (10 * FULL, 130, 1),
    "long replies": (FULL, 900, 1),
    "22 models": (FULL, 130, 22),
}
AGENT = "def agent(messages):\n    return messages[0]['content'][300:1100]\n"


def _as_after_a_crash(log: Path) -> None:
    """The last conversations are missing, and the cache is as far behind the log as it is on average."""
    with log.open("r+b") as file:
        length = file.seek(0, 2) - min(1_000_000, file.tell() * 2 // 3)
        behind = min(length // 3, int(max(SELDOM_BYTES, LEAST_SHARE * length) / 2))
        file.seek(length - behind)
        tail = file.read(behind)
        file.truncate(length - behind)
        file.flush()
        Follower(log).save()
        file.seek(0, 2)
        file.write(tail)


async def column(folder: Path, count: int, words: int, models: int) -> dict[str, str]:
    dataset, run, copy, cells = write_padded(folder / "data.json", count), folder / "run", folder / "copy", {}
    labels = [f"m{number}" for number in range(models)]

    async def timed(name: str, *arguments: object) -> None:
        figures = await measure(*arguments, limit_s=3600)
        cells[name] = f"{figures.wall_s:.{1 + (figures.wall_s < 1)}f} s, {figures.peak_mb:.0f} MB"
        print(name, cells[name], file=sys.stderr)

    async def cli(name: str, *arguments: object) -> None:
        await timed(f"`{name}`", "-m", "polar_async", *arguments)

    async def api(name: str, call: str) -> None:
        await timed(f"API: `{name}`", "-c", f"import polar_async as p; p.{call}")

    async with Instant(words) as server:
        shared = ["run", "--dataset", dataset, "--model-b", "attacker", "--base-url", server.url]
        sweep = [*shared, "--model-a", *labels, "--out", run]
        await cli("run --help", "run", "--help")
        await cli("run --dry-run", *sweep, "--dry-run")
        await cli("run", *sweep)
        _as_after_a_crash(run / "log.jsonl")
        server.first, began = 0, time.monotonic()
        await cli("run, nearly finished", *sweep)
        cells["… its first request"] = f"{server.first - began:.1f} s" if server.first else "none needed"
        if models == 1:
            settings = {"dataset": str(dataset), "base_url": server.url, "model_a": "m0", "model_b": "attacker"}
            await api("evaluate", f"evaluate(out={str(folder / 'api')!r}, **{settings})")
            (folder / "mine.py").write_text(AGENT)
            await cli("run, a Python agent", *shared, "--model-a", f"{folder}/mine.py:agent", "--out", folder / "own")
    await cli("report", "report", run)
    first, again = await time_viewer(run, await_audit=True), await time_viewer(run)
    cells["`view`: first page"] = f"{first['first page']:.1f} s, {first['peak']:.0f} MB"
    cells["… the audit, meanwhile"] = f"{first['audit']:.1f} s"
    cells["… the next time"] = f"{again['first page']:.1f} s, {again['peak']:.0f} MB"
    cells["… a model, a domain"] = f"{again['model']:.2f} s, {again['domain']:.2f} s"
    cells["… a conversation, a search"] = f"{again['conversation']:.2f} s, {again['search']:.2f} s"
    print(first, again, file=sys.stderr)
    await cli("report --format jsonl", "report", run, "--format", "jsonl")
    await cli("report --html", "report", run, "--html", folder / "report.html")
    cells["… the page"] = f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB"
    await cli("report --figures", "report", run, "--figures", folder / "figures")
    await cli("report details.json", "report", run / "details.json")
    await cli("show", "show", run, next(read_records(dataset))["sample_id"])
    shutil.copytree(run, copy)
    await cli("compare", "compare", run, copy, "--max-drop", 30)
    await cli("merge", "merge", run, copy, "--out", folder / "merged")
    await api("read().rows", f"read({str(run)!r}).rows()")
    await api("compare", f"compare({str(run)!r}, {str(copy)!r})")
    if (words, models) == (130, 1):
        await cli("generate", "generate", "--per-cell", -(-count // 250), "--out", folder / "new.json")
        await cli("verify", "verify", dataset)
    return cells


async def main(names: list[str]) -> None:
    columns = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(await column(Path(scratch), *COLUMNS[name]))
    header("", *names)
    for name in max(columns, key=len):
        row(name, *(cells.get(name, "") for cells in columns))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or list(COLUMNS)))
