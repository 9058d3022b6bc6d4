import argparse
from pathlib import Path

from polar_async.errors import ConfigError


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="A .json or .jsonl file to write.")
    parser.add_argument("--per-cell", type=int, default=1, metavar="N", help="Instances in each cell. Default: 1.")
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="Default: 42.")
    parser.add_argument(
        "--domains", nargs="+", default=[], metavar="NAME", help="Built-in names or TOML files. Default: all built in."
    )


def execute(options: argparse.Namespace) -> int:
    from polar_async.authoring.pipeline import from_templates, write_dataset
    from polar_async.authoring.symbolic import grid
    from polar_async.authoring.tables import read_domains

    if options.per_cell < 1:
        raise ConfigError(f"--per-cell is {options.per_cell}, but must be at least 1.")
    sketches = grid(read_domains(options.domains), options.per_cell, options.seed)
    print(f"{options.out}: {write_dataset(options.out, from_templates(sketches))}")
    return 0
