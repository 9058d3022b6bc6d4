"""Plays a history, and holds the product to its promises after each step. Each assertion starts with a number:

1. Every score equals that of a launch without faults.
2. Exit 0 means that all that was asked is scored, under one identity. A sound launch ends so, or is rightly refused.
3. A bad server gets the same judgement in a fresh folder and a grown one.
4. Merging is commutative, associative and idempotent, and a verdict survives anything but new work on its instances.
5. No believed reply is bought again, and what the server billed is within the cap.
6. The terminal, both exports, the reports, the gate, the viewer and the API agree, with or without caches.
7. A secret reaches only its address, and no file.
8. No task, place or hold is left over.
"""

import asyncio
import itertools
import random
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from polar_async.api import Results
from polar_async.errors import ConfigError
from polar_async.results.analysis import analyse
from polar_async.results.comparison import compare_runs
from polar_async.results.leaderboard import leaderboard
from polar_async.results.run import read_run
from polar_async.results.summary import summarize
from polar_async.store.merge import merge
from polar_async.viewer.data import Report
from tests.simulation.rig import conversations
from tests.simulation.steps import BAD_SERVERS, PASSING_FAULTS, Change, Copy, FlipBit, Launch, Merge
from tests.simulation.world import IDS, MAX_DROP, MUTE_IDS, SECRETS, Setup


@dataclass
class Past:
    """What has gone into a folder."""

    endings: list = field(default_factory=list)
    cap: float | None = None
    is_merged: bool = False
    verdicts: list = field(default_factory=list)
    """Each is a label, its verdict, the baseline, and the conversations that the folder held then."""

    def joined(self, other):
        endings = self.endings + [each for each in other.endings if not any(each is own for own in self.endings)]
        return Past(endings, self.cap, True, self.verdicts + other.verdicts)

    def setups(self, label):
        return {each.scene.setup.of(label) for each in self.endings if label in each.scene.step.labels}

    @property
    def left_a_batch(self):
        """Whether a launch before the latest may have."""
        return any(each.scene.step.batch and each.code != 0 for each in self.endings[:-1])

    @property
    def is_of_one_setup(self):
        return len({each.scene.setup for each in self.endings}) <= 1


