import argparse
from contextlib import closing
from pathlib import Path


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="Run folders, or the reference's details files."
    )
    parser.add_argument("--port", type=int, metavar="N", help="On 127.0.0.1. Default: 7852, or any that is free.")
    parser.add_argument("--published", action="store_true", help="Add the paper's scores, labelled, for orientation.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.engine.event_loop import block_on
    from polar_async.viewer.live import LiveReport
    from polar_async.viewer.server import listen, serve

    with listen(options.port) as listener, closing(LiveReport(options.runs, options.published)) as report:
        print(f"The report is at http://127.0.0.1:{listener.getsockname()[1]}/ until Ctrl-C.", flush=True)
        block_on(lambda: serve(report, listener))
    return 0
