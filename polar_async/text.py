"""Keeps other people's text from acting on a terminal or breaking a file."""

import re
from collections.abc import Container, Sequence
from unicodedata import east_asian_width

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters but tab and line feed, the marks that reorder a line, and what XML cannot hold.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def mend(text: str) -> str:
    """Replace halves of surrogate pairs, which no UTF-8 file can hold."""
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def slug(label: str) -> str:
    """A short part of a file name that is legal everywhere."""
    return re.sub(r"[^A-Za-z0-9]+", "-", label)[-40:].strip("-")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Plain columns. Those in `left` are aligned left, the rest right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            (cell.ljust if number in left else cell.rjust)(width - _width(cell) + len(cell))
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def _width(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(east_asian_width(letter) in "WF" for letter in text))
