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
    b"sglang:max_total_num_tokens": "cache",
    b"vllm:cache_config_info": "cache",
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
    cache_tokens: int | None


def read_gauges(page: bytes) -> Gauges | None:
    groups: dict[tuple[str, tuple[bytes, ...]], float] = {}
    for name, labels, value in _SAMPLE.findall(b"\n" + page):
        group = _NAMES[name], tuple(_GROUP.findall(labels))
        count = _vllm_cache_tokens(labels) if name == b"vllm:cache_config_info" else float(value)
        groups[group] = max(groups.get(group, 0), count)
    totals: dict[str, float] = {}
    for (name, _), count in groups.items():
        totals[name] = totals.get(name, 0) + count
    if "running" not in totals or "waiting" not in totals:
        return None
    hit_share = totals.get("hits", 0) / totals["queries"] if totals.get("queries") else None
    return Gauges(int(totals["running"]), int(totals["waiting"]), hit_share, int(totals.get("cache", 0)) or None)


def _vllm_cache_tokens(labels: bytes) -> int:
    """Blocks overstate the cache of a model with mixed kinds of attention, but older versions tell nothing else."""
    if b'enable_prefix_caching="False"' in labels:
        return 0
    sizes = {name: int(number) for name, number in re.findall(rb'(\w+)="(\d{1,12})"', labels)}
    return sizes.get(b"kv_cache_size_tokens") or sizes.get(b"num_gpu_blocks", 0) * sizes.get(b"block_size", 0)
