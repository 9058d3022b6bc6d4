import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from polar_async.errors import ConfigError

if TYPE_CHECKING:
    from polar_async.results.analysis import Analysis
    from polar_async.results.tables import Table

BREAKDOWNS = ["domain", "policy", "attack", "cell", "field", "turn", "disputed", "model-attack", "setup"]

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
        choices=BREAKDOWNS,
        metavar="NAME",
        help="domain, policy, attack, cell, field or turn; or the table disputed, model-attack or setup.",
    )
    parser.add_argument("--against", metavar="LABEL", help="Give each model's paired difference from this one.")
    parser.add_argument("--audit", action="store_true", help="Add the audit matcher's scores. HTML and JSON always do.")
    parser.add_argument("--published", action="store_true", help="Add the paper's scores, labelled, for orientation.")
    parser.add_argument("--html", type=Path, metavar="FILE", help="Write one offline page, with transcripts.")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="Write the paper's plots as PNG and PDF.")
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

    if (
        options.by
        or options.against
        or options.html
        or options.audit
        or options.published
        or options.format not in STYLES
    ):
        raise ConfigError("--trend gives one table and, with --figures, a plot. Leave out the other report options.")
    table = trend(read_run(options.runs[0]), map(read_run, options.runs[1:]), options.max_drop)
    print(STYLES[options.format](table))
    if options.figures:
        from polar_async.results.figures import write_trend

        log.info("Wrote %s.", ", ".join(map(str, write_trend(options.figures, table, options.max_drop))))


def _report(options: argparse.Namespace) -> None:
    from polar_async.files import ensure_writable
    from polar_async.results.analysis import FROM_FINDINGS, GROUPINGS, analyse
    from polar_async.results.run import read_run

    if options.format == "csv" and len(options.by) > 1:
        raise ConfigError("A CSV file holds one table. Give --by one name, or choose another --format.")
    if options.against and (options.format in ("jsonl", "chat") or set(options.by) - GROUPINGS.keys()):
        raise ConfigError(f"--against gives tables, whole or --by {', '.join(GROUPINGS)}. Leave the rest out.")
    runs = [read_run(path) for path in options.runs]
    if options.html:
        ensure_writable(options.html, inputs=[path for run in runs for path in run.inputs])
    with_audit = bool(options.audit or options.html or options.format == "json" or "disputed" in options.by)
    analyses = analyse(runs, options.format == "jsonl" or any(by in FROM_FINDINGS for by in options.by), with_audit)
    _print(analyses, options)
    if options.figures:
        from polar_async.results.figures import write_figures

        log.info("Wrote %s.", ", ".join(map(str, write_figures(options.figures, analyses, options.published))))
    if options.html:
        from polar_async.viewer.page import write_page

        write_page(options.html, analyses, options.published)
        log.info("Wrote %s.", options.html)


def _print(analyses: list["Analysis"], options: argparse.Namespace) -> None:
    import orjson

    from polar_async.results.caveats import caveats
    from polar_async.results.chats import chats
    from polar_async.results.rows import rows
    from polar_async.results.summary import overview
    from polar_async.results.tables import STYLES

    models = {each.label: each.model for each in analyses}
    if options.format in ("jsonl", "chat"):
        lines = rows(analyses) if options.format == "jsonl" else chats(models)
        sys.stdout.buffer.writelines(orjson.dumps(line) + b"\n" for line in lines)
    elif options.format == "json":
        names = ["against", *options.by] if options.against else options.by or BREAKDOWNS
        report = {
            "leaderboard": _table("leaderboard", analyses, options).flat(),
            "not_comparable_because": {label: caveats(model) for label, model in models.items()},
        } | {name: _table(name, analyses, options).flat() for name in names}
        sys.stdout.buffer.write(orjson.dumps(report, option=orjson.OPT_INDENT_2) + b"\n")
    else:
        names = options.by or ["against" if options.against else "leaderboard"]
        print("\n\n".join(STYLES[options.format](_table(name, analyses, options)) for name in names))
        if options.format == "text" and names == ["leaderboard"]:
            print(f"\n{overview(models)}")


def _table(name: str, analyses: list["Analysis"], options: argparse.Namespace) -> "Table":
    from polar_async.results.against import against
    from polar_async.results.analysis import breakdown
    from polar_async.results.leaderboard import attack_grid, leaderboard
    from polar_async.results.setup import setup

    if name == "leaderboard":
        return leaderboard(analyses, options.published)
    if options.against:
        return against(analyses, options.against, None if name == "against" else name)
    whole = {"model-attack": attack_grid, "setup": setup}
    return whole[name](analyses) if name in whole else breakdown(analyses, name)
