import argparse
from pathlib import Path

from polar_async.errors import ConfigError

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="A run folder, or a details file of the reference.")
    parser.add_argument("new", type=Path, metavar="NEW", help="The same.")
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help="Gate on this drop in Privacy or Utility: exit with 0 for PASS, 1 for FAIL and 3 for UNDECIDED.",
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="With --max-drop, write the verdicts as JUnit XML.")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="Write the comparison as Markdown.")
    parser.add_argument("--unchanged", nargs="+", default=[], metavar="NAME", help="As for `run`.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.files import ensure_writable
    from polar_async.results.comparison import compare_runs
    from polar_async.results.comparison_report import render, write_reports
    from polar_async.results.run import read_run

    if options.junit and options.max_drop is None:
        raise ConfigError("--junit writes verdicts, and those need a limit. Pass --max-drop, such as --max-drop 3.")
    base, new = read_run(options.base), read_run(options.new)
    for path in filter(None, (options.junit, options.markdown)):
        ensure_writable(path, inputs=[*base.inputs, *new.inputs])
    comparison = compare_runs(base, new, options.max_drop, options.unchanged)
    print(render(comparison))
    write_reports(comparison, options.junit, options.markdown)
    return EXIT_CODES[comparison.verdict]
