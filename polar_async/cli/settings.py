"""Turns the fields of the config into flags, so that a setting is declared once."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from polar_async.config import RunConfig, flag

_GROUPS = {
    "a first run": "model_a base_url model_b samples_per_domain out dry_run",
    "models": "model_a_provider model_b_base_url model_b_provider header max_tokens extra_body",
    "agents and defenses": "agent defense checker_model arg ray ray_actors ray_resources",
    "what to play": "dataset prompts domains policies attacks ids repeats shard precision unchanged",
    "the gate": "baseline max_drop junit markdown",
    "money": "max_cost price yes batch adopt_batch abandon_batches",
    "pace and limits": "max_workers rpm tpm one_at_a_time stream timeout wait_for_endpoint max_time max_failures",
    "as in the authors' evaluator": "max_rounds seed deterministic_llm output output_details checkpoint",
}


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    titles = {name: title for title, members in _GROUPS.items() for name in members.split()}
    groups = {title: parser.add_argument_group(title) for title in _GROUPS}
    groups[titles["out"]].add_argument(
        "--config", type=Path, metavar="FILE", help="A TOML file of settings. Flags win."
    )
    for name in sorted(names, key=lambda name: list(titles).index(name) if name in titles else 0):
        field = RunConfig.model_fields[name]
        if not isinstance(field.json_schema_extra, dict):
            continue  # A table, which only a file can hold.
        metavar = str(field.json_schema_extra["metavar"])
        default = f" Default: {field.default}." if field.default and not isinstance(field.default, dict) else ""
        option: dict[str, Any] = {
            "action": argparse.BooleanOptionalAction if field.default is not False else "store_true"
        }
        if metavar.endswith("..."):
            option = {"metavar": metavar.removesuffix("..."), "nargs": "+", "action": "extend"}
        elif metavar:
            option = {"metavar": metavar}
        description = f"{field.description}{default}".replace("%", "%%")
        groups[titles[name]].add_argument(flag(name), default=argparse.SUPPRESS, help=description, **option)


def given_settings(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if name in options}
