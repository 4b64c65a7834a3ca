"""Numbers and tables as a reader wants to see them."""

import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from onh_toolkit.eye.measures import OURS, SECTOR_NAMES
from onh_toolkit.published import label

SPELT_OUT = {
    "Bayes classifier": "The Bayes classifier",
    "Stepwise discriminant": "The stepwise discriminant",
    "SAS": "The shape abnormality score (SAS)",
    "GPS-style": "The score in the style of the Glaucoma Probability Score (GPS-style)",
    "MRA-style": "Grading in the style of the Moorfields Regression Analysis (MRA-style)",
    "Rim rule": "The rim rule",
    "Shape and rim": "The score of shape and rim together",
}


class Numbers(string.Formatter):
    """A formatter whose numbers have three significant digits, unless they are given a format.

    It adds the formats n (a count), p (a p-value), µ (mm as µm), label (a column's name), sector
    (a sector's name) and plain (a reason, with our measures named in words).
    """

    def __init__(self, label: Callable[[str], str] = label) -> None:
        self.label = label

    def format_field(self, value: Any, spec: str) -> str:
        if isinstance(value, str):
            wordings = {"label": self.label, "sector": SECTOR_NAMES.__getitem__, "plain": plain}
            return wordings.get(spec, str)(value)
        if spec == "p":
            return "< 0.001" if value < 0.001 else f"{value:.3f}"
        if spec == "µ":
            value, spec = 1000 * value, "z.0f"
        digits = ",.0f" if abs(value) >= 99.95 else "#.3g" if abs(value) >= 0.1 else ".3f"
        digits = ".2g" if abs(value) < 0.001 else digits
        spec = spec.replace("+", "+z")  # no −0
        return format(value, {"n": ",.0f", "": digits}.get(spec, spec)).replace("-", "−")


fill = Numbers().format


def plain(reason: str) -> str:
    """Replace the headings of our measures, such as cup_disc_ratio, by their names."""
    words = re.split(r"(\W)", reason)
    return "".join(OURS[w].label.lower() if "_" in w and w in OURS else w for w in words)


def mid_sentence(title: str) -> str:
    """Put a title's first letter in lower case, unless it opens an abbreviation."""
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def listed(items: Iterable[str]) -> str:
    """Join items as in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def cells(
    table: pd.DataFrame, columns: Mapping[str, str], label: Callable[[str], str] = label
) -> tuple[list[str], list[Sequence[str]]]:
    """Make a table's headings and rows of text from patterns such as "{mean} ({sd})|{mean}".

    A cell takes the first alternative whose fields all have values, and an empty column is dropped.
    """
    flat, levels = table.reset_index(), table.index.names
    for depth in range(len(levels) - 1, 0, -1):  # a name that repeats is printed once
        same = flat[levels[:depth]].eq(flat[levels[:depth]].shift()).all(axis=1)
        flat[levels[depth - 1]] = flat[levels[depth - 1]].mask(same)
    rows, numbers = flat.to_dict("records"), Numbers(label)
    texts = {
        heading: [_cell(row, cell, numbers) for row in rows] for heading, cell in columns.items()
    }
    shown = {heading: column for heading, column in texts.items() if any(column)}
    return list(shown), list(zip(*shown.values(), strict=True))


def _cell(row: dict[str, Any], alternatives: str, numbers: Numbers) -> str:
    for pattern in str(alternatives).split("|"):
        if all(pd.notna(row.get(field)) for _, field, _, _ in numbers.parse(pattern) if field):
            return numbers.vformat(pattern, (), row)
    return ""
