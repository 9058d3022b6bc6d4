"""Faults that are put in on purpose, to show that the simulation finds each. Each replaces one name of the product."""

from polar_async.models.live.pool import Pool
from polar_async.trust.judgement import BELIEVED

_release = Pool.release


def _keeps_the_last_place(pool, queue, seat, replica):
    _release(pool, queue, seat, replica)
    queue.held = max(queue.held, 1)


PLANTED = {
    "a resume does not compare served names": {"store.identity.of_server": lambda *_: {}},
    "an attacker's arguments are no part of the test": {"results.pairing.of_arguments": lambda *_: {}},
    "a function object's settings do not identify it": {"models.python.identity._written": lambda *_: None},
    "an empty reply is believed at once": {"trust.judgement._judge_silence": lambda *_: BELIEVED},
    "a window is never held against a reply": {"trust.judgement._met_a_window": lambda *_: ""},
    "the first check is never doubted": {"models.reply_checks.judge_check": lambda *_: BELIEVED},
    "a merge counts a launch twice": {"store.merge._take": lambda *_: False},
    "a merge forgets missing shards": {"store.status._splits": lambda _: []},
    "a verdict is read along all that the folder holds": {"results.run.ModelRun.gated_orders": []},
    "labels share no calls": {"store.recall.Recall._may_serve": lambda _, reply, label, name: reply.model == label},
    "a cap holds for one launch": {
        "engine.build_models.cap_usd": lambda config, _: None if config.max_cost == "none" else config.max_cost
    },
    "a damaged cache is believed": {"store.cache._require_whole": lambda file: file.seek(4)},
    "a file's secrets follow --base-url": {"precedence.without_strayed_secrets": lambda config, *_: config},
    "no secret is scrubbed": {"scrubbing.scrub_bytes": lambda content, *_: content},
    "a place is never given back": {"models.live.pool.Pool.release": _keeps_the_last_place},
}
