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
    models = [model for name, model in run.models.items() if options.model in (None, name)]
    scores = [score for model in models for key, score in model.history.scores.items() if key[0] == options.id]
    if not scores:
        for model in models:
            if (key := (options.id, 1)) in model.planned:
                cause = model.history.failures.get(key, "it has not finished")
                raise ConfigError(f"{options.id} is not scored: {cause}. Resume the run first.")
        known = {score.id for model in models for score in model.scores}
        raise ConfigError(f"{run.path} has no conversation {options.id!r}. {suggest(options.id, known)}")
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    with run.reader() as reader:
        print("\n\n\n".join(as_text(reader.transcript(score), score, colour) for score in scores))
    return 0
