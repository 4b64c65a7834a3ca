"""A CSV, TSV or xlsx file as a table of text, wherever its header stands."""

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.cohort.dates import iso_text
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import STRUCTURAL, describe
from onh_toolkit.io import limits
from onh_toolkit.io.numbers import decimal_marks
from onh_toolkit.io.text import folded, keyword, naming, nearest, read_text

HEADER_WITHIN_ROWS = 50
DELIMITERS = ",;\t|"
Rows = dict[int, list[str]]  # the rows that hold anything, by their number in the file


def read_table(
    path: Path, headings: Collection[str], wanted: str, sheet: str | None = None
) -> tuple[pd.DataFrame, set[str]]:
    """Read the stripped cells, indexed by their row in the file, and the file's decimal marks.

    The header is the row that holds most of `headings`, which are keywords. `wanted` tells
    the user of them if no row does.
    """
    if (suffix := path.suffix.lower()) in (".xls", ".ods", ".numbers"):
        raise OnhError(f"{suffix} is not read: save the sheet as .xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        rows, delimiter = _workbook_rows(path, headings, sheet), ""
    else:
        rows, delimiter = _text_rows(path, headings)
    known, _, top = _header(rows, headings)
    if not known:
        raise OnhError(f"no row is a header with {wanted}")
    header, heading_rows = _grouped(rows.get(top - 1, []), rows[top], headings), [rows[top]]
    for upper in (top - 1, top):
        pair = [rows.get(upper, []), rows.get(upper + 1, [])]
        if joined := _two_row_header(pair[0], pair[1], headings):
            header, heading_rows = _trimmed(joined), pair
    body = {number: row for number, row in rows.items() if number > top and row not in heading_rows}
    if not body:
        raise OnhError("there are no rows under the header")
    widths = {number: len(_trimmed(row)) for number, row in body.items()}
    if delimiter and (long := [n for n in body if widths[n] > max(map(len, heading_rows))]):
        advice = f"head each column, and put quotes round a value that holds {delimiter!r}"
        raise OnhError(f"row {long[0]} has more cells than the header: {advice}")
    header += [""] * (max(widths.values()) - len(header))  # no column is lost for want of a heading
    cells = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    marks = decimal_marks(set(itertools.chain(*cells))) or set(".," if delimiter == ";" else ".")
    return pd.DataFrame(cells, list(body), header, object), marks


def _header(rows: Rows, headings: Collection[str]) -> tuple[int, int, int]:
    """Find the first row with the most known headings, and then the most cells.

    Returns those two counts and the row's number.
    """
    candidates = [
        (len(set(map(keyword, row)).intersection(headings)), sum(map(bool, row)), number)
        for number, row in itertools.islice(rows.items(), HEADER_WITHIN_ROWS)
    ]
    return max(candidates, key=lambda counts: counts[:2], default=(0, 0, 0))


def _grouped(upper: list[str], header: list[str], headings: Collection[str]) -> list[str]:
    """Put a group's name from the row above before headings that need it, as S needs RNFL."""
    names, group = [], ""
    for above, below in zip(upper + [""] * len(header), _trimmed(header), strict=False):
        # A heading of ours ends a group, so a title names nothing. But S is not our slope, s.
        group = "" if len(below) > 1 and keyword(below) in headings else above or group
        joined = f"{group} {below}".strip()
        was_measure, is_measure = (describe(name).family in STRUCTURAL for name in (below, joined))
        is_needed = re.fullmatch(r"\w|\d+", below) or (below and is_measure and not was_measure)
        names.append(joined if is_needed else below)
    return names


def _two_row_header(upper: list[str], lower: list[str], headings: Collection[str]) -> list[str]:
    """Join two rows of headings, such as RNFL over S, N, I and T. Empty if they are not such."""
    pairs, groups = list(itertools.zip_longest(upper, lower, fillvalue="")), [""]
    for above, below in pairs:  # a heading spans the blanks to its right
        groups.append("" if below in ("", above) else above or groups[-1])
    spans = [group if groups.count(group) > 1 else "" for group in groups[1:]]
    columns = list(zip(pairs, spans, strict=True))
    # Under a heading of ours, such as the patient, an eye would have a value of its own.
    ours = [pair for pair, span in columns if not span and keyword(pair[0]) in headings]
    repeated = sum(above == below for above, below in ours)
    if ours and all(below in ("", above) for above, below in ours) and (any(spans) or repeated > 1):
        return [f"{span} {below}" if span else above or below for (above, below), span in columns]
    return []


def _filled(rows: Iterable[list[str]]) -> Rows:
    """Keep the rows that hold anything. Empty cells do not count towards the limits."""
    filled, width = {}, 0
    for number, row in enumerate(rows, 1):
        if any(row):
            filled[number] = row
            if any(row[width:]):
                width = len(_trimmed(row))
            limits.check(len(filled), limits.MAX_ROWS, "rows")
            limits.check(len(filled) * width, limits.MAX_CELLS, "cells")
    return filled


def _trimmed(row: list[str]) -> list[str]:
    """Drop the empty cells at the end of a row."""
    return row[: max((at for at, cell in enumerate(row, 1) if cell), default=0)]


def _text_rows(path: Path, headings: Collection[str]) -> tuple[Rows, str]:
    """Split a text file by the delimiter that gives the best header, and return that too."""
    text = read_text(path)
    end = len(text.rstrip(DELIMITERS + " \r\n"))
    text = text[:end] + re.split("[\r\n]", text[end : end + 20_000])[0]  # less its empty rows

    def header_counts(delimiter: str) -> tuple[int, int]:
        sample = filter(any, _split(text[:100_000], delimiter))
        return _header(dict(enumerate(itertools.islice(sample, HEADER_WITHIN_ROWS))), headings)[:2]

    if not header_counts(delimiter := max(DELIMITERS, key=header_counts))[0]:
        delimiter = " "  # R's default, and the last resort, since a title has spaces too
    rows = _filled(_split(text, delimiter, strict=True))
    known, _, top = _header(rows, headings)
    body = [row for number, row in rows.items() if number > top]
    if known and _has_row_names(rows[top], body, text, delimiter):
        rows[top] = ["", *rows[top]]
    return rows, delimiter


def _split(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    """Split text into rows of cells. Unless it is `strict`, a stray quote swallows rows."""
    lines = io.StringIO(text, newline="")
    reader, read = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 0
    try:
        for row in reader:
            read = reader.line_num
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise OnhError(f"row {read + 1} has a quote out of place ({error})") from None


def _has_row_names(header: list[str], body: list[list[str]], text: str, delimiter: str) -> bool:
    """Detect R's write.table, which starts each row with a name that has no heading."""
    names, widths = {row[0] for row in body}, {len(row) for row in body}
    if len(names) < len(body) or widths != {len(header) + 1} or not any(row[-1] for row in body):
        return False
    if delimiter not in ", " or text.startswith('"'):
        return True
    # A decimal comma, or a name with a comma or a space, would add a cell to each row as well.
    has_points = "." in decimal_marks(itertools.chain(*body))
    return all(map(str.isdecimal, names)) and (delimiter == " " or has_points)


def _workbook_rows(path: Path, headings: Collection[str], name: str | None) -> Rows:
    """Read the sheet of this name, or else the visible one with the best header."""
    import openpyxl

    limits.check_file(path, limits.MAX_TEXT_BYTES)
    # Its warnings are about styles, which are of no use here.
    with (
        naming("the workbook cannot be read, or has a password"),
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
    ):
        unzipped = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        limits.check(unzipped, limits.MAX_TEXT_BYTES, "bytes")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        wanted = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if name is not None:
            wanted = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(name)]
        sheets = {sheet.title: _sheet_rows(sheet) for sheet in wanted}
    if not sheets:
        raise OnhError(f"there is no sheet {name!r}: {nearest(name or '', book.sheetnames)}")
    found = {title: _header(rows, headings)[0] for title, rows in sheets.items()}
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise OnhError(f"the sheets {', '.join(best)} all list eyes: name one with `sheet`")
    return sheets[best[0]]


def _sheet_rows(sheet: Any) -> Rows:
    """Read a sheet as text. A cell that is merged downwards is repeated in each of its rows."""
    from openpyxl.utils import range_boundaries

    # A streamed sheet tells neither its merged cells nor where its values end, but its XML does.
    with sheet._get_source() as source:
        xml = source.read()
    end = max(xml.rfind(b"</v>"), xml.rfind(b"</is>"), 0)  # of the last value
    last_row = re.match(rb'<row r="(\d+)"', xml[xml.rfind(b"<row ", 0, end) : end])
    count = int(last_row[1]) if last_row else None
    limits.check(count or 0, limits.MAX_ROWS, "rows")
    sheet.reset_dimensions()  # which count the cells that are only formatted
    rows = _filled([_shown(cell) for cell in row] for row in sheet.iter_rows(max_row=count))
    for merged in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        left, top, _, bottom = range_boundaries(merged.decode())
        if len(rows.get(top, [])) >= left:  # one patient or diagnosis beside both eyes
            for number in rows.keys() & range(top + 1, bottom + 1):
                rows[number] += [""] * (left - len(rows[number]))
                rows[number][left - 1] = rows[top][left - 1]
    return rows


def _shown(cell: Any) -> str:
    """Write a cell's value as text."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return iso_text(value)
    if type(value) in (int, float) and float(value).is_integer():
        is_padded = re.fullmatch("0+", cell.number_format)  # how a spreadsheet shows 7 as 007
        return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)
    return "" if value is None else str(value).strip()
