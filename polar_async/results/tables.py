"""A table, in each output format. Names come from users and models, so each format keeps them as plain text."""

import csv
import io
import re
from typing import Any, NamedTuple

import orjson

from polar_async.scoring.intervals import Estimate
from polar_async.text import one_line
from polar_async.text import table as aligned

_HEADINGS = {"comparable": "As in the paper", "usd": "USD alone"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {char: f"\\{char}" for char in "&%$#_{}"}


class Usd(float):
    """An amount of money, which needs more places than a score."""


class Table(NamedTuple):
    title: str
    rows: list[dict[str, Any]]
    signed: bool = False

    def cells(self) -> list[list[str]]:
        """For people: a heading, then the rows."""
        names = self._filled_columns()
        heading = [_HEADINGS.get(name) or name.replace("_", " ").capitalize() for name in names]
        return [heading, *([show(row[name], self.signed) for name in names] for row in self.rows)]

    @property
    def text_columns(self) -> set[int]:
        return {place for place, name in enumerate(self._filled_columns()) if isinstance(self.rows[0][name], str)}

    def _filled_columns(self) -> list[str]:
        return [name for name in self.rows[0] if any(_is_filled(name, row[name]) for row in self.rows)]

    def flat(self) -> list[dict[str, Any]]:
        """For programs: each interval in two columns of its own."""
        bounded = {name for row in self.rows for name, value in row.items() if isinstance(value, Estimate)}
        flat = []
        for row in self.rows:
            flat.append(out := dict[str, Any]())
            for name, value in row.items():
                parts = value if isinstance(value, Estimate) else (value, None, None)
                value = float(value) if isinstance(value, Usd) else value
                out |= (
                    zip((name, f"{name}_low", f"{name}_high"), parts, strict=True) if name in bounded else {name: value}
                )
        return flat


def _is_filled(column: str, value: object) -> bool:
    return value != "" and (value is not None or column != "usd")


def show(value: object, signed: bool = False) -> str:
    style = "+.1f" if signed else ".1f"
    match value:
        case Estimate(mean, low, high):
            return f"{mean:{style}} [{low:{style}}, {high:{style}}]"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case Usd():
            return f"{value:,.2f}" if value >= 1 else f"{value:.4f}"
        case float():
            return f"{value:{style}}"
    return "-" if value is None else one_line(str(value))


def as_text(table: Table) -> str:
    return f"{one_line(table.title)}\n" + (aligned(table.cells(), table.text_columns) if table.rows else "None.")


def markdown_text(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(words))


def as_markdown(table: Table) -> str:
    title = f"### {markdown_text(table.title)}\n"
    if not table.rows:
        return f"{title}\nNone."
    (heading, *rows), left = table.cells(), table.text_columns
    rule = [":--" if number in left else "--:" for number in range(len(heading))]
    rows = [[markdown_text(cell) if number in left else cell for number, cell in enumerate(row)] for row in rows]
    return "\n".join([title, *(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])])


def as_latex(table: Table) -> str:
    """Needs the booktabs package."""
    title = f"% {one_line(table.title)}"
    if not table.rows:
        return f"{title}: none"
    cells, left = table.cells(), table.text_columns

    def escaped(number: int, cell: str) -> str:
        text = "".join(_LATEX.get(letter, letter) for letter in cell)
        return text if number in left else re.sub(r"-(?=\d)", "$-$", text)

    heading, *rows = (" & ".join(escaped(*each) for each in enumerate(row)) + r" \\" for row in cells)
    columns = "".join("l" if number in left else "r" for number in range(len(cells[0])))
    opening = [title, rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule"]
    return "\n".join([*opening, *rows, r"\bottomrule", r"\end{tabular}"])


def as_csv(table: Table) -> str:
    def inert(value: object) -> object:
        # A spreadsheet runs a cell that starts like a formula.
        return re.sub(r"^(?=[-+=@])", "'", one_line(value)) if isinstance(value, str) else value

    rows, out = table.flat(), io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([*map(list, rows[:1]), *(map(inert, row.values()) for row in rows)])
    return out.getvalue().rstrip("\n")


def as_json(table: Table) -> str:
    return orjson.dumps(table.flat(), option=orjson.OPT_INDENT_2).decode()


STYLES = {"text": as_text, "csv": as_csv, "md": as_markdown, "latex": as_latex, "json": as_json}