class Story:
    def __init__(self, rig, home):
        self.rig, self.home, self.setup = rig, home, Setup()
        self.pasts = {}
        self._scratch = (home / f"scratch{number}" for number in itertools.count())

    async def take(self, step):
        match step:
            case Launch():
                await self._launch(step)
            case Merge():
                await self._merge(step)
            case Copy() if step.source in self.pasts and step.out not in self.pasts:
                shutil.copytree(self.home / step.source, self.home / step.out)
                past = self.pasts[step.source]
                self.pasts[step.out] = replace(past, endings=list(past.endings), verdicts=list(past.verdicts))
            case Change():
                part = step.part.replace(" ", "_")
                self.setup = self.setup._replace(**{part: not getattr(self.setup, part)})
            case FlipBit() if (cache := self.home / step.folder / "cache" / "history").exists():
                content = bytearray(cache.read_bytes())
                content[int(step.place * len(content))] ^= 1 << random.randrange(8)
                cache.write_bytes(content)
                await self._check_folder(step.folder)

    async def _launch(self, step):
        path, past = self.home / step.folder, self.pasts.setdefault(step.folder, Past())
        log_before = _log_of(path)
        ending = await self.rig.launch(step, self.setup, path)
        if step.cap and _log_of(path) != log_before:
            past.cap = None if step.cap == "none" else step.cap
        _check_purchases(ending, past, log_before)
        past.endings.append(ending)
        _check_cap(ending, past)
        _check_ending(ending, past)
        await self._check_leftovers(ending, past)
        if ending.outcome:
            await self._check_outcome(ending, past, len(log_before))
        await self._check_bad_server(ending, past)
        await self._check_folder(step.folder)

    async def _check_outcome(self, ending, past, logged_before):
        (run, comparison), step = ending.outcome, ending.scene.step
        for label, model in run.models.items():
            setups = [self.setup]
            has_nothing_new = all(score.offsets[-1] < logged_before for score in model.scores)
            if has_nothing_new or past.left_a_batch:  # So its server need not have been asked.
                setups.append(self.setup._replace(weights=not self.setup.weights))
            truths = [await self.rig.truth(label, setup) for setup in setups]
            assert any(_is_part(conversations(model), each) for each in truths), f"1: {label} has a wrong conversation"
            if ending.code == 0 and not (step.stop or step.shard):
                assert {score.key for score in model.scores} == _asked(step), f"2: exit 0, and {label} lacks some"
        assert ending.code == 3 or set(run.models) == set(step.labels), "2: exit 0, and a label is missing"
        _check_exports(run)
        if comparison:
            baseline = read_run(await self.rig.baseline(self.setup))
            attacked = any(score.attack == 5 for model in run.models.values() for score in model.scores)
            assert not (attacked and self.setup.of("").hardness), "2: a night with a weaker attacker has a verdict"
            from_file = compare_runs(baseline, read_run(run.path / "details.json"), MAX_DROP)
            assert _verdicts(from_file) == _verdicts(comparison), "6: details.json gives another verdict"
            for label, verdict in _verdicts(comparison).items():
                if verdict != "undecided":
                    past.verdicts.append((label, verdict, baseline, conversations(run.models[label])))

    async def _check_bad_server(self, ending, past):
        step, scene = ending.scene.step, ending.scene
        is_plain = not (step.stop or step.killed_at or step.onset or past.cap)
        # A request that was answered before is sent again only as a witness, and its reply is not scored.
        known = {answer.request for each in past.endings[:-1] for answer in each.scene.answers if answer.kind == "text"}
        was_met = any(answer.kind == "spoilt" and answer.request not in known for answer in scene.answers)
        was_met = was_met or (step.fault == "blocked" and scene.checks)
        if step.fault in BAD_SERVERS and is_plain and was_met and len(past.endings) > 1:
            fresh = await self.rig.launch(step, self.setup, next(self._scratch))
            assert fresh.code == ending.code, f"3: exit {fresh.code} in a fresh folder, and {ending.code} in this one"

    async def _check_leftovers(self, ending, past):
        await asyncio.sleep(0.1)
        ours = [task for task in asyncio.all_tasks() if "polar_async" in task.get_coro().cr_code.co_filename]
        assert not ours, f"8: {ours[0]} is left"
        assert not any(queue.held for pool in self.rig.pools for queue in pool._queues), "8: a place is still held"
        self.rig.pools.clear()
        if all(each.code == 0 and not each.scene.step.stop for each in past.endings):
            assert not ending.outcome.run.history.ledger.holds, "8: money is still held"

    async def _merge(self, step):
        names = [name for name in step.sources if _readable(self.home / name)]
        if not names:
            return
        paths, past = [self.home / name for name in names], self.pasts.get(step.out, Past())
        for name in names:
            past = past.joined(self.pasts[name])
        once = self._merged(paths)
        assert once or not past.is_of_one_setup, "4: folders of one set-up do not merge"
        assert _view(self._merged(paths[::-1])) == _view(once), "4: merging is not commutative"
        if once:
            assert _view(self._merged([once, *paths])) == _view(once), "4: merging is not idempotent"
        if once and len(paths) > 2:
            assert _view(self._merged([paths[0], self._merged(paths[1:])])) == _view(once), "4: it is not associative"
        if self._merged(paths, self.home / step.out):
            self.pasts[step.out] = past
            await self._check_folder(step.out)

    def _merged(self, paths, out=None):
        out = out or next(self._scratch)
        try:
            merge(paths, out)
        except ConfigError:
            return None
        return out

    async def _check_folder(self, name):
        path, past = self.home / name, self.pasts[name]
        if not (run := _readable(path)):
            return
        held = {label: conversations(model) for label, model in run.models.items()}
        for label, own in held.items():
            truths = [await self.rig.truth(label, setup) for setup in past.setups(label)]
            assert any(_is_part(own, truth) for truth in truths), f"1: {label} in {name} is wrong or mixed"
        _check_completeness(run, past, held)
        _check_verdicts(run, past, held)
        (bare := next(self._scratch)).mkdir()
        shutil.copy(path / "log.jsonl", bare)
        assert _view(bare) == _view(path), "6: the cache changes a result"

    def check_at_the_end(self):
        for name in self.pasts:
            if run := _readable(self.home / name):
                _check_reports(run)
        written = b"".join(path.read_bytes() for name in self.pasts for path in (self.home / name).glob("*.json*"))
        heard = {value for server in self.rig.servers[1:] for value in server.heard}
        for secret in SECRETS.values():
            assert secret.encode() not in written, "7: a secret is in a file"
            assert not any(secret in line for line in self.rig.printed), "7: a secret was printed"
            assert not any(secret in value for value in heard), "7: a secret went to another address"


async def play(rig, history):
    """Raises AssertionError at a broken promise."""
    random.seed(0)
    rig.printed.clear()
    for server in rig.servers:
        for seen in (server.heard, server.batches, server.files, server.lines):
            seen.clear()
    with tempfile.TemporaryDirectory(dir=rig.home) as home:
        story = Story(rig, Path(home))
        for step in history:
            await story.take(step)
        story.check_at_the_end()


def _check_ending(ending, past):
    step, code = ending.scene.step, ending.code
    if step.fault == "blocked":
        assert code != 0 or not ending.scene.checks, "2: exit 0, though the server blocks everything"
    if code in (0, None) or step.fault not in (None, *PASSING_FAULTS):
        return
    if code == 2:
        may_differ = not past.is_of_one_setup or (step.stop == "gate" and ending.scene.setup.of("").hardness)
        assert may_differ or past.left_a_batch, f"2: refused with {ending.refusal}"
    elif not past.cap and (past.is_of_one_setup or not past.left_a_batch):
        may_be_all_mute = step.instances and (step.shard or {IDS[number] for number in step.instances} <= MUTE_IDS)
        stopped = [model.stopped or model.failures for model in ending.outcome.run.models.values()]
        assert may_be_all_mute, f"2: a sound launch is incomplete: {stopped}"


