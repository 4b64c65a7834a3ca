"""Numbers and tables as a reader wants to see them."""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from onh_toolkit.published import label


class Numbers(string.Formatter):
    """Adds the formats n (a count), p (a p-value), µ (mm as µm), label (a column's name) and,
    by default, three significant digits.
    """

    def __init__(self, label: Callable[[str], str] = label) -> None:
        self.label = label

    def format_field(self, value: Any, spec: str) -> str:
        if isinstance(value, str):
            return self.label(value) if spec == "label" else value
        if spec == "p":
            return "< 0.001" if value < 0.001 else f"{value:.3f}"
        if spec == "µ":
            value, spec = 1000 * value, "z.0f"
        digits = ",.0f" if abs(value) >= 99.95 else "#.3g" if abs(value) >= 0.1 else ".3f"
        digits = ".2g" if abs(value) < 0.001 else digits
        spec = spec.replace("+", "+z")  # no −0
        return format(value, {"n": ",.0f", "": digits}.get(spec, spec)).replace("-", "−")


fill = Numbers().format


def p_value(p: float) -> str:
    return fill("p = {:p}", p).replace("= <", "<")


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def cells(
    table: pd.DataFrame, columns: Mapping[str, str], label: Callable[[str], str] = label
) -> tuple[list[str], list[Sequence[str]]]:
    """The headings and rows of text that patterns such as "{mean} ({sd})|{mean}" make of a table.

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
