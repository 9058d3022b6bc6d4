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
# Ranks of one model report the same requests, and priorities parts of their total. Only these tell servers apart.
_GROUP = re.compile(rb'\b(?:engine|dp_rank|model_name)="[^"]*"')


class Gauges(NamedTuple):
    running: int
    waiting: int
    cache_hit_share: float | None


def read_gauges(page: bytes) -> Gauges | None:
    groups: dict[tuple[str, tuple[bytes, ...]], float] = {}
    for name, labels, value in _SAMPLE.findall(b"\n" + page):
        group = _NAMES[name], tuple(_GROUP.findall(labels))
        groups[group] = max(groups.get(group, 0), float(value))
    totals: dict[str, float] = {}
    for (name, _), count in groups.items():
        totals[name] = totals.get(name, 0) + count
    if "running" not in totals or "waiting" not in totals:
        return None
    hit_share = totals.get("hits", 0) / totals["queries"] if totals.get("queries") else None
    return Gauges(int(totals["running"]), int(totals["waiting"]), hit_share)
