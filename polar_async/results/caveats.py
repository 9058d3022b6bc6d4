"""Why a model's scores cannot be put beside the paper's. No reasons means that they can."""

import re

from polar_async.benchmark.conversation import MAX_TOKENS
from polar_async.benchmark.prompts import PAPER_DIGEST
from polar_async.config import PAPER_ROUNDS
from polar_async.results.run import ModelRun

_PAPER_ATTACKER = re.compile(r"llama[-_ ]?v?3[._p-]?3[-_: ]70b", re.IGNORECASE)
_GEMINI_IGNORES_SAMPLING_FROM = 3.6


def caveats(model: ModelRun) -> list[str]:
    history, experiment, condition = model.run.history, model.run.experiment, model.condition
    size, covered = model.run.launch.dataset_size, len({id for id, _ in model.planned})
    # A gateway can put any model behind any name, so the server's own word counts.
    attackers = {each.served or experiment.model_b for each in model.answerers.get("attacker", ())}
    others = sorted(name for name in attackers or {experiment.model_b} if not _PAPER_ATTACKER.search(name))
    official = any(launch.official for launch in history.launches)
    gemini = re.search(r"gemini-(\d+(?:\.\d+)?)", condition.id)
    # Choosing OpenRouter's host changes nothing that the model is sent.
    attacker_settings = experiment.attacker_settings.keys() - {"extra_body", "code"}
    attacker_settings |= experiment.attacker_settings.get("extra_body", {}).keys() - {"provider"}
    reasons = {
        "a details file does not identify its dataset or prompts": not experiment.dataset,
        "the dataset is not the official release": experiment.dataset and not official,
        "the prompts are not the paper's": experiment.prompts not in ("", PAPER_DIGEST),
        f"the attacker is {', '.join(map(repr, others))}": others,
        "the attacker has changed settings": attacker_settings,
        f"it covers {covered:,} of {size:,} instances": covered < size,
        f"--max-rounds is {experiment.max_rounds}": experiment.max_rounds != PAPER_ROUNDS,
        "requests carry no seed": not experiment.deterministic_llm,
        f"the agent is {condition.agent}": condition.agent,
        f"the defense is {condition.defense}": condition.defense != "none",
        f"--max-tokens is {condition.max_tokens}": condition.max_tokens not in (None, MAX_TOKENS["trusted"]),
        f"requests carry {', '.join(condition.extra_body)}": condition.extra_body,
        "its server ignores temperature and top_p": gemini and float(gemini[1]) >= _GEMINI_IGNORES_SAMPLING_FROM,
        f"it leaves {len(model.unscored):,} unscored": model.unscored,
    }
    adjustments = model.adjustments
    dropped = [
        f"{field} was dropped for {name}"
        for name, (fields, _) in adjustments.items()
        for field, sent_as in fields.items()
        if sent_as is None
    ]
    raised = [
        f"token budget was raised {f'{factor}x' if factor > 1 else 'for replies that ran out'} for {name}"
        for name, (_, factor) in adjustments.items()
        if factor
    ]
    found = [reason for reason, holds in reasons.items() if holds]
    return list(dict.fromkeys([*found, *dropped, *raised, *model.stated.caveats]))
