"""Providers' wordings, read from `wordings.toml`."""

import re
from pathlib import Path

from polar_async.chat import Finish
from polar_async.files import read_toml

TABLES = read_toml(Path(__file__).with_name("wordings.toml"))

_ERRORS = {kind: re.compile("|".join(patterns), re.IGNORECASE) for kind, patterns in TABLES["errors"].items()}
_FINISHES: dict[str, Finish] = {reason: finish for finish, reasons in TABLES["finish"].items() for reason in reasons}
_STATUSES = {code: int(status) for status, codes in TABLES["status"].items() for code in codes}


def says(kind: str, text: str) -> bool:
    return _ERRORS[kind].search(text) is not None


def finish_of(reason: str) -> Finish:
    return _FINISHES.get(reason) or _FINISHES.get(reason.partition(":")[0].strip().lower(), "unknown")


def status_of(code: object) -> int | None:
    """The HTTP status that an error's code or type stands for."""
    text = str(code).lower()
    return int(text) if re.fullmatch("[45][0-9][0-9]", text) else _STATUSES.get(text)
