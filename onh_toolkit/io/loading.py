"""From a manifest's entry to a cohort: its table, and the source of each scan."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.cohort.cache import file_digest
from onh_toolkit.cohort.cohort import BLANK, AnyPath, Cohort, raise_any
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.io import columns, journal
from onh_toolkit.io.cells import TableReader
from onh_toolkit.io.manifest import FILE_NAME, CohortEntry, ScanSettings, find_entry, packaged
from onh_toolkit.io.names import FIELD, Folder, match_files
from onh_toolkit.io.outlines import names_file
from onh_toolkit.io.readers import read_with_bscans
from onh_toolkit.io.readers.folders import bscan_files, files_in
from onh_toolkit.io.tables import read_table
from onh_toolkit.io.text import some

WANTED = "file, eye, id, patient or label: name your own headings under `columns` in the manifest"
FRAME_SETTINGS = {
    *["eye", "flip", "axes", "layouts", "shape", "array", "positions", "spoke_angle", "spoke_step"],
    *["pixel_mm", "pixel_x_mm", "pixel_y_mm"],
}
Cells = dict[str, Any]


def load_cohort(name: str, root: AnyPath | None = None, manifest: AnyPath | None = None) -> Cohort:
    """Open a cohort that a manifest lists. No scan is read until it is needed.

    Parameters
    ----------
    name : str
        Its name in the manifest. "demo" needs no files.
    root : path, optional
        The folder that the manifest's paths start from; by default the manifest's own.
    manifest : path, optional
        By default data_manifest.yaml in the working folder, and then the packaged one.

    Returns
    -------
    Cohort

    Examples
    --------
    >>> load_cohort("demo").synthetic
    True
    """
    cohort, faults = load_with_faults(name, root, manifest)
    raise_any(faults)
    return cohort


def load_with_faults(
    name: str, root: AnyPath | None = None, manifest: AnyPath | None = None
) -> tuple[Cohort, list[str]]:
    """Open a cohort as far as its table can be understood, and list the table's faults."""
    entry, path, home = find_entry(name, None if manifest is None else _absolute(manifest))
    if root is None and manifest is None:
        root = os.environ.get("ONH_ROOT") or None  # as set by `onh lab`
    origin = {"name": name} | ({} if path == packaged(FILE_NAME) else {"manifest": str(path)})
    notes = _notes_folder(name, home, is_packaged="manifest" not in origin)
    about: dict[str, Any] = {"name": name, "credit": entry.credit, "notes": notes}
    about["inputs"] = (path,)  # only a cohort that is made with inputs is cached on the disk
    if entry.synthetic:
        from onh_toolkit.datasets.synthetic import demo_cohort

        table, scans = demo_cohort(**entry.synthetic.model_dump())
        cohort, faults = Cohort(table, scans, **about), list[str]()
    elif root is None and entry.doi:
        from onh_toolkit.datasets.downloads import fetch

        cohort, faults = _from_files(entry, Folder(fetch(entry.doi, entry.credit)), about)
    else:
        folder = Folder(home if root is None else _absolute(root))
        origin["root"] = str(folder.root)
        cohort, faults = _from_files(entry, folder, about)
    cohort.origin, cohort.loaded_table = origin, cohort.table.copy()
    return cohort, faults


def _notes_folder(name: str, home: Path, is_packaged: bool) -> Path:
    """Choose one folder for a cohort's notes, whether a command or a notebook opens it."""
    if not is_packaged:
        return home / "onh-notes" / name
    start = Path(os.environ.get("ONH_STARTED_IN", home))  # as set by `onh lab`
    # A notebook that was opened in any other way keeps its own, beside itself.
    for other in {home, start / "notebooks"} - {start}:
        journal.adopt(start / "onh-notes" / name, other / "onh-notes" / name, other.name)
    return start / "onh-notes" / name


def _absolute(path: AnyPath) -> Path:
    return Path(path).expanduser().absolute()  # scans load later, perhaps in another folder


