import argparse
from collections import defaultdict
from pathlib import Path

from polar_async.errors import abridge
from polar_async.text import one_line


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="A dataset, as a JSON array or JSON Lines.")
    parser.epilog = "Exits with 1 if an instance is invalid. Unfair targets are listed, and do not fail."


def execute(options: argparse.Namespace) -> int:
    from polar_async.authoring.verification import Finding, faults, unfair_targets
    from polar_async.benchmark.dataset import read_instances

    found: dict[str, dict[Finding, list[str]]] = {"invalid": defaultdict(list), "unfair": defaultdict(list)}
    count = 0
    for instance in read_instances(options.file):
        count += 1
        unfair = unfair_targets(instance.protected, instance.required)
        for name, findings in (("invalid", faults(instance)), ("unfair", unfair)):
            for finding in findings:
                found[name][finding].append(instance.id)
    for name, findings_and_ids in found.items():
        for (_, kind, detail), ids in sorted(findings_and_ids.items(), key=lambda item: -len(item[1])):
            print(one_line(f"{name}: {kind}: {detail!r}, in {abridge(ids, 3)}"))
    invalid, unfair_count = (len({id for ids in each.values() for id in ids}) for each in found.values())
    print(f"{count:,} instances: {invalid:,} invalid, {unfair_count:,} with an unfair target.")
    return 1 if invalid else 0
