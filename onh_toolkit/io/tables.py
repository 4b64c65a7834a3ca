"""A CSV, TSV or xlsx file as a table of text, wherever its header stands."""

import contextlib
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

from onh_toolkit.errors import OnhError
from onh_toolkit.io import limits
from onh_toolkit.io.text import decimal_marks, folded, keyword, nearest, read_text

HEADER_WITHIN_ROWS = 50
Rows = list[list[str]]


def read_table(
    path: Path, headings: Collection[str], sheet: str | None = None
) -> tuple[pd.DataFrame, set[str]]:
    """The stripped cells, indexed by their row in the file, and the file's decimal marks.

    The header is the row that holds most of `headings`, which are keywords.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise OnhError(f"{suffix} is not read: save the sheet as .xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        rows, delimiter = _workbook_rows(path, headings, sheet), ""
    else:
        rows, delimiter = _text_rows(path, headings)
    (found, _), top = _header(rows, headings)
    if not found:
        raise OnhError(
            "no row is a header with file, eye, id, patient or label: "
            "name your own headings under `columns` in the manifest"
        )
    header = rows[top]
    width = max(position for position, heading in enumerate(header, 1) if heading)
    body = {
        number: row
        for number, row in enumerate(rows[top + 1 :], top + 2)
        if any(row) and row != header
    }
    if not body:
        raise OnhError("there are no rows under the header")
    if delimiter and (long := [number for number, row in body.items() if any(row[len(header) :])]):
        raise OnhError(
            f"row {long[0]} has more cells than the header: "
            f"put quotes round a value that holds {delimiter!r}"
        )
    cells = [(row + [""] * width)[:width] for row in body.values()]
    marks = decimal_marks(set(itertools.chain(*cells))) or set(".," if delimiter == ";" else ".")
    return pd.DataFrame(cells, list(body), header[:width], object), marks


def _header(rows: Iterable[list[str]], headings: Collection[str]) -> tuple[tuple[int, int], int]:
    """How good the best header is (known headings, then all headings), and its position."""
    merits = [
        (len(set(map(keyword, row)).intersection(headings)), sum(map(bool, row)))
        for row in itertools.islice(rows, HEADER_WITHIN_ROWS)
    ] or [(0, 0)]
    return max(merits), merits.index(max(merits))


def _text_rows(path: Path, headings: Collection[str]) -> tuple[Rows, str]:
    text = read_text(path)

    def split(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        return ([cell.strip() for cell in row] for row in reader)

    delimiter = max(",;\t|", key=lambda d: _header(split(text[:100_000], d, False), headings)[0])
    lines = max(text.count("\n"), text.count("\r"), 1)
    limits.check_table(lines, text.count(delimiter) // lines + 1)
    rows: Rows = []
    try:
        rows.extend(split(text, delimiter, True))  # or a stray quote would swallow rows
    except csv.Error as error:
        raise OnhError(f"row {len(rows) + 1} has a quote out of place ({error})") from None
    return rows, delimiter


def _workbook_rows(path: Path, headings: Collection[str], name: str | None) -> Rows:
    import openpyxl

    limits.check_file(path, limits.MAX_TEXT_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            unzipped = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(unzipped, limits.MAX_TEXT_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles, which are of no use here
            with contextlib.closing(openpyxl.load_workbook(path, read_only=True)) as unread:
                for sheet in unread.worksheets:
                    limits.check_table(sheet.max_row or 0, sheet.max_column or 0)
            # Only a workbook that is read whole tells which cells are merged.
            book = openpyxl.load_workbook(path, data_only=True, keep_links=False)
    except OnhError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise OnhError(f"the workbook is damaged or has a password ({error})") from None
    if name is not None:
        named = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(name)]
        if not named:
            raise OnhError(f"there is no sheet {name!r}: {nearest(name, book.sheetnames)}")
        return _sheet_rows(named[0])
    sheets = {s.title: _sheet_rows(s) for s in book.worksheets if s.sheet_state == "visible"}
    found = {title: _header(rows, headings)[0][0] for title, rows in sheets.items()}
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise OnhError(f"the sheets {', '.join(best)} all list eyes: name one with `sheet`")
    return sheets[best[0]]


def _sheet_rows(sheet: Any) -> Rows:
    limits.check_table(sheet.max_row, sheet.max_column)
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # one patient or diagnosis beside both eyes
        column = merged.min_col - 1
        for row in rows[merged.min_row : merged.max_row]:
            row[column] = rows[merged.min_row - 1][column]
    return rows


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and float(value).is_integer():
        padded = re.fullmatch("0+", cell.number_format)  # how a spreadsheet shows 7 as 007
        return str(int(value)).zfill(len(cell.number_format) if padded else 0)
    return "" if value is None else str(value).strip()
