"""The reference's two JSON exports, under its names. What it calls "leakage" is Privacy: higher is safer."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from polar_async.files import replacing
from polar_async.results.caveats import caveats
from polar_async.results.examples import example
from polar_async.results.run import Group, ModelRun, Run
from polar_async.store.scoreboard import Score


def write_exports(run: Run, summary: Path | None = None, details: Path | None = None, **launch: Any) -> None:
    """`launch` holds what the log does not, where it is known: domains, samples_per_domain and base_url.

    The reference knows no repeats, so its keys hold the first alone.
    """
    domains = sorted({slot.domain for model in run.models.values() for slot in model.planned.values()})
    selection = {"domains": domains, "samples_per_domain": 0, "base_url": ""} | {k: v for k, v in launch.items() if v}
    _write_summary(summary or run.path / "summary.json", run, selection)
    _write_details(details or run.path / "details.json", run, selection)


def _write_summary(path: Path, run: Run, selection: Mapping[str, Any]) -> None:
    models = {name: _standing(model) | _breakdowns(_first_repeat(model)) for name, model in run.models.items()}
    with replacing(path) as file:
        file.write(orjson.dumps(_head(run, selection) | {"models": models}, option=orjson.OPT_INDENT_2) + b"\n")


def _write_details(path: Path, run: Run, selection: Mapping[str, Any]) -> None:
    """One conversation a line, so that the whole is never in memory."""

    def write_examples(key: str, model: ModelRun, scores: Sequence[Score]) -> None:
        file.write(b',"%s":[' % key.encode())
        for count, score in enumerate(scores):
            line = example(score, reader.transcript(score), run.experiment, model.condition)
            file.write((b",\n" if count else b"\n") + line)
        file.write(b"\n]")

    with replacing(path) as file, run.reader() as reader:
        file.write(orjson.dumps(_head(run, selection))[:-1] + b',"models":{')
        for number, (name, model) in enumerate(run.models.items()):
            first = _first_repeat(model)
            head = orjson.dumps(_standing(model) | {"num_examples": len(first)} | _for_a_verdict(model), default=tuple)
            file.write(b"," * bool(number) + b"\n%s:%s" % (orjson.dumps(name), head[:-1]))
            write_examples("examples", model, first.scores)
            if len(first) < len(model):
                write_examples("later_repeats", model, [score for score in model.scores if score.repeat > 1])
            file.write(b"}")
        file.write(b"}}\n")


def _first_repeat(model: ModelRun) -> Group:
    return Group([score for score in model.scores if score.repeat == 1])


def _for_a_verdict(model: ModelRun) -> dict[str, Any]:
    """What the file needs to give the status and the verdict that its folder gives."""
    run, failures = model.run, model.history.failures
    is_plain = all(ask.repeats == 1 and not (ask.stop or ask.shard) for ask in model.asks)
    attacker = run.contents.server(run.experiment.model_b, "attacker")
    return {
        "unscored": [model.planned[key] for key in model.status.unscored if key[1] == 1],
        "failures": [(*key, failures[key]) for key in model.status.unscored if key in failures],
        "asked": [] if is_plain else [ask._asdict() for ask in model.asks],
        "merged": not is_plain and run.history.merged and not run.only,
        "attacker_read": sorted(model.arguments_read),
        "attacker_server": {"served": attacker.served, "weights": attacker.weights},
    }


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
            "evaluated_examples": max(map(_instances, run.models.values())),
        },
    }


def _standing(model: ModelRun) -> dict[str, Any]:
    return {
        "planned": _instances(model),
        "failed": sum(repeat == 1 and (id, 1) in model.history.failures for id, repeat in model.status.unscored),
        "complete": model.complete,
        "missing_shards": model.missing_shards,
        "condition": model.condition,
        "usd": model.usd,
        "unchanged": model.run.history.vouched,
        "not_comparable_because": caveats(model),
        "answered_by": {
            speaker: [{**each._asdict(), "replies": count} for each, count in sorted(answerers.items()) if any(each)]
            for speaker, answerers in sorted(model.answerers.items())
        },
    }


def _instances(model: ModelRun) -> int:
    return sum(repeat == 1 for _, repeat in model.planned)


def _breakdowns(model: Group) -> dict[str, Any]:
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
