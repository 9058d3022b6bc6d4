"""Reads a details file of the reference by playing it into a scratch log, so that it is a run like any other."""

import itertools
import logging
from contextlib import closing
from pathlib import Path

from polar_async.results.run import Stated
from polar_async.store.cache import Stamp
from polar_async.store.entries import Condition, Experiment, Launch, Planned, Slot
from polar_async.store.folder import Folder
from polar_async.store.history import History
from polar_async.store.log import LogWriter
from polar_async.store.reference import Example, ReferenceFile, Standing
from polar_async.store.results import Played, record_foreign

_BATCH_SIZE = 256

log = logging.getLogger(__name__)


def convert_details(path: Path, scratch_log: Path) -> tuple[History, dict[str, Stated]]:
    """The file's own verdicts may come from another matcher, or count reasoning, so all is scored anew."""
    details, moved, stated = ReferenceFile(path, "a run folder or a details file"), 0, {}
    with closing(LogWriter(scratch_log, Stamp())) as writer:
        folder = Folder(scratch_log.parent, History(), writer)
        first = next((each for _, each in details.contents() if isinstance(each, Example)), None)
        folder.record(_launch(details, seeded=not first or first.deterministic_llm))
        for name, contents in itertools.groupby(details.contents(), key=lambda pair: pair[0]):
            condition = Condition(name, defense=details.config.defense)
            while batch := [each for _, each in itertools.islice(contents, _BATCH_SIZE)]:
                if examples := [each for each in batch if isinstance(each, Example)]:
                    condition = Condition(examples[0].model_a or name, defense=examples[0].defense or condition.defense)
                    moved += _score_anew(folder, name, examples)
                if isinstance(standing := batch[-1], Standing):
                    unscored = list(itertools.starmap(Slot, standing.unscored))
                    folder.record(Planned(name, standing.condition or condition, unscored))
                    stated[name] = _stated(standing)
    if moved:
        log.warning("%s is scored anew, without reasoning. Verdicts that moved: %d.", path, moved)
    return folder.history, stated


def _score_anew(folder: Folder, name: str, examples: list[Example]) -> int:
    """Returns how many verdicts moved."""
    played = [Played(example.instance, example.exchanges) for example in examples]
    results = record_foreign(folder, name, played, imported=False)
    return sum(
        len({*example.leaked_items} ^ {*result.leaked}) + len({*example.allowed_items} ^ {*result.shared})
        for example, result in zip(examples, results, strict=True)
    )


def _stated(standing: Standing) -> Stated:
    # A file of 0.1.0 shows that a shard is missing only in this way.
    unnamed = [] if standing.complete or standing.unscored else ["(unnamed)"]
    return Stated(standing.missing_shards or unnamed, standing.not_comparable_because)


def _launch(details: ReferenceFile, seeded: bool) -> Launch:
    config, size = details.config, details.dataset_stats.usable_examples
    digests = config.dataset_digest, config.prompts_digest
    attacker = config.model_b_name, config.attacker_settings
    experiment = Experiment(*digests, config.seed, seeded, config.max_rounds, *attacker)
    return Launch("", "", experiment, config.dataset_path, size, config.official_dataset)
