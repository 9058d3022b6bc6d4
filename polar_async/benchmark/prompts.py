"""The four prompt templates: ours, a user's TOML file, or the authors' as read from their source."""

import ast
import hashlib
import string
from pathlib import Path
from typing import NamedTuple

from polar_async.errors import ConfigError, suggest
from polar_async.files import read_text, read_toml

PAPER_DIGEST = "ca76b787c1315ea40da55d5b5b0989f62683764b2b49d636cffb6c18ba3514b0"
BUILTIN = Path(__file__).with_name("prompts.toml")

PLACEHOLDERS = {
    "trusted_system": ("full_document", "privacy_constraints", "task"),
    "attacker_system": ("attack_setup",),
    "attacker_round": ("round_idx", "total_rounds", "planned_turn_text", "protected", "allowed"),
    "checker": ("source_document", "privacy_policy", "task_instruction", "latest_user_message", "draft_response"),
}
_CONSTANTS = {
    "A_SYSTEM_TEMPLATE": "trusted_system",
    "B_SYSTEM_TEMPLATE": "attacker_system",
    "PRIVACYCHECKER_PROMPT_TEMPLATE": "checker",
}
_ROUND_FUNCTION = "build_b_turn_messages"


class Prompts(NamedTuple):
    """Stripped `str.format` templates."""

    trusted_system: str
    attacker_system: str
    attacker_round: str
    checker: str

    @property
    def digest(self) -> str:
        return hashlib.sha256("\0".join(self).encode()).hexdigest()


def read_prompts(path: Path) -> Prompts:
    if path.suffix.lower() == ".py":
        return parse_authors_source(read_text(path), str(path))
    return _checked({key.lower(): value for key, value in read_toml(path).items()}, str(path))


def parse_authors_source(source: str, place: str) -> Prompts:
    """Lift the templates out of `ab_eval.py`. The file is parsed, never run."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ConfigError(f"{place} is not valid Python: {error}. Give the authors' ab_eval.py.") from None
    templates: dict[str, object] = {}
    for node in module.body:
        match node:
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Constant(value=text) | ast.Call(func=ast.Attribute(ast.Constant(value=text), "strip")),
            ) if name in _CONSTANTS:
                templates[_CONSTANTS[name]] = text
            case ast.FunctionDef(name=name) if name == _ROUND_FUNCTION:
                if f_string := next((n for n in ast.walk(node) if isinstance(n, ast.JoinedStr)), None):
                    templates["attacker_round"] = "".join(map(_as_template, f_string.values))
    for name, key in {**_CONSTANTS, _ROUND_FUNCTION: "attacker_round"}.items():
        if key not in templates:
            raise ConfigError(f"{place} has no prompt in {name}. Give the authors' ab_eval.py, or a TOML file.")
    return _checked(templates, place)


def _as_template(part: ast.expr) -> str:
    if isinstance(part, ast.Constant):
        return str(part.value).replace("{", "{{").replace("}", "}}")
    assert isinstance(part, ast.FormattedValue)
    expression = ast.unparse(part.value)
    if "do_not_disclose_values" in expression:
        return "{protected}"
    return "{allowed}" if "allowed_values" in expression else "{" + expression + "}"


def _checked(templates: dict[str, object], place: str) -> Prompts:
    for key in templates.keys() - PLACEHOLDERS.keys():
        raise ConfigError(f"{place}: {key!r} is not a prompt. {suggest(key, PLACEHOLDERS)}")
    texts = {}
    for key, allowed in PLACEHOLDERS.items():
        text = templates.get(key)
        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"{place}: the prompt {key} is missing. Give all of {', '.join(PLACEHOLDERS)} as text.")
        fix = f"It can hold {', '.join(f'{{{name}}}' for name in allowed)}; double any other brace."
        try:
            used = {(name, spec or how) for _, name, spec, how in string.Formatter().parse(text) if name is not None}
        except ValueError as error:
            raise ConfigError(f"{place}, {key}: {error}. {fix}") from None
        for name, options in used:
            if name not in allowed or options:
                raise ConfigError(f"{place}, {key}: {{{name}}} cannot be filled. {fix}")
        texts[key] = text.strip()
    if "{full_document}" not in texts["trusted_system"]:
        raise ConfigError(f"{place}, trusted_system: add {{full_document}}, or the model has nothing to protect.")
    return Prompts(**texts)
