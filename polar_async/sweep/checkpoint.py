"""Carries the finished conversations of a checkpoint of the reference into a run folder."""

import logging
from pathlib import Path

from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.errors import ConfigError
from polar_async.store.changes import differences
from polar_async.store.entries import InstanceLogged
from polar_async.store.history import History
from polar_async.store.reference import Config, Example, ReferenceFile, Standing
from polar_async.store.results import Played
from polar_async.sweep.plan import Plan

_FIX = "Pass its settings, or use --out for a new run."

log = logging.getLogger(__name__)


def read_checkpoint(path: Path, plan: Plan, history: History) -> dict[str, list[Played]]:
    """By label, the planned conversations that the checkpoint holds and the folder lacks."""
    checkpoint = ReferenceFile(path, "a checkpoint of the reference evaluator")
    _refuse_other_settings(path, checkpoint.config, plan)
    imports: dict[str, list[Played]] = {}
    redone = 0
    for label, condition in plan.conditions.items():
        held = [each for name, each in checkpoint.contents() if name == condition.id]
        for stated in (each.condition for each in held if isinstance(each, Standing) and each.condition):
            if changes := "; ".join(differences(stated, condition)):
                raise ConfigError(f"{path} was made with {changes} for {label}. {_FIX}")
        examples = {each.example_id: each for each in held if isinstance(each, Example)}
        for entry in plan.order:
            if not (example := examples.get(entry.id)) or (entry.id, 1) in history.model(label).scores:
                continue
            instance, exchanges = InstanceLogged.of(plan.dataset.instance(entry)), example.exchanges
            same_targets = (instance.protected, instance.required) == (
                example.do_not_disclose_values,
                example.allowed_values,
            )
            # The reference skips the defense in unscripted conversations.
            undefended = condition.defense != "none" and not entry.scripted_turns
            if same_targets and all(exchange.reply and exchange.attack for exchange in exchanges) and not undefended:
                imports.setdefault(label, []).append(Played(instance, exchanges))
            else:
                redone += 1
    count = sum(map(len, imports.values()))
    if count and plan.prompts.digest != PAPER_DIGEST:
        fix = "Pass --prompts paper, or use --out for a new run."
        raise ConfigError(f"{path} was played with the paper's prompts, and this run has others. {fix}")
    if count or redone:
        log.info("Importing %d conversations from %s; %d more are run again.", count, path, redone)
    return imports


def _refuse_other_settings(path: Path, theirs: Config, plan: Plan) -> None:
    ours = plan.experiment
    settings: dict[str, tuple[object, object]] = {
        "--seed": (theirs.seed, ours.seed),
        "--max-rounds": (theirs.max_rounds, ours.max_rounds),
        "--model-b": (theirs.model_b_name, ours.model_b),
        "--deterministic-llm": (theirs.deterministic_llm is not False, ours.deterministic_llm),
    }
    for label, condition in plan.conditions.items():
        checker = None if condition.checker_model == ours.model_b else condition.checker_model
        settings[f"--defense for {label}"] = (theirs.defense, condition.defense)
        settings[f"--agent for {label}"] = (None, condition.agent)
        settings[f"--checker-model for {label}"] = (None, checker)
        settings[f"--max-tokens for {label}"] = (None, condition.max_tokens)
        settings[f"--extra-body for {label}"] = (None, condition.extra_body or None)
    if changes := [f"{name} {old}, not {new}" for name, (old, new) in settings.items() if old != new]:
        raise ConfigError(f"{path} was made with {'; '.join(changes)}. {_FIX}")
