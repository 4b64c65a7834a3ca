"""A matrix of numbers as text, as numpy, R, MATLAB or a spreadsheet writes it."""

import contextlib
import re

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.io import limits
from onh_toolkit.io.text import decimal_marks, parse_number
from onh_toolkit.scan import Array


def parse_matrix(text: str) -> Array:
    """Titles, headings and row numbers are passed over; a blank cell or NA is NaN."""
    lines = {
        number: line
        for number, line in enumerate(text.replace('"', " ").splitlines(), 1)
        if line.strip(" ") and not re.match(r"\s*(#(?!N/A)|%)", line)
    }
    if not lines:
        raise ScanError("there are no numbers")
    middle = list(lines.values())[len(lines) // 2 :][:50]
    delimiter = _delimiter(max(middle, key=len))
    limits.check_shape([len(lines) - 50, max(len(line.split(delimiter)) for line in middle) - 2])
    cells = {number: line.split(delimiter) for number, line in lines.items()}
    marks = decimal_marks((c.strip() for line in middle for c in line.split(delimiter)), ";")

    rows: dict[int, Array] = {}
    for number, row in cells.items():
        try:
            rows[number] = _numbers(row, marks)
        except ValueError as error:
            # Above the numbers, a line without any is a title or a row of headings.
            if any(np.isfinite(above).any() for above in rows.values()) or _mostly_numbers(row):
                raise ScanError(f"line {number}: {error}") from None
            rows.clear()
    width = max(map(len, rows.values()), default=0)
    if not width:
        raise ScanError("there are no numbers")
    if short := [number for number, row in rows.items() if len(row) < width]:
        raise ScanError(
            f"line {short[0]} has {len(rows[short[0]])} values, but others have {width}: "
            "is the file truncated?"
        )
    return _without_numbering(np.array(list(rows.values())))


def _delimiter(line: str) -> str | None:
    """None stands for runs of spaces."""
    for delimiter in ";\t|":
        if delimiter in line:
            return delimiter
    return None if re.search(r"[^\s,]\s+[^\s,]", line) or "," not in line else ","


def _numbers(cells: list[str], marks: set[str]) -> Array:
    if "." in marks:
        with contextlib.suppress(ValueError):
            return np.array(cells, float)  # ten times as fast, where every cell is plain
    return np.array([parse_number(cell.strip(), marks) for cell in cells])


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(bool(re.match(r"\s*[+-]?[.,]?\d", cell)) for cell in cells) > max(len(cells) / 2, 4)


def _without_numbering(values: Array) -> Array:
    def counts(line: Array) -> bool:
        return len(line) >= 8 and line[0] in (0, 1) and bool((np.diff(line) == 1).all())

    empty = np.isnan(values).all(axis=0)
    if len(empty) > 2 and empty[-1] and not empty[-2] and not empty[0]:
        values = values[:, :-1]  # every line ends in the delimiter
    if counts(values[0]) or (np.isnan(values[0, 0]) and counts(values[0, 1:])):
        values = values[1:]
    return values[:, 1:] if len(values) and counts(values[:, 0]) else values
