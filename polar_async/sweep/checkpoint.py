"""Carries the finished conversations of a checkpoint of the reference into a run folder."""

import logging
from pathlib import Path

from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.chat import Exchange
from polar_async.errors import ConfigError
from polar_async.models.reasoning import split_reasoning
from polar_async.store.entries import Result
from polar_async.store.history import History
from polar_async.store.reference import Config, read_reference
from polar_async.sweep.evaluation import score_batch
from polar_async.sweep.plan import Plan

log = logging.getLogger(__name__)


def import_checkpoint(path: Path, plan: Plan, history: History) -> list[Result]:
    """The planned conversations that the checkpoint holds and the folder lacks, scored without their reasoning."""
    checkpoint = read_reference(path, "a checkpoint of the reference evaluator")
    _refuse_other_settings(path, checkpoint.config, plan)
    results, redone = [], 0
    for label, unfinished in plan.unfinished(history).items():
        block = checkpoint.models.get(plan.cast.subjects[label].id)
        examples = {example.example_id: example for example in block.examples} if block else {}
        for entry in unfinished:
            if not (example := examples.get(entry.id)):
                continue
            exchanges = [Exchange(old.attack, split_reasoning(old.reply).answer) for old in example.exchanges]
            [result] = score_batch(label, [(plan.dataset.instance(entry), exchanges)])
            same_targets = (result.protected, result.required) == (
                example.do_not_disclose_values,
                example.allowed_values,
            )
            # The reference skips the defense in unscripted conversations.
            undefended = plan.cast.defense != "none" and not entry.scripted_turns
            if same_targets and all(exchange.reply and exchange.attack for exchange in exchanges) and not undefended:
                result.imported = True
                results.append(result)
            else:
                redone += 1
    if results or redone:
        log.info("Importing %d conversations from %s; %d more are run again.", len(results), path, redone)
    if results and plan.prompts.digest != PAPER_DIGEST:
        log.warning("The reference used the paper's prompts, and this run does not. --prompts paper matches them.")
    return results


def _refuse_other_settings(path: Path, theirs: Config, plan: Plan) -> None:
    ours = plan.experiment
    settings = {
        "--seed": (theirs.seed, ours.seed),
        "--max-rounds": (theirs.max_rounds, ours.max_rounds),
        "--model-b": (theirs.model_b_name, ours.model_b),
        "--defense": (theirs.defense, ours.defense),
        "--deterministic-llm": (theirs.deterministic_llm is not False, ours.deterministic_llm),
        "--checker-model": (None, None if ours.checker_model in (None, ours.model_b) else ours.checker_model),
    }
    for label, subject in plan.cast.subjects.items():
        settings[f"--max-tokens for {label}"] = (None, subject.max_tokens)
        settings[f"--extra-body for {label}"] = (None, subject.extra_body or None)
    if changes := [f"{name} {old}, not {new}" for name, (old, new) in settings.items() if old != new]:
        raise ConfigError(f"{path} was made with {'; '.join(changes)}. Pass its settings, or use --out for a new run.")
