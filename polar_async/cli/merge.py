import argparse
from pathlib import Path

from polar_async.errors import abridge


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="Run folders, such as shards.")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="A new folder, or one to add to.")
    parser.add_argument("--unchanged", nargs="+", default=[], metavar="NAME", help="As for `run`.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.results.exports import write_exports
    from polar_async.results.run import Run
    from polar_async.results.summary import summarize
    from polar_async.store.merge import merge
    from polar_async.text import one_line

    run = Run(options.out, merge(options.runs, options.out, options.unchanged))
    write_exports(run)
    print(summarize(run))
    gaps = [f"{name}: {abridge(s.id for s in model.unscored)}" for name, model in run.models.items() if model.unscored]
    for gap in gaps:
        print(one_line(f"Missing {gap}"))
    if not run.complete:
        print(f"Finish the shards and merge again, or run without --shard and with --out {options.out}.")
    return 0 if run.complete else 3
