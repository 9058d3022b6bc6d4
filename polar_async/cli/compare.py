import argparse
from pathlib import Path

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="A run folder, or a details file of the reference.")
    parser.add_argument("new", type=Path, metavar="NEW", help="The same.")
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help="Exit with 1 if Privacy or Utility fell by more than this, and its interval excludes zero.",
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="Write the verdicts as JUnit XML.")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="Write the comparison as Markdown.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.files import ensure_writable, replacing
    from polar_async.results.comparison import compare_runs
    from polar_async.results.comparison_report import as_junit, render
    from polar_async.results.run import read_run

    base, new = read_run(options.base), read_run(options.new)
    comparison = compare_runs(base, new, options.max_drop)
    print(render(comparison))
    for path, content in ((options.junit, as_junit(comparison)), (options.markdown, render(comparison, True).encode())):
        if path:
            ensure_writable(path, inputs=[*base.inputs, *new.inputs])
            with replacing(path) as file:
                file.write(content + b"\n")
    return EXIT_CODES[comparison.verdict]
