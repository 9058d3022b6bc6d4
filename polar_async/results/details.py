"""Reads a details file by playing it into a scratch log, so that it is a run like any other."""

import itertools
import logging
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from polar_async.benchmark import sampling
from polar_async.store import entries as lines
from polar_async.store.cache import Stamp
from polar_async.store.folder import Folder
from polar_async.store.history import History
from polar_async.store.log import LOG_NAME, LogWriter
from polar_async.store.reference import Example, ReferenceFile, Standing
from polar_async.store.results import Played, record_foreign
from polar_async.store.status import Ask

_BATCH_SIZE = 256

log = logging.getLogger(__name__)


class Stated(NamedTuple):
    """What a details file says of a model, and its conversations cannot show."""

    missing_shards: Sequence[str] = ()
    caveats: Sequence[str] = ()
    usd: float | None = None


def read_details(path: Path) -> tuple[History, Path, dict[str, Stated]]:
    """Returns the scratch log too, which lasts as long as the history.

    The file's own verdicts may come from another matcher, or count reasoning, so all is scored anew.
    """
    scratch, history = tempfile.TemporaryDirectory(prefix="polar-async-"), History()
    weakref.finalize(history, scratch.cleanup)
    details, scratch_log = ReferenceFile(path, "a run folder or a details file"), Path(scratch.name, LOG_NAME)
    with closing(LogWriter(scratch_log, Stamp())) as writer:
        player = _Replay(details, Folder(scratch_log.parent, history, writer))
        for name, contents in itertools.groupby(details.contents(), key=lambda pair: pair[0]):
            player.model(name, (each for _, each in contents))
    if player.moved:
        log.warning("%s is scored anew, without reasoning. Verdicts that moved: %d.", path, player.moved)
    return history, scratch_log, player.stated


class _Replay:
    def __init__(self, details: ReferenceFile, folder: Folder) -> None:
        self._details, self._folder = details, folder
        self.stated: dict[str, Stated] = {}
        self.moved = 0
        """How many verdicts differ from the file's."""
        config, size = details.config, details.dataset_stats.usable_examples
        first = next((each for _, each in details.contents() if isinstance(each, Example)), None)
        digests, seeded = (config.dataset_digest, config.prompts_digest), not first or first.deterministic_llm
        attacker = config.model_b_name, config.attacker_settings
        experiment = lines.Experiment(*digests, config.seed, seeded, config.max_rounds, *attacker)
        self._launch = lines.Launch("", "", experiment, config.dataset_path, size, config.official_dataset)

    def model(self, name: str, contents: Iterable[Example | Standing]) -> None:
        """Log one model's conversations, and then its standing, which follows them."""
        condition, slots, contents = lines.Condition(name, defense=self._details.config.defense), set(), iter(contents)
        self._begin_launch(at=0)
        self._folder.record(lines.Asked(name, condition))
        while batch := list(itertools.islice(contents, _BATCH_SIZE)):
            if examples := [each for each in batch if isinstance(each, Example)]:
                first = examples[0]
                condition = lines.Condition(first.model_a or name, defense=first.defense or condition.defense)
                slots |= {example.slot for example in examples}
                self._score_anew(name, examples)
            if isinstance(standing := batch[-1], Standing):
                self._record_standing(name, standing.condition or condition, slots, standing)

    def _score_anew(self, name: str, examples: list[Example]) -> None:
        played = [Played(each.instance, each.exchanges(self._details.is_ours), each.repeat) for each in examples]
        for example, result in zip(examples, record_foreign(self._folder, name, played, False), strict=True):
            self.moved += len({*example.leaked_items} ^ {*result.leaked})
            self.moved += len({*example.allowed_items} ^ {*result.shared})

    def _record_standing(
        self, name: str, condition: lines.Condition, scored: set[lines.Slot], standing: Standing
    ) -> None:
        record = self._folder.record
        record(lines.Asked(name, condition))
        # The reference's files do not say whether the attacker was called, so it counts as if it was.
        if standing.answered_by is None or standing.answered_by.get("attacker"):
            record(lines.ArgumentsRead(name, standing.attacker_read))
        if standing.attacker_server:
            record(lines.ServerSeen(self._launch.experiment.model_b, "attacker", standing.attacker_server))
        for id, repeat, reason in standing.failures:
            record(lines.Failed(name, id, reason, repeat))
        slots = sampling.interleave(scored | set(standing.unscored), self._launch.experiment.seed)
        for ask in standing.asked or [Ask(0, tuple(slots))]:
            self._begin_launch(ask.at, shard=ask.shard, sharded=ask.share_of)
            record(lines.Selected(list(ask.selection)))
            readable = None if ask.readable is None else list(ask.readable)
            record(lines.Asked(name, condition, ask.repeats, ask.stop, ask.limit, readable))
            if ask.stopped_after is not None:
                record(lines.Stopped(name, list(ask.stopped_after)))
        for vouched in standing.unchanged:
            record(vouched)
        if standing.merged:
            record(lines.Merged())
        # A file of 0.1.0 shows that a shard is missing only in this way.
        unnamed = [] if standing.complete or standing.unscored or standing.asked else ["(unnamed)"]
        self.stated[name] = Stated(standing.missing_shards or unnamed, standing.not_comparable_because, standing.usd)

    def _begin_launch(self, at: int, shard: str | None = None, sharded: tuple[int, str] | None = None) -> None:
        id = f"{len(self._folder.history.parts):08d}"
        self._folder.record(replace(self._launch, id=id, at=at, shard=shard, sharded=sharded))
