import argparse
import os
import sys
from pathlib import Path

from polar_async.errors import ConfigError, suggest


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="A run folder, or a details file of the reference.")
    parser.add_argument("id", metavar="ID", help="An instance, such as medical_000006.")
    parser.add_argument("--model", metavar="LABEL", help="Default: every model of the run.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.results.run import read_run
    from polar_async.results.transcript import as_text

    run = read_run(options.run)
    if options.model and options.model not in run.models:
        raise ConfigError(f"{run.path} has no model {options.model!r}. {suggest(options.model, run.models)}")
    tracks = [model.track for name, model in run.models.items() if options.model in (None, name)]
    offsets = [track.scores[options.id].offset for track in tracks if options.id in track.scores]
    if not offsets:
        for track in tracks:
            if options.id in track.planned:
                cause = track.failures.get(options.id, "it has not finished")
                raise ConfigError(f"{options.id} is not scored: {cause}. Resume the run first.")
        known = {id for track in tracks for id in track.scores}
        raise ConfigError(f"{run.path} has no conversation {options.id!r}. {suggest(options.id, known)}")
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print("\n\n\n".join(as_text(result, colour) for result in run.load(offsets)))
    return 0
