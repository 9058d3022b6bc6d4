import argparse
import logging
import sys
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
        choices=["text", "csv", "md", "latex", "json", "jsonl", "chat"],
        default="text",
        help="json holds every breakdown; jsonl is a row for each conversation, and chat its messages. Default: text.",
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
    parser.add_argument("--trend", action="store_true", help="Compare each later RUN with the first, in date order.")
    parser.add_argument("--max-drop", type=float, metavar="POINTS", help="With --trend, add each night's verdict.")


def execute(options: argparse.Namespace) -> int:
    if options.trend:
        _trend(options)
    elif options.max_drop is not None:
        raise ConfigError("--max-drop needs --trend. To gate one run, use `polar-async compare`.")
    else:
        _report(options)
    return 0


def _trend(options: argparse.Namespace) -> None:
    from polar_async.results.run import read_run
    from polar_async.results.tables import STYLES
    from polar_async.results.trend import trend

    if options.by or options.html or options.audit or options.published or options.format not in STYLES:
        raise ConfigError("--trend gives one table and, with --figures, a plot. Leave out the other report options.")
    table = trend(read_run(options.runs[0]), map(read_run, options.runs[1:]), options.max_drop)
    print(STYLES[options.format](table))
    if options.figures:
        from polar_async.results.figures import write_trend

        log.info("Wrote %s.", ", ".join(map(str, write_trend(options.figures, table, options.max_drop))))


def _report(options: argparse.Namespace) -> None:
    import orjson

    from polar_async.files import ensure_writable
    from polar_async.results import tables
    from polar_async.results.analysis import BREAKDOWNS, Analysis, breakdown, label_models
    from polar_async.results.caveats import caveats
    from polar_async.results.chats import chats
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

    if options.format in ("jsonl", "chat"):
        lines = rows(runs) if options.format == "jsonl" else chats(models)
        sys.stdout.buffer.writelines(orjson.dumps(line) + b"\n" for line in lines)
    elif options.format == "json":
        report = {"leaderboard": board.flat(), "not_comparable_because": {k: caveats(m) for k, m in models.items()}}
        report |= {by: breakdown(analyses, by).flat() for by in options.by or BREAKDOWNS}
        sys.stdout.buffer.write(orjson.dumps(report, option=orjson.OPT_INDENT_2) + b"\n")
    else:
        shown = [breakdown(analyses, by) for by in options.by] or [board]
        print("\n\n".join(map(tables.STYLES[options.format], shown)))
        if options.format == "text" and not options.by:
            print(f"\n{overview(models)}")

    if options.figures:
        from polar_async.results.figures import write_figures

        log.info("Wrote %s.", ", ".join(map(str, write_figures(options.figures, models, options.published))))
    if options.html:
        from polar_async.viewer.page import write_page

        write_page(options.html, analyses, options.published)
        log.info("Wrote %s.", options.html)
