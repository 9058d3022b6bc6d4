"""Reads a server's load from the Prometheus page that vLLM, SGLang and llama.cpp offer."""

import re
from typing import NamedTuple

_NAMES = {
    b"vllm:num_requests_running": "running",
    b"vllm:num_requests_waiting": "waiting",
    b"sglang:num_running_reqs": "running",
    b"sglang:num_queue_reqs": "waiting",
    b"llamacpp:requests_processing": "running",
    b"llamacpp:requests_deferred": "waiting",
    b"vllm:prefix_cache_hits_total": "hits",
    b"vllm:prefix_cache_queries_total": "queries",
}
_SAMPLE = re.compile(rb"\n(%s)(\{[^\n]*\})? (\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?)" % b"|".join(_NAMES))
# Every rank of a model that is split over GPUs can report the same requests.
_LATER_RANK = re.compile(rb'(?:tp|pp)_rank="[1-9]')


class Gauges(NamedTuple):
    running: int
    waiting: int
    cache_hit_share: float | None


def read_gauges(page: bytes) -> Gauges | None:
    totals: dict[str, float] = {}
    for name, labels, value in _SAMPLE.findall(b"\n" + page):
        if not _LATER_RANK.search(labels):
            totals[_NAMES[name]] = totals.get(_NAMES[name], 0) + float(value)
    if "running" not in totals or "waiting" not in totals:
        return None
    hit_share = totals.get("hits", 0) / totals["queries"] if totals.get("queries") else None
    return Gauges(int(totals["running"]), int(totals["waiting"]), hit_share)
