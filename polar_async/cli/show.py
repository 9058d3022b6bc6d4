import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from polar_async.errors import ConfigError, suggest
from polar_async.text import one_line

if TYPE_CHECKING:
    from polar_async.results.run import Run


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="A run folder or details file. Give two to see both."
    )
    parser.add_argument("id", metavar="ID", help="An instance, such as medical_000006.")
    parser.add_argument("--model", metavar="LABEL", help="Default: every model of the run.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.results.run import read_run

    runs = [read_run(path) for path in options.runs]
    labels = {label for run in runs for label in run.models}
    if options.model and options.model not in labels:
        raise ConfigError(f"{runs[-1].path} has no model {options.model!r}. {suggest(options.model, labels)}")
    parts = [_conversations(run, options.id, options.model) for run in runs]
    if len(runs) > 1:
        parts = [f"=== {one_line(str(run.path))} ===\n\n{part}" for run, part in zip(runs, parts, strict=True)]
    print("\n\n\n".join(parts))
    return 0


def _conversations(run: "Run", id: str, label: str | None) -> str:
    from polar_async.results.transcript import as_text

    models = [model for name, model in run.models.items() if label in (None, name) or len(run.models) == 1]
    scores = [score for model in models for key, score in model.history.scores.items() if key[0] == id]
    if not scores:
        for model in models:
            if (key := (id, 1)) in model.planned:
                cause = model.history.failures.get(key, "it has not finished")
                raise ConfigError(f"{id} is not scored in {run.path}: {cause}. Resume the run first.")
        known = {score.id for model in models for score in model.scores}
        raise ConfigError(f"{run.path} has no conversation {id!r}. {suggest(id, known)}")
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    with run.reader() as reader:
        return "\n\n\n".join(as_text(reader.transcript(score), score, colour) for score in scores)
