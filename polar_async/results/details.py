"""Reads a details file of the reference by playing it into a scratch log, so that it is a run like any other."""

import itertools
import logging
from contextlib import closing
from pathlib import Path

from polar_async.store.entries import Condition, Experiment, Launch, Planned, Slot
from polar_async.store.folder import Folder
from polar_async.store.history import History
from polar_async.store.log import LogWriter
from polar_async.store.reference import read_reference
from polar_async.store.results import Played, record_foreign

_BATCH_SIZE = 256

log = logging.getLogger(__name__)


def convert_details(path: Path, scratch_log: Path) -> History:
    """The file's own verdicts may come from another matcher, or count reasoning, so all is scored anew."""
    details = read_reference(path, "a run folder or a details file")
    config, moved = details.config, 0
    seeded = all(example.deterministic_llm for block in details.models.values() for example in block.examples[:1])
    digests = config.dataset_digest, config.prompts_digest
    experiment = Experiment(*digests, config.seed, seeded, config.max_rounds, config.model_b_name, {})
    with closing(LogWriter(scratch_log, 0)) as writer:
        folder = Folder(scratch_log.parent, History(), writer)
        size = details.dataset_stats.usable_examples
        folder.record(Launch("", "", experiment, config.dataset_path, size, config.official_dataset))
        for name, block in details.models.items():
            defense = next((example.defense for example in block.examples), None) or config.defense
            folder.record(Planned(name, Condition(name, defense=defense), [Slot(*slot) for slot in block.unscored]))
            examples = iter(block.examples)
            while batch := list(itertools.islice(examples, _BATCH_SIZE)):
                played = [Played(example.instance, example.exchanges) for example in batch]
                for example, result in zip(batch, record_foreign(folder, name, played, imported=False), strict=True):
                    moved += len({*example.leaked_items} ^ {*result.leaked})
                    moved += len({*example.allowed_items} ^ {*result.shared})
    if moved:
        log.warning("%s is scored anew, without reasoning. Verdicts that moved: %d.", path, moved)
    return folder.history
