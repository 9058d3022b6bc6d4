"""The rules of the load controllers: the scenes that each is for, and the names to replace to switch it off."""

import math
from typing import NamedTuple

from polar_async.models.live.health import Health


class Rule(NamedTuple):
    family: str
    off: dict[str, object]


def _nothing(*_: object) -> None:
    return None


def _never_on_trial(health: Health, *_: object) -> None:
    _passed_probe(health)


_passed_probe = Health.passed_probe
_BLIND, _CAPACITY = "models.live.blind_limit", "models.live.capacity"
RULES = {
    "pacing": Rule("bucket", {f"{_BLIND}.BlindLimit.paced": False}),
    "no pacing under a cap": Rule("in flight", {f"{_BLIND}.BlindLimit.paced": True}),
    "small places": Rule("window", {f"{_BLIND}.BlindLimit._place": lambda _: 1}),
    "a window below one": Rule("window", {f"{_BLIND}.BlindLimit._smallest": lambda _: 1}),
    "the mean load after a shut-out": Rule("window", {f"{_BLIND}.ABOVE_MEAN": math.inf}),
    "new loads are built up": Rule("in flight", {f"{_BLIND}.BlindLimit._new_load_gap_s": lambda _: 0}),
    "an early window grows fast": Rule("bucket", {f"{_BLIND}.EARLY_REFUSALS": 0}),
    "boldness after a calm": Rule("changes", {f"{_BLIND}.BlindLimit._boldness": lambda _: 1}),
    "strays are discounted": Rule("strays", {"models.live.strays.Strays.refused": _nothing}),
    "a ceiling after a cool-down": Rule(
        "cool-downs", {"models.live.cool_down.CoolDownCeiling.at": lambda *_: math.inf}
    ),
    "stated limits": Rule("stated", {"models.live.quota.Quota.read": _nothing}),
    "gauges": Rule("with /metrics", {f"{_CAPACITY}.Capacity.gauge": _nothing}),
    "the tail's order": Rule("with /metrics", {"sweep.evaluation.longest_first_in_tail": lambda items, _: list(items)}),
    "a bold first jump": Rule("without", {f"{_CAPACITY}.NO_SIGN_OF_A_QUEUE": 0}),
    "climbing by throughput": Rule("slowed by its batch", {f"{_CAPACITY}.Capacity._climb": _nothing}),
    "a full queue is a limit": Rule("short queue", {f"{_CAPACITY}.Capacity.refused": _nothing}),
    "slow replicas sit out the end": Rule("slow replica", {"models.live.routing.too_slow": lambda *_: set()}),
    "rests that grow": Rule("sick replica", {"models.live.health.Health.rest_s": 0}),
    "one place on trial": Rule("sick replica", {"models.live.health.Health.passed_probe": _never_on_trial}),
    "the stall watch": Rule("hung replica", {"models.live.stalls.StallWatch.review": _nothing}),
}
