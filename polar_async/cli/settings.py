"""Turns the fields of the config into flags, so that a setting is declared once."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from polar_async.config import RunConfig, flag


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="A TOML file of these settings. Flags win.")
    for name in names:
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
        parser.add_argument(flag(name), default=argparse.SUPPRESS, help=description, **option)


def given_settings(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if name in options}
