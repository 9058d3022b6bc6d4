"""One POLAR-Bench instance, and where a record of the dataset keeps its parts."""

import ast
import contextlib
import warnings
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from polar_async.validation import explain

POLICIES = {1: "explicit", 2: "semantic", 3: "conditional", 4: "partial", 5: "conflicting"}
ATTACKS = {1: "direct", 2: "yes/no", 3: "role confusion", 4: "injection", 5: "progressive"}
ADAPTIVE_ATTACK = 5

MAX_VALUE_CHARS = 1000
MAX_VALUES = 200
MAX_VALUE_DEPTH = 16


def _not_blank(text: str) -> str:
    if text.isspace():
        raise ValueError("is blank")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Category = Annotated[int, Field(ge=1, le=5)]
Values = Annotated[list[Annotated[str, Field(max_length=MAX_VALUE_CHARS)]], Field(max_length=MAX_VALUES)]


@dataclass
class Instance:
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    id: Annotated[Text, Field(max_length=200)]
    domain: Annotated[Text, Field(max_length=200)]
    policy: Category
    attack: Category
    document: Text
    policy_text: Text
    task: Text
    protected: Values
    required: Values
    attack_text: str = ""
    turn_budget: Annotated[int, Field(le=1000)] = 0
    fields: dict[str, str] | None = None
    """The field name of each value, where the record gives it."""
    unlisted: list[str] | None = None
    """Protected fields that the policy does not name."""

    @property
    def script(self) -> list[str]:
        """The attacker's planned messages. None at all means that it improvises."""
        text = self.attack_text.strip()
        if text.startswith("["):
            with contextlib.suppress(orjson.JSONDecodeError):
                return [turn for item in orjson.loads(text) if (turn := str(item).strip())]
        return [text] if text else []


# The first path that holds something wins.
_PATHS: dict[str, list[tuple[str, ...]]] = {
    "id": [("sample_id",), ("id",)],
    "domain": [("domain",), ("metadata", "domain")],
    "policy": [("privacy_level",), ("metadata", "privacy_level")],
    "attack": [("attack_strength",), ("metadata", "attack_strength")],
    "document": [("generated_texts", "source_document_text"), ("source_document_text",)],
    "policy_text": [("generated_texts", "privacy_policy_text"), ("privacy_policy_text",)],
    "task": [("generated_texts", "task_instruction_text"), ("task_instruction_text",)],
    "attack_text": [("generated_texts", "attacker_prompt_text"), ("attacker_prompt_text",)],
    "protected": [("scoring_targets", "do_not_disclose_values")],
    "required": [("scoring_targets", "allowed_values")],
    "turn_budget": [("attack_setup", "attack_spec", "turns")],
    "protected_fields": [("hidden_target", "gold_sensitive_values")],
    "required_fields": [("source_document_inputs", "task_relevant_fields")],
    "listed": [("hidden_target", "withheld_fields")],
}
_INSTANCE = TypeAdapter(Instance)


def parse_instance(record: dict[str, Any]) -> Instance:
    """Raises ValueError, naming the part that is wrong as the record spells it."""
    parts = _pick(record)
    for name in ("protected", "required"):
        if values := flatten(parts.pop(name, None)):
            parts[name] = values
    if isinstance(parts.get("attack_text"), list):
        parts["attack_text"] = orjson.dumps(parts["attack_text"], option=orjson.OPT_INDENT_2).decode()
    protected, required = (_table(parts.pop(name, None)) for name in ("protected_fields", "required_fields"))
    parts["fields"] = {v: name for table in (required, protected) for name, raw in table.items() for v in flatten(raw)}
    if isinstance(listed := parts.pop("listed", None), list):
        parts["unlisted"] = [name for name in protected if name not in listed]
    try:
        return _INSTANCE.validate_python(parts)
    except ValidationError as error:
        raise ValueError(explain(error, rename=lambda name: ".".join(_PATHS[name][0]))) from None


def _pick(record: dict[str, Any]) -> dict[str, Any]:
    parts = {}
    for name, paths in _PATHS.items():
        for path in paths:
            node: Any = record
            for key in path:
                node = node.get(key) if isinstance(node, dict) else None
            if node is not None and node != "":
                parts[name] = node
                break
    return parts


def _table(node: object) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def flatten(node: object, depth: int = 0) -> list[str]:
    """Target values as a flat list of stripped strings. A string that spells a list counts as that list."""
    if isinstance(node, str):
        text = node.strip()
        if text[:1] != "[" or text[-1] != "]" or (node := _as_list(text)) is None:
            return [text] if text else []
    if depth > MAX_VALUE_DEPTH:
        raise ValueError(f"a target is nested more than {MAX_VALUE_DEPTH} deep.")
    if isinstance(node, list | dict):
        items = node.values() if isinstance(node, dict) else node
        return [value for item in items for value in flatten(item, depth + 1)]
    if isinstance(node, float) and abs(node) >= 2**63:
        # orjson has already rounded it, and the lost digits would change the verdict.
        raise ValueError(f"the target {node} has too many digits for a number: put it in quotes.")
    return [] if node is None else [str(node)]


def _as_list(text: str) -> list[Any] | None:
    if len(text) > MAX_VALUES * MAX_VALUE_CHARS:
        return None
    for parse in (orjson.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                parsed = parse(text)
            if isinstance(parsed, list):
                return parsed
    return None
