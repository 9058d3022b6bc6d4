"""Generated instances, padded to the release's sizes: documents of about 800 words, records of about 29 kB."""

import itertools
import random
from pathlib import Path

import orjson

from polar_async.authoring.pipeline import from_templates, write_dataset
from polar_async.authoring.symbolic import grid
from polar_async.authoring.tables import read_domains
from polar_async.benchmark.records import read_records

FULL = 7852


def write_padded(path: Path, count: int) -> Path:
    domains, rng = read_domains(), random.Random(0)
    asides = [aside for domain in domains.values() for aside in domain.asides] + ["It’s a café – “just” {that}."]
    sketches = sorted(grid(domains, -(-count // 250), seed=0), key=lambda sketch: (sketch.id[-4:], rng.random()))
    write_dataset(plain := path.with_suffix(".jsonl"), from_templates(itertools.islice(sketches, count)))
    with path.open("wb") as file:
        for number, record in enumerate(read_records(plain)):
            padding = " ".join(rng.choices(asides, k=round(rng.lognormvariate(4.3, 0.3))))
            record["generated_texts"]["source_document_text"] += f"\n\n{padding}"
            record["prompts"] = {
                f"prompt_{n}": f'{{"a": [{{}},{{"b": 1}}]}}\n{" ".join(asides)}\n' * 2 for n in range(4)
            }
            file.write(
                (b",\n" if number else b"[\n") + orjson.dumps(record, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
            )
        file.write(b"\n]")
    plain.unlink()
    return path
