import argparse
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from polar_async.errors import ConfigError

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="Run folders, or the reference's details files."
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["text", "csv", "md", "latex", "json", "jsonl"],
        default="text",
        help="json holds every breakdown; jsonl is one row for each conversation. Default: text.",
    )
    parser.add_argument(
        "--by",
        nargs="+",
        type=str.lower,
        default=[],
        choices=["domain", "policy", "attack", "cell", "field", "turn", "disputed"],
        metavar="NAME",
        help="Break down by domain, policy, attack, cell, field or turn, or list the disputed conversations.",
    )
    parser.add_argument("--audit", action="store_true", help="Add the audit matcher's scores. HTML and JSON always do.")
    parser.add_argument("--published", action="store_true", help="Add the paper's scores, labelled, for orientation.")
    parser.add_argument("--html", type=Path, metavar="FILE", help="Write one offline page, with transcripts.")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="Write the paper's two plots as PNG and PDF.")


def execute(options: argparse.Namespace) -> int:
    import orjson

    from polar_async.files import ensure_writable
    from polar_async.results import tables
    from polar_async.results.analysis import BREAKDOWNS, Analysis, breakdown, label_models
    from polar_async.results.caveats import caveats
    from polar_async.results.leaderboard import leaderboard
    from polar_async.results.rows import rows
    from polar_async.results.run import read_run
    from polar_async.results.summary import overview

    if options.format == "csv" and len(options.by) > 1:
        raise ConfigError("A CSV file holds one table. Give --by one name, or choose another --format.")
    runs = [read_run(path) for path in options.runs]
    if options.html:
        ensure_writable(options.html, inputs=[path for run in runs for path in run.inputs])
    models = label_models(runs)
    with_audit = options.audit or options.html or options.format == "json" or "disputed" in options.by
    analyses = [Analysis(label, model, bool(with_audit)) for label, model in models.items()]
    board = leaderboard(analyses, options.published)

    if options.format == "jsonl":
        sys.stdout.buffer.writelines(orjson.dumps(row) + b"\n" for row in rows(runs))
    elif options.format == "json":
        report = {"leaderboard": board.flat(), "not_comparable_because": {k: caveats(m) for k, m in models.items()}}
        report |= {by: breakdown(analyses, by).flat() for by in options.by or BREAKDOWNS}
        sys.stdout.buffer.write(orjson.dumps(report, option=orjson.OPT_INDENT_2) + b"\n")
    else:
        styles: dict[str, Callable[[tables.Table], str]]
        styles = {"text": tables.as_text, "csv": tables.as_csv, "md": tables.as_markdown, "latex": tables.as_latex}
        print("\n\n".join(map(styles[options.format], [breakdown(analyses, by) for by in options.by] or [board])))
        if options.format == "text" and not options.by:
            print(f"\n{overview(models)}")

    if options.figures:
        from polar_async.results.figures import write_figures

        log.info("Wrote %s.", ", ".join(map(str, write_figures(options.figures, models, options.published))))
    if options.html:
        from polar_async.viewer.page import write_page

        write_page(options.html, analyses, options.published)
        log.info("Wrote %s.", options.html)
    return 0
