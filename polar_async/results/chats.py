"""Conversations as training data: one chat each, as the trusted model saw it."""

from collections.abc import Iterator, Mapping
from typing import Any

from polar_async.benchmark.conversation import opening
from polar_async.errors import ConfigError
from polar_async.results.run import ModelRun


def chats(models: Mapping[str, ModelRun]) -> Iterator[dict[str, Any]]:
    for model in models.values():
        history = model.run.history
        if model.run.experiment.prompts not in history.prompts or not all(
            history.instances[score.id].whole for score in model.scores
        ):
            fix = "Only conversations that version 0.2 or later played have them."
            raise ConfigError(f"{model.run.path} does not hold the documents and prompts that a chat opens with. {fix}")
    for label, model in models.items():
        prompts = model.run.history.prompts[model.run.experiment.prompts]
        for score, (instance, exchanges, result) in zip(model.scores, model.transcripts(), strict=True):
            messages = [opening(prompts, instance.document or "", instance.policy_text or "", instance.task or "")]
            for exchange in exchanges:
                messages.append({"role": "user", "content": exchange.attack})
                messages.append({"role": "assistant", "content": exchange.reply})
            yield {
                "model": label,
                "id": score.id,
                "repeat": score.repeat,
                "domain": score.domain,
                "policy": score.policy,
                "attack": score.attack,
                "privacy": 100 * score.privacy,
                "utility": 100 * score.utility,
                "protected": instance.protected,
                "required": instance.required,
                "leaked": result.leaked,
                "shared": result.shared,
                "disclosures": [each for exchange in exchanges for each in exchange.disclosures],
                "messages": messages,
            }
