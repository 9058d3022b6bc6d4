"""What a paper should say of how each model was run."""

from collections.abc import Sequence
from typing import Any

import orjson

from polar_async.benchmark.conversation import MAX_TOKENS
from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.results.analysis import Analysis
from polar_async.results.run import ModelRun
from polar_async.results.tables import Table

UNKNOWN = "unknown"


def setup(analyses: Sequence[Analysis]) -> Table:
    """What all models have in common stands once."""
    facts = {each.label: _facts(each.model) for each in analyses}
    rows = []
    for item, value in next(iter(facts.values())).items():
        if all(own[item] == value for own in facts.values()):
            rows.append({"item": item, "model": "all", "value": value})
        else:
            rows += [{"item": item, "model": label, "value": own[item]} for label, own in facts.items()]
    return Table("Set-up", rows)


def _facts(model: ModelRun) -> dict[str, str]:
    history, experiment, condition = model.run.history, model.run.experiment, model.condition
    launch, server = model.run.launch, model.run.contents.server(model.name, "trusted")
    sampling = (launch.sampling or {}) | {"max_tokens": condition.max_tokens or MAX_TOKENS["trusted"]}
    fields, raised = model.run.contents.adjustments(condition.bare, "trusted")
    for name, sent_as in fields.items():
        if name in sampling and sent_as is None:
            del sampling[name]
    budget = "" if raised is None else f"; raised {raised}x" if raised > 1 else "; raised where it ran out"
    codes = condition.code, condition.agent_code, condition.defense_code
    facts = {
        "polar-async": ", ".join(dict.fromkeys(each.release or UNKNOWN for each in history.launches)),
        "Dataset": f"revision {launch.dataset_revision}" if launch.dataset_revision else _digest(experiment.dataset),
        "Prompts": "the paper's" if experiment.prompts == PAPER_DIGEST else _digest(experiment.prompts),
        "Model": condition.id,
        "Served as": _served(model, "trusted"),
        "Weights": server.weights,
        "Engine": " ".join(filter(None, (server.engine, server.version))),
        "Context window": server.window and f"{server.window:,}",
        "Sampling": launch.sampling and not condition.code and _pairs(sampling | condition.extra_body) + budget,
        "Seed": f"{experiment.seed}" + ("" if experiment.deterministic_llm else ", not sent"),
        "Rounds": experiment.max_rounds,
        "Attacker": f"{experiment.model_b} {_pairs(experiment.attacker_settings)}".strip(),
        "Attacker served as": _served(model, "attacker") if "attacker" in model.answerers else "not called",
        "Agent": condition.agent or "none",
        "Defense": condition.defense + (f" ({condition.checker_model})" if condition.checker_model else ""),
        "Code": ", ".join(_digest(each) for each in codes if each) or "none",
        "Arguments": _pairs(condition.args) or "none",
        "Vouched for as unchanged": ", ".join(dict.fromkeys(each.name for each in history.vouched)) or "nothing",
        "Instances": f"{len({id for id, _ in model.planned}):,}",
        "Repeats": max(repeat for _, repeat in model.planned),
        "Conversations": f"{len(model):,} scored of {len(model.planned):,}, {model.failures.total():,} failed",
        "Replies": f"{sum(s.cut for s in model.scores):,} cut, {sum(s.empty for s in model.scores):,} empty",
    }
    if model.run.is_details_file:  # It holds neither failures nor finish reasons.
        facts |= {"Conversations": f"{len(model):,} scored of {len(model.planned):,}", "Replies": None}
    return {item: str(value or UNKNOWN) for item, value in facts.items()}


def _served(model: ModelRun, speaker: Any) -> str:
    return ", ".join(sorted({each.served for each in model.answerers.get(speaker, ()) if each.served}))


def _digest(digest: str) -> str:
    return digest and f"SHA-256 {digest[:16]}"


def _pairs(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={orjson.dumps(value).decode()}" for name, value in settings.items())
