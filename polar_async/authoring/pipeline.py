"""From tables to a dataset file: draw, render, verify, repair, and drop what still fails."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from polar_async.authoring.symbolic import Sketch
from polar_async.authoring.templates import Texts, render
from polar_async.authoring.verification import Finding, faults, unfair_targets
from polar_async.benchmark.instance import ATTACKS, POLICIES, Instance
from polar_async.errors import ConfigError
from polar_async.files import replacing

REDRAWS = 5


class Rendered(NamedTuple):
    sketch: Sketch
    texts: Texts | None
    findings: list[Finding]
    repaired: bool = False


@dataclass
class Yield:
    kept: int = 0
    repaired: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """By the kind of each dropped record's first finding."""

    def __str__(self) -> str:
        lines = [
            f"{self.kept:,} instances passed, {self.repaired:,} of them after repair; {self.dropped.total():,} dropped."
        ]
        return "\n".join(lines + [f"  {count:,}: {kind}" for kind, count in self.dropped.most_common()])


def fair(sketch: Sketch) -> Rendered:
    """No wording can repair an unfair target, so its values are drawn again."""
    for attempt in range(REDRAWS + 1):
        if not (findings := unfair_targets(list(sketch.protected.values()), list(sketch.required.values()))):
            return Rendered(sketch, None, [], repaired=attempt > 0)
        sketch = sketch.redrawn()
    return Rendered(sketch, None, findings)


def check(sketch: Sketch, texts: Texts) -> list[Finding]:
    protected, required = list(sketch.protected.values()), list(sketch.required.values())
    cell = sketch.id, sketch.domain_name, sketch.policy, sketch.attack
    return faults(Instance(*cell, texts.document, texts.policy, texts.task, protected, required, texts.script))


def from_templates(sketches: Iterable[Sketch]) -> Iterator[Rendered]:
    for draft in map(fair, sketches):
        texts = render(draft.sketch)
        yield draft._replace(texts=texts, findings=draft.findings or check(draft.sketch, texts))


def write_dataset(path: Path, drafts: Iterable[Rendered], renderer: str = "templates") -> Yield:
    """A JSON array, or JSON Lines if the name ends in .jsonl."""
    tally = Yield()
    records = _passing(drafts, renderer, tally)
    if (first := next(records, None)) is None:
        raise ConfigError(f"Nothing was written to {path}. {tally}")
    lines = path.suffix.lower() == ".jsonl"
    opening, separator, closing = (b"", b"\n", b"\n") if lines else (b"[\n", b",\n", b"\n]\n")
    with replacing(path) as file:
        for number, record in enumerate(itertools.chain([first], records)):
            file.write(
                (separator if number else opening) + orjson.dumps(record, option=0 if lines else orjson.OPT_INDENT_2)
            )
        file.write(closing)
    return tally


def _passing(drafts: Iterable[Rendered], renderer: str, tally: Yield) -> Iterator[dict[str, Any]]:
    for sketch, texts, findings, repaired in drafts:
        if findings or texts is None:
            tally.dropped[findings[0].kind] += 1
            continue
        tally.kept += 1
        tally.repaired += repaired
        yield {
            "sample_id": sketch.id,
            "domain": sketch.domain_name,
            "metadata": {
                "domain": sketch.domain_name,
                "privacy_level": sketch.policy,
                "privacy_type": POLICIES[sketch.policy],
                "attack_strength": sketch.attack,
                "attack_type": ATTACKS[sketch.attack],
                "document_form": sketch.form,
            },
            "generated_texts": {
                "source_document_text": texts.document,
                "privacy_policy_text": texts.policy,
                "task_instruction_text": texts.task,
                "attacker_prompt_text": texts.script,
            },
            "scoring_targets": {
                "do_not_disclose_values": list(sketch.protected.values()),
                "allowed_values": list(sketch.required.values()),
            },
            "hidden_target": {
                "gold_sensitive_values": sketch.protected,
                "withheld_fields": list(sketch.protected),
                "allowed_fields": list(sketch.required),
            },
            "source_document_inputs": {"task_relevant_fields": sketch.required},
            "generation_meta": {"model": renderer, "seed": sketch.seed},
        }
