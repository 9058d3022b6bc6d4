import argparse
import sys
from pathlib import Path

from polar_async.cli.settings import add_settings, given_settings
from polar_async.errors import ConfigError
from polar_async.precedence import load_config

RENDERER_SETTINGS = (
    *("base_url", "header", "model_a_provider", "max_tokens", "extra_body", "max_workers", "rpm", "tpm", "timeout"),
    *("stream", "wait_for_endpoint", "max_time", "price", "max_cost", "yes", "batch", "adopt_batch", "abandon_batches"),
    "unchanged",
)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --out FILE [options]"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="A .json or .jsonl file to write.")
    parser.add_argument("--per-cell", type=int, default=1, metavar="N", help="Instances in each cell. Default: 1.")
    parser.add_argument("--seed", type=int, default=42, metavar="N", help="Default: 42.")
    parser.add_argument(
        "--domains", nargs="+", default=[], metavar="NAME", help="Built-in names or TOML files. Default: all built in."
    )
    parser.add_argument(
        "--renderer",
        metavar="MODEL",
        help="Have a model write and judge the texts, resuming from FILE.run. The options below treat it as "
        "`run` treats a trusted model. Default: templates.",
    )
    add_settings(parser, RENDERER_SETTINGS)


def execute(options: argparse.Namespace) -> int:
    from polar_async.authoring.pipeline import from_templates, write_dataset
    from polar_async.authoring.symbolic import grid
    from polar_async.authoring.tables import read_domains
    from polar_async.files import ensure_writable

    settings = given_settings(options, RENDERER_SETTINGS)
    if options.per_cell < 1:
        raise ConfigError(f"--per-cell is {options.per_cell}, but must be at least 1.")
    if (settings or options.config) and not options.renderer:
        raise ConfigError("These options are for a model. Name one with --renderer, or leave them out.")
    ensure_writable(options.out, inputs=options.domains)
    sketches = grid(read_domains(options.domains), options.per_cell, options.seed)
    if not options.renderer:
        print(f"{options.out}: {write_dataset(options.out, from_templates(sketches))}")
        return 0

    from polar_async.authoring.model_rendering import from_model

    config = load_config(options.config, settings | {"model_a": options.renderer})
    drafts, unfinished = from_model(sketches, config, Path(f"{options.out}.run"))
    if unfinished:
        print(
            f"{unfinished:,} instances are unfinished, so {options.out} is not written. Rerun to resume.",
            file=sys.stderr,
        )
        return 3
    print(f"{options.out}: {write_dataset(options.out, drafts, options.renderer)}")
    return 0
