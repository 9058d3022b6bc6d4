"""Why a model's scores cannot be put beside the paper's. No reasons means that they can."""

import re

from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.config import PAPER_ROUNDS
from polar_async.results.run import ModelRun

_PAPER_ATTACKER = re.compile(r"llama[-_ ]?v?3[._p-]?3[-_: ]70b", re.IGNORECASE)


def caveats(model: ModelRun) -> list[str]:
    history, experiment, subject = model.run.history, model.run.experiment, model.track.subject
    size = history.launches[-1].dataset_size
    # A gateway can put any model behind any name, so the server's own word counts.
    attackers = {name or experiment.model_b for name, _ in model.track.servers.get("attacker", ())}
    others = sorted(name for name in attackers or {experiment.model_b} if not _PAPER_ATTACKER.search(name))
    official = any(launch.official for launch in history.launches)
    reasons = {
        "a details file does not identify its dataset or prompts": not experiment.dataset,
        "the dataset is not the official release": experiment.dataset and not official,
        "the prompts are not the paper's": experiment.prompts not in ("", PAPER_DIGEST),
        f"the attacker is {', '.join(map(repr, others))}": others,
        "the attacker has changed settings": experiment.attacker_settings,
        f"it covers {len(model.planned):,} of {size:,} instances": len(model.planned) < size,
        f"--max-rounds is {experiment.max_rounds}": experiment.max_rounds != PAPER_ROUNDS,
        "requests carry no seed": not experiment.deterministic_llm,
        f"the defense is {experiment.defense}": experiment.defense != "none",
        f"--max-tokens is {subject and subject.max_tokens}": subject and subject.max_tokens not in (None, 1200),
        f"requests carry {', '.join(subject.extra_body if subject else ())}": subject and subject.extra_body,
        f"it leaves {len(model.unscored):,} unscored": model.unscored,
    }
    adjusted = [
        f"{setting} was {change} for {name}"
        for name in dict.fromkeys((model.name, experiment.model_b, experiment.checker_model or model.name))
        for setting, change in history.adjustments.get(name, {}).items()
        if not change.startswith("sent as")
    ]
    return [reason for reason, holds in reasons.items() if holds] + adjusted
