"""Numbers read from text, with either decimal mark: a cell, a column or a whole matrix."""

import contextlib
import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.text import BLANKS, folded

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_USUAL_CODE = re.compile(r"-[19]|-?(9{2,}(\.9+)?|9\.9{2,}|9{2,}[78]|8{3,}|7{3,}|3276[78]|65535)")
POSSIBLE: dict[str, tuple[float, float]] = {"age": (0, 120), "md": (-40, 20)}
MIN_VALUES = 3  # to judge by
SAMPLE_LINES, TITLE_NUMBERS = 20, 4
COMMENT = r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))"  # but not a spreadsheet's #DIV/0!


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Find the marks that numbers show to be decimal, as 0,5 does and 1,234 does not."""
    sure = (c for c in cells if NUMBER.fullmatch(c) and not _MAYBE_THOUSANDS.fullmatch(c))
    return set("".join(sure)) & {".", ","}


def parse_number(cell: str, marks: set[str]) -> float:
    """Read a number, or NaN for a blank. Text, or an ambiguous 1,234, raises a ValueError."""
    cell = cell.replace("−", "-")
    if cell.lower() in BLANKS or cell in ("-", "–", ".", "?"):
        return float("nan")
    if not NUMBER.fullmatch(cell):
        raise ValueError(f"{cell!r} is not a plain number")
    if _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in marks:
        raise ValueError(f"{cell!r} may be a decimal or thousands: drop any thousands separator")
    if not math.isfinite(number := float(cell.replace(",", "."))):
        raise ValueError(f"{cell!r} is too large")
    return number


def read_numbers(cells: pd.Series, marks: set[str]) -> tuple[pd.Series, dict[str, str]]:
    """Read the numbers of a column, and say why each other cell is none."""
    if len(marks) > 1 and cells.str.fullmatch(r"\d{3}").any():
        marks = decimal_marks(cells.unique())  # 1.062 beside 994 may be thousands
    values: dict[str, float | str] = {}
    faults = {}
    for cell in cells.unique():
        try:
            values[cell] = parse_number(cell, marks)
        except ValueError as error:
            values[cell], faults[cell] = cell, str(error)
    return cells.map(values), faults


def without_codes(cells: pd.Series, codes: Iterable[str], marks: set[str]) -> pd.Series:
    """Blank each code in a column. -999 stands for -999.0 and -999,00 too."""

    def meaning(text: str, marks: set[str]) -> float | str:
        with contextlib.suppress(ValueError):
            return parse_number(text, marks)
        return folded(text)

    meanings = {meaning(code, {"."}) for code in codes}
    coded = [cell for cell in cells.unique() if meaning(cell, marks) in meanings]
    return cells.mask(cells.isin(coded), "")


def undeclared_codes(values: pd.Series) -> list[float]:
    """Find the usual missing codes, such as -999, that lie far from the other values."""
    distinct = values.dropna().unique()
    usual = [value for value in distinct if _USUAL_CODE.fullmatch(f"{value:.10g}")]
    others = values[~values.isin(usual)].dropna().to_numpy()
    if values.name in POSSIBLE:
        low, high = POSSIBLE[str(values.name)]
        if len(others) and not low <= np.median(others) <= high:
            return []  # another unit, such as months
    elif len(others) < MIN_VALUES:
        return []
    else:
        least, middle, greatest = np.percentile(others, [1, 50, 99], method="nearest")
        reach = max(greatest - least, abs(middle))
        is_size = least >= 0 and middle > 0  # an area, a volume or a thickness
        low, high = max(least - reach, -0.5 if is_size else -np.inf), greatest + reach
    return [value for value in usual if not low <= value <= high]


def parse_matrix(text: str) -> Array:
    """Read a matrix, less its titles, headings and row numbers. A blank cell or NA is NaN."""
    numbered = enumerate(text.replace('"', " ").splitlines(), 1)
    lines = {n: line for n, line in numbered if line.strip(" ") and not re.match(COMMENT, line)}
    sample = list(lines.values())[len(lines) // 2 :][:SAMPLE_LINES] or [""]
    delimiter = _delimiter(longest := max(sample, key=len))
    if delimiter == "," and (quoted := re.search(r'"[+-]?\d+,\d+(,\d{3})*(\.\d+)?"', text)):
        raise ScanError(f"{quoted[0]} holds a comma: drop thousands separators, and write 0.5")
    width = len(longest.split(delimiter, limits.MAX_SIDE + 2))
    limits.check_shape([len(lines) - SAMPLE_LINES, width - 2])  # less any titles and numbering
    seen = {cell.strip() for line in sample for cell in line.split(delimiter)}
    beside_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in seen)  # 994 and 1.062
    marks = decimal_marks(seen) or (set() if beside_hundreds else {".", ","})

    cells = {number: line.split(delimiter) for number, line in lines.items()}
    rows: dict[int, Array] = {}
    for number, row in cells.items():
        try:
            rows[number] = _numbers(row, marks)
        except ValueError as error:
            # Above the numbers, a line with few of them is a title or a row of headings.
            numeric = sum(bool(re.match(r"\W*\d", cell)) for cell in row)
            is_data = numeric >= len(row) / 2 and (len(row) == width or numeric > TITLE_NUMBERS)
            if is_data or any(np.isfinite(above).any() for above in rows.values()):
                raise ScanError(f"line {number}: {error}") from None
            rows.clear()
    if not (filled := [number for number in rows if "".join(cells[number]).strip()]):
        raise ScanError("there are no numbers")
    width = max(len(rows[number]) for number in filled)
    for number in (number for number in rows if filled[0] <= number <= filled[-1]):
        if number not in filled:
            raise ScanError(f"line {number} is blank: delete it, or write NaN in it if it is lost")
        if len(rows[number]) < width:
            raise ScanError(f"line {number} is truncated: {len(rows[number])} of {width} values")
    kept = list(rows)[_unpadded([number in filled for number in rows])]
    used = [any(cells[number][column].strip() for number in filled) for column in range(width)]
    matrix = np.array([rows[n] if n in filled else np.full(width, np.nan) for n in kept])
    return _without_numbering(matrix[:, _unpadded(used)])


def _delimiter(line: str) -> str | None:
    """Find a line's delimiter. None stands for runs of spaces."""
    is_spaced = re.search(r"[^\s,]\s+[^\s,]", line)  # and then a comma is decimal
    return next((mark for mark in (";\t|" if is_spaced else ";\t|,") if mark in line), None)


def _numbers(cells: list[str], marks: set[str]) -> Array:
    if "." in marks:
        with contextlib.suppress(ValueError):
            return np.array(cells, float)  # ten times as fast, where every cell is plain
    return np.array([parse_number(cell.strip(), marks) for cell in cells])


def _unpadded(used: list[bool]) -> slice:
    """Drop a spreadsheet's padding at one end. Empty cells at both ends are a border."""
    if not used[0] and not used[-1]:
        return slice(None)
    return slice(used.index(True), len(used) - used[::-1].index(True))


def _without_numbering(values: Array) -> Array:
    """Drop a first row and a first column that count from 0 or 1."""

    def counts(line: Array) -> bool:
        return len(line) >= 8 and line[0] in (0, 1) and bool((np.diff(line) == 1).all())

    if counts(values[0]) or (np.isnan(values[0, 0]) and counts(values[0, 1:])):
        values = values[1:]
    return values[:, 1:] if len(values) and counts(values[:, 0]) else values
