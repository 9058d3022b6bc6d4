"""Carries the finished conversations of a checkpoint of the reference into a run folder."""

import logging
from pathlib import Path

from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.errors import ConfigError
from polar_async.store import identity
from polar_async.store.entries import Condition, Experiment, InstanceLogged
from polar_async.store.history import History
from polar_async.store.reference import Config, Example, ReferenceFile, Standing
from polar_async.store.results import Played
from polar_async.sweep.plan import Plan

_FIX = "Pass its settings, or use --out for a new run."

log = logging.getLogger(__name__)


def read_checkpoint(path: Path, plan: Plan, history: History) -> dict[str, list[Played]]:
    """By label, the planned conversations that the checkpoint holds and the folder lacks."""
    checkpoint = ReferenceFile(path, "a checkpoint of the reference evaluator")
    imports: dict[str, list[Played]] = {}
    redone = 0
    for label, condition in plan.conditions.items():
        held = [each for name, each in checkpoint.contents() if name == condition.id]
        stated = next((each.condition for each in held if isinstance(each, Standing)), None)
        theirs = _identity(checkpoint.config, label, condition.id, stated)
        ours = identity.of_launch(plan.experiment, {label: condition})
        identity.require_same(theirs, ours, (), plan.config.unchanged, f"{path} was made with", _FIX)
        examples = {each.example_id: each for each in held if isinstance(each, Example) and each.repeat == 1}
        for entry in plan.order:
            if not (example := examples.get(entry.id)) or (entry.id, 1) in history.model(label).scores:
                continue
            instance, exchanges = InstanceLogged.of(plan.dataset.instance(entry)), example.exchanges(checkpoint.is_ours)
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


def _identity(config: Config, label: str, model: str, stated: Condition | None) -> identity.Identity:
    """The reference has no settings for a model, and its PrivacyChecker is the attacker's model."""
    seeded = config.deterministic_llm is not False
    experiment = Experiment(
        "", "", config.seed, seeded, config.max_rounds, config.model_b_name, config.attacker_settings
    )
    checker = config.model_b_name if config.defense == "privacychecker" else None
    return identity.of_launch(
        experiment, {label: stated or Condition(model, defense=config.defense, checker_model=checker)}
    )
