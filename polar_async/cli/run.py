import argparse
import sys

from polar_async.cli.compare import EXIT_CODES
from polar_async.cli.settings import add_settings, given_settings
from polar_async.cli.streams import stdout_to_stderr
from polar_async.config import RunConfig
from polar_async.precedence import load_config


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (--model-a ID... --base-url URL... | --config FILE) [options]"
    add_settings(parser, RunConfig.model_fields)


def execute(options: argparse.Namespace) -> int:
    config = load_config(options.config, given_settings(options, RunConfig.model_fields))

    from polar_async.results.summary import summarize
    from polar_async.runner import run_sweep
    from polar_async.sweep.sweep import dry_run

    if config.dry_run:
        print(dry_run(config))
        return 0
    run, comparison = run_sweep(config, while_playing=stdout_to_stderr())
    if comparison:
        from polar_async.results.comparison_report import render

        print(render(comparison), summarize(run), sep="\n\n")
        return EXIT_CODES[comparison.verdict]
    print(summarize(run))
    if not run.complete:
        capped = any("--max-cost" in reason for reason in run.stopped.values())
        changes = "a higher --max-cost and " * capped + f"--out {run.path}"
        print(f"Incomplete. To resume, run the same command with {changes}.", file=sys.stderr)
    return 0 if run.complete else 3