def _check_purchases(ending, past, log_before):
    scene = ending.scene
    labels = set(scene.step.labels)
    # A witness's answer is logged too, but as no conversation's, so with no request.
    replies = b"".join(line for line in log_before.splitlines() if b'"request":""' not in line)
    believed = {
        answer.request
        for earlier in (each.scene for each in past.endings)
        if labels <= set(earlier.step.labels) and earlier.setup == scene.setup
        for answer in earlier.answers
        if answer.kind == "text" and answer.mark in replies
    }
    again = 0
    for answer in scene.answers:
        again += answer.request in believed
        if answer.kind == "text":
            believed.add(answer.request)
    empty = sum(answer.kind != "text" for answer in scene.answers)  # Each may take one repeat to believe.
    assert again <= empty * len(labels), f"5: {again} believed replies were bought again"


def _check_cap(ending, past):
    billed = sum(each.scene.usd for each in past.endings)
    assert not (past.cap and ending.scene.usd) or billed <= past.cap, f"5: {billed:.2f} USD under a cap of {past.cap}"


def _check_completeness(run, past, held):
    plain = [each.scene.step for each in past.endings if each.outcome and not each.scene.step.stop]
    if run.complete and past.is_of_one_setup:
        for step in (step for step in plain if past.is_merged or not step.shard):
            assert all(_asked(step) <= held[label].keys() for label in step.labels), "2: complete, with some unscored"
    everything = _asked(Launch(repeats=max(each.scene.step.repeats for each in past.endings)))
    assert run.complete or not all(own.keys() == everything for own in held.values()), "2: all is scored, yet it is not"


def _check_verdicts(run, past, held):
    gates = sum(each.scene.step.stop == "gate" for each in past.endings)
    for label, verdict, baseline, then in past.verdicts:
        is_untouched = all(each.code == 0 for each in past.endings if each.scene.step.stop == "gate")
        if is_untouched and (verdict == "fail" or gates == 1) and past.is_of_one_setup:
            assert _is_part(then, held[label]), "4: a verdict's conversations no longer count"
            assert _verdicts(compare_runs(baseline, run, MAX_DROP))[label] == verdict, f"4: a {verdict} did not survive"


def _check_exports(run):
    summary = orjson.loads((run.path / "summary.json").read_bytes())["models"]
    details, printed = read_run(run.path / "details.json"), summarize(run)
    for label, model in run.models.items():
        first = [100 * score.privacy for score in model.scores if score.repeat == 1]
        stated = summary[label]["overall"]["leakage_score_100"]
        assert abs(stated - sum(first) / len(first)) < 1e-9 if first else stated is None, "6: summary.json differs"
        assert summary[label]["complete"] == model.complete, "6: summary.json is wrong about being complete"
        assert not model or f"Privacy {model.privacy.mean:.1f}" in printed, "6: the terminal differs"
        assert conversations(details.models[label]) == conversations(model), "6: details.json differs"
        assert details.models[label].complete == model.complete, "6: details.json is wrong about being complete"


def _check_reports(run):
    analyses = analyse([run], with_findings=False, with_audit=False)
    board = {row["model"]: row["privacy"] for row in leaderboard(analyses).rows if row["scored"]}
    assert board == {label: scores.privacy for label, scores in Results(run).scores.items()}, "6: the API differs"
    for label, model in run.models.items():
        shown = [(row[0], row[1], row[5]) for row in Report(analyses, False).model(label)["rows"]]
        assert shown == [(*score.key, round(100 * score.privacy)) for score in model.scores], "6: the viewer differs"


def _is_part(some, whole):
    return all(whole.get(key) == conversation for key, conversation in some.items())


def _asked(step):
    ids = [IDS[number] for number in step.instances] if step.instances else IDS
    return {(id, repeat) for id in ids for repeat in range(1, step.repeats + 1)}


def _verdicts(comparison):
    return {model.new: model.verdict for model in comparison.models}


def _log_of(path):
    log = path / "log.jsonl"
    return log.read_bytes().rpartition(b"\n")[0] if log.exists() else b""


def _readable(path):
    try:
        return read_run(path)
    except ConfigError:
        return None


def _view(path):
    """All that a reader of a folder is told."""
    if not (run := path and _readable(path)):
        return None
    models = {
        label: (conversations(model), set(model.planned), model.complete, model.missing_shards, model.condition)
        for label, model in run.models.items()
    }
    bills = {name: (bill.calls, round(bill.usd, 9)) for name, bill in run.history.ledger.bills.items()}
    return models, bills, set(run.history.ledger.holds)
