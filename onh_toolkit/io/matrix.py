"""A matrix of numbers as text, as numpy, R, MATLAB or a spreadsheet writes it."""

import contextlib
import re

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array
from onh_toolkit.io import limits
from onh_toolkit.io.text import decimal_marks, parse_number

SAMPLE_LINES = 20
COMMENT = r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))"  # but not a spreadsheet's #DIV/0!


def parse_matrix(text: str) -> Array:
    """Titles, headings and row numbers are passed over; a blank cell or NA is NaN."""
    lines = {
        number: line
        for number, line in enumerate(text.replace('"', " ").splitlines(), 1)
        if line.strip(" ") and not re.match(COMMENT, line)
    }
    sample = list(lines.values())[len(lines) // 2 :][:SAMPLE_LINES] or [""]
    delimiter = _delimiter(longest := max(sample, key=len))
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
            if any(np.isfinite(above).any() for above in rows.values()) or _mostly_numbers(row):
                raise ScanError(f"line {number}: {error}") from None
            rows.clear()
    filled = [number for number in rows if "".join(cells[number]).strip()]
    if not filled:
        raise ScanError("there are no numbers")
    width = max(len(rows[number]) for number in filled)
    for number, values in rows.items():
        if filled[0] < number < filled[-1] and number not in filled:
            raise ScanError(f"line {number} is blank: delete it, or write NaN in it if it is lost")
        if number in filled and len(values) < width:
            raise ScanError(
                f"line {number} has {len(values)} values, but others have {width}: "
                "is the file truncated?"
            )
    kept = list(rows)[_unpadded([number in filled for number in rows])]
    used = [any(cells[number][column].strip() for number in filled) for column in range(width)]
    matrix = np.array([rows[n] if n in filled else np.full(width, np.nan) for n in kept])
    return _without_numbering(matrix[:, _unpadded(used)])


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
    return sum(bool(re.match(r"\W*\d", cell)) for cell in cells) > max(len(cells) / 2, 4)


def _unpadded(used: list[bool]) -> slice:
    """Empty cells at both ends are a border with no data; at one, a spreadsheet's padding."""
    if not used[0] and not used[-1]:
        return slice(None)
    return slice(used.index(True), len(used) - used[::-1].index(True))


def _without_numbering(values: Array) -> Array:
    def counts(line: Array) -> bool:
        return len(line) >= 8 and line[0] in (0, 1) and bool((np.diff(line) == 1).all())

    if counts(values[0]) or (np.isnan(values[0, 0]) and counts(values[0, 1:])):
        values = values[1:]
    return values[:, 1:] if len(values) and counts(values[:, 0]) else values
