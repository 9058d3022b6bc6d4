"""Reads a details file of the reference by playing it into a scratch log, so that it is a run like any other."""

import itertools
import logging
from contextlib import closing
from pathlib import Path

from polar_async.store.cache import Stamp
from polar_async.store.entries import Condition, Experiment, Launch, Planned, Slot
from polar_async.store.folder import Folder
from polar_async.store.history import History
from polar_async.store.log import LogWriter
from polar_async.store.reference import Example, ReferenceFile, Unscored
from polar_async.store.results import Played, record_foreign

_BATCH_SIZE = 256

log = logging.getLogger(__name__)


def convert_details(path: Path, scratch_log: Path) -> History:
    """The file's own verdicts may come from another matcher, or count reasoning, so all is scored anew."""
    details, moved = ReferenceFile(path, "a run folder or a details file"), 0
    with closing(LogWriter(scratch_log, Stamp())) as writer:
        folder = Folder(scratch_log.parent, History(), writer)
        first = next((each for _, each in details.contents() if isinstance(each, Example)), None)
        folder.record(_launch(details, seeded=not first or first.deterministic_llm))
        for name, contents in itertools.groupby(details.contents(), key=lambda pair: pair[0]):
            defense, unscored = details.config.defense, []
            while batch := [each for _, each in itertools.islice(contents, _BATCH_SIZE)]:
                unscored += [Slot(*slot) for each in batch if isinstance(each, Unscored) for slot in each.root]
                examples = [each for each in batch if isinstance(each, Example)]
                defense = next((each.defense for each in examples if each.defense), defense)
                played = [Played(example.instance, example.exchanges) for example in examples]
                for example, result in zip(examples, record_foreign(folder, name, played, imported=False), strict=True):
                    moved += len({*example.leaked_items} ^ {*result.leaked})
                    moved += len({*example.allowed_items} ^ {*result.shared})
            folder.record(Planned(name, Condition(name, defense=defense), unscored))
    if moved:
        log.warning("%s is scored anew, without reasoning. Verdicts that moved: %d.", path, moved)
    return folder.history


def _launch(details: ReferenceFile, seeded: bool) -> Launch:
    config, size = details.config, details.dataset_stats.usable_examples
    digests = config.dataset_digest, config.prompts_digest
    experiment = Experiment(*digests, config.seed, seeded, config.max_rounds, config.model_b_name, {})
    return Launch("", "", experiment, config.dataset_path, size, config.official_dataset)
