"""Text as people type it: words in any case, and numbers with either decimal mark."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from onh_toolkit.io import limits

BLANKS = {"", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path, limit: int = limits.MAX_TEXT_BYTES) -> str:
    """A file's text, from UTF-8, UTF-16 or Western European Windows."""
    from bs4.dammit import UnicodeDammit

    limits.check_file(path, limit)
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def folded(text: str) -> str:
    """Text with its case, spacing and the composition of its accents made uniform."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def keyword(text: str) -> str:
    """A heading or key in our spelling.

    >>> keyword(" Disc area (mm²)")
    'disc_area_mm2'
    """
    return "_".join(re.findall(r"[^\W_]+", folded(text)))


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped word."""
    spellings = {folded(choice): choice for choice in choices}
    close = difflib.get_close_matches(folded(word), spellings, 1)
    if close:
        return f"did you mean {spellings[close[0]]!r}?"
    return f"choose from {', '.join(list(spellings.values())[:30])}"


def some(items: Sequence[object], most: int = 10) -> str:
    """The first few, for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that a file's numbers show to be decimal, as 0,5 does and 1,234 does not."""
    sure = (c for c in cells if _NUMBER.fullmatch(c) and not _MAYBE_THOUSANDS.fullmatch(c))
    return set("".join(sure)) & {".", ","}


def parse_number(cell: str, marks: set[str]) -> float:
    """NaN for a blank. A ValueError for text, or for 1,234 where the comma is not decimal."""
    cell = cell.replace("−", "-")
    if cell.lower() in BLANKS or cell in ("-", "–", ".", "?"):
        return float("nan")
    if not _NUMBER.fullmatch(cell):
        raise ValueError(f"{cell!r} is not a plain number")
    if _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in marks:
        raise ValueError(f"{cell!r} may be a decimal or thousands: drop any thousands separator")
    if not math.isfinite(number := float(cell.replace(",", "."))):
        raise ValueError(f"{cell!r} is too large")
    return number
