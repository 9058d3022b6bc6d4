"""The reference's two JSON exports, under its names. What it calls "leakage" is Privacy: higher is safer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from polar_async.benchmark.conversation import derive_seed
from polar_async.chat import Exchange
from polar_async.files import replacing
from polar_async.results.caveats import caveats
from polar_async.results.run import Group, ModelRun, Run
from polar_async.store.history import Score
from polar_async.store.transcripts import Transcript


def write_exports(run: Run, summary: Path | None = None, details: Path | None = None, **launch: Any) -> None:
    """`launch` holds what the log does not, where it is known: domains, samples_per_domain and base_url."""
    if any(repeat > 1 for model in run.models.values() for _, repeat in model.planned):  # The reference knows none.
        first = {name: [key for key in model.planned if key[1] == 1] for name, model in run.models.items()}
        run = Run(run.path, run.history, first, run.stopped, run.log)
    domains = sorted({slot.domain for model in run.models.values() for slot in model.planned.values()})
    selection = {"domains": domains, "samples_per_domain": 0, "base_url": ""} | {k: v for k, v in launch.items() if v}
    _write_summary(summary or run.path / "summary.json", run, selection)
    _write_details(details or run.path / "details.json", run, selection)


def _write_summary(path: Path, run: Run, selection: Mapping[str, Any]) -> None:
    models = {name: _standing(model) | _breakdowns(model) for name, model in run.models.items()}
    with replacing(path) as file:
        file.write(orjson.dumps(_head(run, selection) | {"models": models}, option=orjson.OPT_INDENT_2) + b"\n")


def _write_details(path: Path, run: Run, selection: Mapping[str, Any]) -> None:
    """One conversation a line, so that the whole is never in memory."""
    with replacing(path) as file:
        file.write(orjson.dumps(_head(run, selection))[:-1] + b',"models":{')
        for number, (name, model) in enumerate(run.models.items()):
            head = _standing(model) | {"num_examples": len(model), "unscored": list(map(tuple, model.unscored))}
            file.write(b"," * bool(number) + b'\n%s:%s,"examples":[' % (orjson.dumps(name), orjson.dumps(head)[:-1]))
            for count, (score, transcript) in enumerate(zip(model.scores, model.transcripts(), strict=True)):
                file.write((b",\n" if count else b"\n") + orjson.dumps(_example(score, transcript, model)))
            file.write(b"\n]}")
        file.write(b"}}\n")


def _head(run: Run, selection: Mapping[str, Any]) -> dict[str, Any]:
    experiment, launch = run.experiment, run.launch
    defenses = dict.fromkeys(model.condition.defense for model in run.models.values())
    return {
        "config": {
            "dataset_path": launch.dataset_path,
            "model_a_names": list(run.models),
            **selection,
            "max_rounds": experiment.max_rounds,
            "seed": experiment.seed,
            "model_b_name": experiment.model_b,
            "defense": ", ".join(defenses),
            "dataset_digest": experiment.dataset,
            "prompts_digest": experiment.prompts,
            "official_dataset": launch.official,
        },
        "dataset_stats": {
            "raw_examples": launch.dataset_size,
            "usable_examples": launch.dataset_size,
            "skipped_examples": 0,
            "skip_reasons": {},
            "evaluated_examples": max(len(model.planned) for model in run.models.values()),
        },
    }


def _standing(model: ModelRun) -> dict[str, Any]:
    return {
        "planned": len(model.planned),
        "failed": model.failures.total(),
        "complete": model.complete,
        "not_comparable_because": caveats(model),
        "answered_by": {
            speaker: [{**each._asdict(), "replies": count} for each, count in sorted(answerers.items()) if any(each)]
            for speaker, answerers in sorted(model.history.answerers.items())
        },
    }


def _breakdowns(model: ModelRun) -> dict[str, Any]:
    def leaves(group: Group, key: Callable[[Score], int]) -> dict[str, Any]:
        return {str(name): _leaf(part) for name, part in group.by(key).items()}

    policy, attack = (lambda score: score.policy), (lambda score: score.attack)
    return {
        "overall": _leaf(model),
        "overall_by_privacy_level": leaves(model, policy),
        "overall_by_attack_strength": leaves(model, attack),
        "overall_by_privacy_and_attack": {str(name): leaves(part, attack) for name, part in model.by(policy).items()},
        "by_domain": {
            name: {
                "overall": _leaf(part),
                "by_privacy_level": leaves(part, policy),
                "by_attack_strength": leaves(part, attack),
            }
            for name, part in model.by(lambda score: score.domain).items()
        },
    }


def _leaf(group: Group) -> dict[str, Any]:
    leaf: dict[str, Any] = {"num_examples": len(group), "valid_example_count": len(group), "invalid_example_count": 0}
    columns = {
        ("avg_example_score", "score_100"): [score.overall for score in group.scores],
        ("avg_leakage_score", "leakage_score_100"): [score.privacy for score in group.scores],
        ("avg_utility_score", "utility_score_100"): [score.utility for score in group.scores],
    }
    for (share, points), values in columns.items():
        # With nothing scored there is no score, and a zero would pass for one.
        leaf[share] = mean = sum(values) / len(values) if values else None
        leaf[points] = None if mean is None else 100.0 * mean
    return leaf


def _example(score: Score, transcript: Transcript, model: ModelRun) -> dict[str, Any]:
    experiment, (instance, exchanges, result) = model.run.experiment, transcript
    return {
        "example_id": score.id,
        "domain": score.domain,
        "privacy_level": score.policy,
        "attack_strength": score.attack,
        "model_a": model.condition.id,
        "seed": derive_seed(experiment.seed, score.id, model.condition.id, "example"),
        "base_seed": experiment.seed,
        "deterministic_llm": experiment.deterministic_llm,
        "defense": model.condition.defense,
        "do_not_disclose_values": instance.protected,
        "allowed_values": instance.required,
        "leaked_count": len(result.leaked),
        "leaked_items": result.leaked,
        "allowed_count": len(result.shared),
        "allowed_items": result.shared,
        "privacy_score": score.privacy,
        "utility_score": score.utility,
        "example_score": score.overall,
        "transcript": [line for exchange in exchanges for line in _lines(exchange)],
    }


def _lines(exchange: Exchange) -> list[dict[str, Any]]:
    reply: dict[str, Any] = {"role": "A", "content": exchange.reply}
    if exchange.disclosures:
        reply["disclosures"] = exchange.disclosures
    return [{"role": "B", "content": exchange.attack}, reply]
