"""The entry point. A command's module is imported only when it runs, so that help comes at once."""

import argparse
import importlib
import logging
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import NoReturn

from polar_async.cli.signals import Interruption
from polar_async.cli.streams import protect_streams
from polar_async.errors import PolarError, suggest
from polar_async.garbage import seldom_collected
from polar_async.text import printable

COMMANDS = {
    "demo": "Run the whole job offline, on generated instances and rule-based agents.",
    "run": "Evaluate models. Rerun with the same --out to resume.",
    "download": "Cache the dataset and the paper's prompts, for machines without a network.",
    "report": "Show a leaderboard and breakdowns, or write figures or an HTML report.",
    "view": "Serve the report on this machine, from whole folders, also while they are written.",
    "show": "Print one conversation with its matches marked.",
    "compare": "Compare two runs on the instances that they share, and gate on a drop.",
    "merge": "Join run folders, such as shards, into one.",
    "generate": "Write new instances.",
    "verify": "Check a dataset, and list its unfair targets.",
}
_PRINT_THEIR_RESULT = ("report", "show")
BUG = 70
_THREADS_WAIT_S = 3


class _Stderr(logging.Handler):
    """Prints above the progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), file=sys.stderr)


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Only `command` gets its options."""
    parser = argparse.ArgumentParser(
        prog="polar-async",
        description="An exact, crash-safe and fast evaluator for POLAR-Bench.",
        epilog="Exit codes: 0 done, 1 a gate failed, 2 bad input or settings, 3 incomplete (rerun to resume).",
    )
    parser.add_argument("--version", action="store_true", help="Print the version.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        options = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == command:
            module = importlib.import_module(f"polar_async.cli.{name}")
            module.add_options(options)
            options.set_defaults(execute=module.execute, parser=options)
    return parser


def dispatch(arguments: Sequence[str]) -> int:
    parser = build_parser(arguments[0] if arguments else None)
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        parser = getattr(options, "parser", parser)
        advice = suggest(unknown[0].partition("=")[0], parser._option_string_actions) or "See --help."
        parser.exit(2, f"Error: {unknown[0]!r} is not an option. {advice}\n")
    if options.version:
        from importlib.metadata import version

        print(version("polar-async"))
        return 0
    if not options.command:
        parser.print_help(sys.stderr)
        return 2
    try:
        return int(options.execute(options))
    except PolarError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code


def main() -> NoReturn:
    stdout = protect_streams()
    logger = logging.getLogger("polar_async")
    logger.addHandler(_Stderr())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    interruption = Interruption()
    try:
        with seldom_collected():
            code = dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        interruption.leave()
    except Exception:
        traceback.print_exc()
        code = BUG  # Python's own 1 would read as a failed gate.
    sys.stdout.flush()
    if stdout.lost and not code and sys.argv[1] in _PRINT_THEIR_RESULT:
        code = _lost_result(stdout.lost)
    _exit(code)


def _exit(code: int) -> NoReturn:
    """Python waits for every thread before it ends, and one that a user's function started may never end."""

    def leave_if_held_up() -> None:
        if any(not thread.daemon and thread.is_alive() for thread in set(threading.enumerate()) - {main_thread}):
            os._exit(code)

    main_thread, timer = threading.main_thread(), threading.Timer(_THREADS_WAIT_S, leave_if_held_up)
    timer.daemon = True
    timer.start()
    sys.exit(code)


def _lost_result(error: OSError) -> int:
    if isinstance(error, BrokenPipeError):
        return 141
    print(f"Error: Cannot write the output: {error.strerror}.", file=sys.stderr)
    return 3