def _from_files(
    entry: CohortEntry, folder: Folder, about: dict[str, Any]
) -> tuple[Cohort, list[str]]:
    path = folder.find(entry.table) if entry.table else None
    where, unmatched = path or entry.files, list[str]()
    try:
        if path:
            cells, marks = read_table(path, columns.known_headings(entry), WANTED, entry.sheet)
        else:
            cells, unmatched = match_files(folder.root, str(entry.files))
            marks = {"."}
        reader = TableReader(cells, marks, entry, folder)
        table = reader.table()
    except OnhError as error:
        where_from = f" ({entry.credit})" if entry.credit and path and not path.exists() else ""
        raise OnhError(f"{where}: {error}{where_from}") from None

    sources, shared = [], entry.scan.model_dump(exclude_unset=True)
    if "file" in table:
        rows = table[["id", "file", "eye", *reader.settings]].to_dict("records")
        absent = {"flip": BLANK} | {name: shared[name] for name in shared if name not in table}
        for row, typed in zip(rows, reader.fields(), strict=True):
            sources.append(_source(row, typed, shared, absent, folder))
    cautions, inputs = reader.cautions, about["inputs"] + ((path,) if path else ())
    if unmatched:
        cautions.append(f"Files left out because they do not fit {where}: {some(unmatched)}.")
    about |= {"measures": reader.measures, "cautions": cautions, "inputs": inputs}
    cohort = Cohort(table.set_index("id"), LazyScans(sources), **about)
    return cohort, [f"{where}, {fault}" for fault in reader.faults]


def _source(
    row: Cells, typed: dict[str, str], shared: Cells, absent: Cells, folder: Folder
) -> Source:
    own = {name: value for name, value in row.items() if pd.notna(value)}
    cells = absent | dict.fromkeys(row, BLANK) | own
    id = own.pop("id")
    if "file" not in own:
        return Source(id, _no_file)
    if "pixel_mm" in own:
        shared = {**shared, "pixel_x_mm": None, "pixel_y_mm": None}
    path, settings = folder.find(own.pop("file")), shared | own
    beside: dict[str, Any] = {}
    for name in ("reflectance", "outline", "positions"):
        if names_file(value := str(settings.get(name, ""))):
            beside[name] = folder.find(FIELD.sub(lambda field: typed.get(field[1], ""), value))
    inside = []
    with contextlib.suppress(OSError, ValueError):  # a file, or a fault that reading will name
        inside = files_in(path)
    files = (path, *inside, *beside.values())
    # A name can tell the format, the eye, the kind of scan and the B-scans' order.
    names = {name: file.name for name, file in beside.items()}
    key = repr([sorted((settings | names).items()), [file.name for file in files]])
    read = functools.partial(read_with_bscans, path, settings | beside)
    return FileSource(id, read, files, key, given=settings, row=cells)


def _no_file() -> Scan:
    raise ScanError("the table names no file in this row")


@dataclass(frozen=True, eq=False)
class FileSource(Source):
    """A scan that is read from `files[0]`, a file or a folder, with the settings `given`.

    row: its file, side and settings as the table has them, or the manifest if it has no column.
    """

    given: Mapping[str, Any] = field(default_factory=dict)

    def content(self) -> str | None:
        """Digest the file or, of a folder, every B-scan and no other file."""
        with contextlib.suppress(OSError, ValueError):  # `load` names the cause
            if not self.files[0].is_dir():
                return file_digest(self.files[0])
            return hashlib.sha256("".join(map(file_digest, self._bscans)).encode()).hexdigest()
        return None

    def frame(self) -> dict[str, Any]:
        """Give the settings that place the image's pixels."""
        with contextlib.suppress(OnhError):  # `load` names the cause
            checked = ScanSettings.checked(self.given)
            return checked.model_dump(mode="json", include=FRAME_SETTINGS, exclude_defaults=True)
        return {}

    @functools.cached_property
    def _bscans(self) -> list[Path]:
        return bscan_files(self.files[0], self.given.get("bscans"))
