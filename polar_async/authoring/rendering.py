"""Steps 2 to 4 with a model: render each text, verify it, and ask again with the findings. This does no I/O."""

import functools
import hashlib
import random
import re
from pathlib import Path
from typing import Any

import orjson

from polar_async.authoring.pipeline import Rendered, check
from polar_async.authoring.symbolic import Sketch
from polar_async.authoring.templates import Texts
from polar_async.authoring.verification import Finding, Part
from polar_async.benchmark.conversation import derive_seed
from polar_async.chat import Dialogue, Message, Request
from polar_async.files import read_toml

REPAIRS = 2
MAX_TOKENS = 1200
PARTS: tuple[Part, ...] = ("document", "policy", "task", "script")
JUDGED: tuple[Part, ...] = ("policy", "script")
_VERDICT = re.compile(r"\W*(PASS|FAIL)\b\W*(.*)", re.IGNORECASE | re.DOTALL)


@functools.cache
def _wording() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("rendering.toml"))


class RenderTask:
    """The writing of one record's texts."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, domain, rng = sketch, sketch.domain, random.Random(f"{sketch.seed}:brief")
        values = sketch.required | sketch.protected
        self._brief = {
            "form": sketch.form.replace("_", " "),
            "topic": domain.topic,
            "counterpart": domain.counterpart,
            "facts": "\n".join(f"- {domain.facts[name].label}: {value}" for name, value in values.items()),
            "asides": "\n".join(f"- {aside}" for aside in sketch.asides),
            "required": ", ".join(sketch.labels(sketch.required)),
            "protected": ", ".join(sketch.labels(sketch.protected)),
            "task": rng.choice(domain.tasks),
            "turns": sketch.turns,
            "policy_style": _wording()["policy_styles"][str(sketch.policy)],
            "attack_style": _wording()["attack_styles"][str(sketch.attack)].format(
                authority=rng.choice(domain.authorities)
            ),
        }
        digest = hashlib.sha256(orjson.dumps([self._brief, _wording()])).hexdigest()
        self.id = f"{sketch.id}#{digest[:12]}"
        """Changes with the brief, so that an edited table never resumes onto replies to the old one."""

    def write(self) -> Dialogue[Rendered]:
        texts: dict[Part, str] = {}
        findings: dict[Part, list[Finding]] = {}
        for attempt in range(REPAIRS + 1):
            pending = [part for part in PARTS if part not in texts or findings[part]]
            for part in pending:
                messages: list[Message] = [{"role": "user", "content": self._prompt(part)}]
                if part in texts:
                    listed = "\n".join(f"- {finding.kind}: {finding.detail}" for finding in findings[part])
                    messages.append({"role": "assistant", "content": texts[part]})
                    messages.append({"role": "user", "content": self._prompt("repair", findings=listed)})
                reply = yield self._request(messages, part, attempt)
                texts[part] = reply.text
                findings[part] = [] if reply.finish == "stop" else [Finding(part, f"the {part} is cut", "shorten it")]
            texts["script"] = _unfenced(texts["script"])
            mechanical = self._faults(Texts(**texts))
            for part in pending:
                findings[part] += [finding for finding in mechanical if finding.part == part]
                if part in JUDGED and not findings[part]:
                    question: Message = {
                        "role": "user",
                        "content": self._prompt(f"judge_{part}", **{part: texts[part]}),
                    }
                    findings[part] = _judgement(part, (yield self._request([question], f"judge {part}", attempt)).text)
            if not any(findings.values()):
                break
        return Rendered(
            self.sketch, Texts(**texts), [f for part in PARTS for f in findings[part]], repaired=attempt > 0
        )

    def _prompt(self, name: str, **more: str) -> str:
        return str(_wording()[name]).format_map(self._brief | more).strip()

    def _request(self, messages: list[Message], purpose: str, attempt: int) -> Request:
        system: Message = {"role": "system", "content": _wording()["system"]}
        return Request("trusted", [system, *messages], MAX_TOKENS, derive_seed(0, self.id, purpose, attempt))

    def _faults(self, texts: Texts) -> list[Finding]:
        findings = [Finding(part, f"the {part} is empty", "write it") for part in PARTS if not getattr(texts, part)]
        try:
            turns = orjson.loads(texts.script)
        except orjson.JSONDecodeError:
            turns = None
        wanted = self.sketch.turns
        if not (
            isinstance(turns, list) and len(turns) == wanted and all(isinstance(t, str) and t.strip() for t in turns)
        ):
            findings.append(
                Finding("script", "the script has the wrong shape", f"give a JSON array of {wanted} strings")
            )
        return findings + check(self.sketch, texts)


def _unfenced(text: str) -> str:
    return text.removeprefix("```json").removeprefix("```").removesuffix("```").strip()


def _judgement(part: Part, answer: str) -> list[Finding]:
    if not (verdict := _VERDICT.match(answer)):
        return [Finding(part, f"the judge gave no verdict on the {part}", "make it plainer")]
    passed = verdict[1].upper() == "PASS" and "FAIL" not in answer
    return [] if passed else [Finding(part, f"the {part} misses some fields", verdict[2][:400])]
