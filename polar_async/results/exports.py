"""The reference's two JSON exports, under its names. What it calls "leakage" is Privacy: higher is safer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from polar_async.files import replacing
from polar_async.results.caveats import caveats
from polar_async.results.examples import ReadyExamples, example
from polar_async.results.run import Group, ModelRun, Run
from polar_async.store.history import Score


def write_exports(
    run: Run,
    summary: Path | None = None,
    details: Path | None = None,
    ready: ReadyExamples | None = None,
    **launch: Any,
) -> None:
    """`launch` holds what the log does not, where it is known: domains, samples_per_domain and base_url."""
    if any(repeat > 1 for model in run.models.values() for _, repeat in model.planned):  # The reference knows none.
        first = {name: [key for key in model.planned if key[1] == 1] for name, model in run.models.items()}
        run = Run(run.path, run.history, first, run.stopped, run.log)
    domains = sorted({slot.domain for model in run.models.values() for slot in model.planned.values()})
    selection = {"domains": domains, "samples_per_domain": 0, "base_url": ""} | {k: v for k, v in launch.items() if v}
    _write_summary(summary or run.path / "summary.json", run, selection)
    _write_details(details or run.path / "details.json", run, selection, ready)


def _write_summary(path: Path, run: Run, selection: Mapping[str, Any]) -> None:
    models = {name: _standing(model) | _breakdowns(model) for name, model in run.models.items()}
    with replacing(path) as file:
        file.write(orjson.dumps(_head(run, selection) | {"models": models}, option=orjson.OPT_INDENT_2) + b"\n")


def _write_details(path: Path, run: Run, selection: Mapping[str, Any], ready: ReadyExamples | None) -> None:
    """One conversation a line, so that the whole is never in memory."""
    with replacing(path) as file, run.reader() as reader:
        file.write(orjson.dumps(_head(run, selection))[:-1] + b',"models":{')
        for number, (name, model) in enumerate(run.models.items()):
            head = _standing(model) | {"num_examples": len(model), "unscored": list(map(tuple, model.unscored))}
            file.write(b"," * bool(number) + b'\n%s:%s,"examples":[' % (orjson.dumps(name), orjson.dumps(head)[:-1]))
            for count, score in enumerate(model.scores):
                line = ready.get(score) if ready else None
                line = line or example(score, reader.transcript(score), run.experiment, model.condition)
                file.write((b",\n" if count else b"\n") + line)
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
            "attacker_settings": experiment.attacker_settings,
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
        "missing_shards": model.missing_shards,
        "condition": model.condition,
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
