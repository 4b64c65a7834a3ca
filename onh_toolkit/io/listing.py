"""From a manifest's entry to a table of eyes and the source of each scan."""

import functools
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.io import columns
from onh_toolkit.io.manifest import CohortEntry
from onh_toolkit.io.names import FIELD, Folder, match_files
from onh_toolkit.io.outlines import names_file
from onh_toolkit.io.readers import read_scan
from onh_toolkit.io.sources import LazyScans, Source
from onh_toolkit.io.tables import read_table
from onh_toolkit.io.text import BLANKS, folded, some
from onh_toolkit.scan import Scan


@dataclass
class Listing:
    """faults: what must be mended in the table before any result can be trusted.
    cautions: what the user should know, but that stops nothing.
    """

    table: pd.DataFrame
    scans: LazyScans
    inputs: tuple[Path, ...] = ()
    faults: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def list_eyes(entry: CohortEntry, root: Path) -> Listing:
    folder = Folder(root)
    path = folder.find(entry.table) if entry.table else None
    origin, unmatched = path or entry.files, list[str]()
    try:
        if path:
            cells, marks = read_table(path, columns.known_headings(entry.columns), entry.sheet)
        else:
            (cells, unmatched), marks = match_files(root, str(entry.files)), {"."}
        cells = columns.named(cells, entry.columns)
        if "file" not in cells and entry.scan.model_fields_set - {"modality", "eye"}:
            raise OnhError(
                f"no heading is `file` among {', '.join(cells)}: name the one that lists the "
                "scans in the manifest, as in `columns: {file: Image}`"
            )
        table, faults = _interpreted(cells, marks, entry)
    except OnhError as error:
        credit = f" ({entry.credit})" if entry.credit and path and not path.exists() else ""
        raise OnhError(f"{origin}: {error}{credit}") from None

    listing = Listing(table.set_index("id"), LazyScans([]), (path,) if path else ())
    listing.faults = [f"{origin}, {fault}" for fault in faults]
    if unmatched:
        listing.cautions.append(
            f"Files left out because they do not fit {origin}: {some(unmatched)}."
        )
    if "file" in table:
        shared = entry.scan.model_dump(exclude_unset=True)
        rows = zip(table.to_dict("records"), cells.to_dict("records"), strict=True)
        listing.scans = LazyScans(_source(row, typed, shared, folder) for row, typed in rows)
    return listing


def _interpreted(
    cells: pd.DataFrame, marks: set[str], entry: CohortEntry
) -> tuple[pd.DataFrame, list[str]]:
    """The table with its ids, sides, labels and numbers; and its faults, each with its rows."""
    blank = pd.Series("", cells.index, object)
    table, faults = dict(cells.items()), []

    def fault(rows: pd.Series, message: str) -> None:
        faults.append(f"row{'s' * (int(rows.sum()) > 1)} {some(list(rows.index[rows]))}: {message}")

    for name in cells.columns.difference(columns.TEXT, sort=False):
        numbers, wrong = columns.read_numbers(cells[name], marks)
        if name in columns.NUMBERS:
            for cell, cause in wrong.items():
                fault(cells[name] == cell, f"{name} {cause}")
            table[name] = pd.to_numeric(numbers, errors="coerce")
        elif name in columns.SETTINGS:
            table[name] = numbers  # a wrong one fails its own scan
        elif not wrong and not cells[name].str.match(r"0\d").any():  # 007 is a code
            table[name] = numbers

    table["label"] = columns.read_labels(cells.get("label", blank), entry.labels)
    for cell in cells.get("label", blank)[table["label"].isna()].unique():
        fault(
            cells["label"] == cell,
            f"unknown diagnosis {cell!r}; say in the manifest whether it means normal, glaucoma "
            f"or undiagnosed, as in `labels: {{{cell!r}: undiagnosed}}`",
        )

    if "eye" in cells or "file" in cells:
        sides = cells.get("eye", blank).replace("", entry.scan.eye or "")
        table["eye"] = columns.read_eyes(sides, entry.eyes)
    if "patient" in cells:  # p01 and P01 are one person
        people = cells["patient"].map(folded)
        table["patient"] = cells["patient"].groupby(people).transform("first")
        table["patient"] = table["patient"].mask(people.isin(BLANKS))

    stems = cells.get("file", blank).map(lambda name: PureWindowsPath(name).stem)
    ids = cells.get("id", blank).where(lambda id: id != "", stems)
    ids = ids.where(ids != "", [f"row {row}" for row in cells.index])
    for id in ids[ids.duplicated()].unique():
        fault(ids == id, f"duplicate id {id!r}; give each scan its own in a column `id`")
    table["id"] = ids.mask(ids.duplicated(), [f"{id} (row {row})" for row, id in ids.items()])
    values = {name: column.mask(column.eq("")).tolist() for name, column in table.items()}
    return pd.DataFrame(values), faults


def _source(
    row: dict[str, Any], typed: dict[str, str], shared: dict[str, Any], folder: Folder
) -> Source:
    if pd.isna(row["file"]):
        return Source(row["id"], _no_file)
    own = {name: row[name] for name in columns.SETTINGS if name in row and pd.notna(row[name])}
    if "pixel_mm" in own:
        shared = {**shared, "pixel_x_mm": None, "pixel_y_mm": None}
    settings = shared | own
    files: dict[str, Any] = {"path": folder.find(row["file"])}
    for name in ("reflectance", "outline"):
        if names_file(value := str(settings.get(name, ""))):
            files[name] = folder.find(FIELD.sub(lambda field: typed.get(field[1], ""), value))
    # A name can tell the format, the eye and the kind of scan; its folder tells nothing.
    key = repr(sorted((settings | {name: file.name for name, file in files.items()}).items()))
    read = functools.partial(read_scan, **settings | files)
    return Source(row["id"], read, tuple(files.values()), key)


def _no_file() -> Scan:
    raise ScanError("the table names no file in this row")
