"""From a manifest's entry to a table of eyes and the source of each scan."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.batch import LazyScans
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.io import columns
from onh_toolkit.io.cells import Interpreter
from onh_toolkit.io.manifest import CohortEntry
from onh_toolkit.io.names import FIELD, Folder, match_files
from onh_toolkit.io.outlines import names_file
from onh_toolkit.io.readers import read_with_bscans
from onh_toolkit.io.readers.folders import folder_files
from onh_toolkit.io.sources import Source
from onh_toolkit.io.tables import read_table
from onh_toolkit.io.text import some
from onh_toolkit.scan import Scan

WANTED = "file, eye, id, patient or label: name your own headings under `columns` in the manifest"


@dataclass
class Listing:
    """A cohort as its files give it.

    faults: what must be corrected in the table before any result can be trusted.
    cautions: what the user should know, but that stops nothing.
    measures: the columns that the manifest declares, each "higher" or "lower" in glaucoma, or None.
    """

    table: pd.DataFrame
    scans: LazyScans
    inputs: tuple[Path, ...] = ()
    faults: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    measures: dict[str, str | None] = field(default_factory=dict)


def list_eyes(entry: CohortEntry, root: Path) -> Listing:
    """The eyes that an entry lists, with its paths starting from `root`."""
    folder = Folder(root)
    path = folder.find(entry.table) if entry.table else None
    origin, unmatched = path or entry.files, list[str]()
    try:
        if path:
            cells, marks = read_table(path, columns.known_headings(entry), WANTED, entry.sheet)
        else:
            (cells, unmatched), marks = match_files(root, str(entry.files)), {"."}
        reader = Interpreter(cells, marks, entry, folder)
        table = reader.table()
    except OnhError as error:
        if entry.credit and path and not path.exists():
            raise OnhError(f"{origin}: {error} ({entry.credit})") from None
        raise OnhError(f"{origin}: {error}") from None

    sources = []
    if "file" in table:
        shared = entry.scan.model_dump(exclude_unset=True)
        rows = table[["id", "file", "eye", *reader.settings]].to_dict("records")
        for row, typed in zip(rows, reader.fields(), strict=True):
            sources.append(_source(row, typed, shared, folder))
    cautions = reader.cautions
    if unmatched:
        cautions.append(f"Files left out because they do not fit {origin}: {some(unmatched)}.")
    return Listing(
        table.set_index("id"),
        LazyScans(sources),
        inputs=(path,) if path else (),
        faults=[f"{origin}, {fault}" for fault in reader.faults],
        cautions=cautions,
        measures=reader.measures,
    )


def _source(
    row: dict[str, Any], typed: dict[str, str], shared: dict[str, Any], folder: Folder
) -> Source:
    own = {name: value for name, value in row.items() if pd.notna(value)}
    id = own.pop("id")
    if "file" not in own:
        return Source(id, _no_file)
    if "pixel_mm" in own:
        shared = {**shared, "pixel_x_mm": None, "pixel_y_mm": None}
    path = folder.find(own.pop("file"))
    settings = shared | own
    beside: dict[str, Any] = {}
    for name in ("reflectance", "outline", "positions"):
        if names_file(value := str(settings.get(name, ""))):
            value = FIELD.sub(lambda field: typed.get(field[1], ""), value)
            beside[name] = folder.find(value)
    files = [*folder_files(path), *beside.values()]
    # A name can tell the format, the eye, the kind of scan and the B-scans' order.
    names = {name: file.name for name, file in beside.items()}
    key = repr([sorted((settings | names).items()), path.name, [file.name for file in files]])
    return Source(
        id, functools.partial(read_with_bscans, path, settings | beside), tuple(files), key
    )


def _no_file() -> Scan:
    raise ScanError("the table names no file in this row")
