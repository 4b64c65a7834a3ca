"""A table of eyes with lazily loaded scans."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.errors import OnhError
from onh_toolkit.io import cache, journal
from onh_toolkit.io.listing import Listing, list_eyes
from onh_toolkit.io.manifest import find_entry
from onh_toolkit.io.sources import LazyScans, as_scans
from onh_toolkit.scan import Scan

AnyPath = str | os.PathLike[str]
SIDE_IN_ID = re.compile(r"(?i)(?<![a-z])(o[ds]|[rl]e?|right|left)(?![a-z])")


class Cohort:
    """Eyes to analyse together.

    table: a row a scan, indexed by id: patient, eye, label (1 glaucoma, 0 normal, -1 no
        diagnosis) and the user's other columns. Where no patient is given, ids that differ only
        in the side (007_OD, 007_OS) are one person, and any other row is a person of its own.
    scans: in the table's order; empty for a table with no images.
    notes: the folder of mended fits and review notes; with None, mends last as long as the object.
    inputs: the manifest and table that it was read from, which no output may overwrite.
    cautions: sentences to show beside any result, such as that the patients were assumed.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        scans: Iterable[Scan] = (),
        name: str = "cohort",
        *,
        synthetic: bool = False,
        credit: str = "",
        notes: Path | None = None,
        inputs: tuple[Path, ...] = (),
        cautions: Iterable[str] = (),
    ) -> None:
        self.table = _completed(table)
        self.cautions = (*_patient_caution(table), *cautions)
        self.name, self.synthetic, self.credit = name, synthetic, credit
        self.notes, self.inputs = notes, inputs
        self._sources = as_scans(scans).sources
        self._unsaved_mends: list[dict[str, Any]] = []
        if self._sources and len(self._sources) != len(table):
            raise OnhError(
                f"the table has {len(table)} rows but there are {len(self._sources)} scans"
            )
        self._sources = tuple(
            replace(source, id=id)
            for source, id in zip(self._sources, self.table.index, strict=False)
        )

    @property
    def has_images(self) -> bool:
        return bool(self._sources)

    @property
    def scans(self) -> LazyScans:
        mends = self.mends
        return LazyScans(
            replace(source, mends=mends[source.id]) if source.id in mends else source
            for source in self._sources
        )

    def scan(self, id: str) -> Scan:
        if id not in self.table.index or not self.has_images:
            raise OnhError(f"the cohort {self.name!r} has no scan {id!r}")
        return self.scans[self.table.index.get_loc(id)]

    def select(self, rows: Any) -> Self:
        """The eyes picked by a query such as "age > 60", a mask, or a list of ids."""
        table = self.table.query(rows) if isinstance(rows, str) else self.table.loc[rows]
        positions = self.table.index.get_indexer(table.index) if self.has_images else []
        part = object.__new__(type(self))
        vars(part).update(vars(self), table=table, _sources=[self._sources[i] for i in positions])
        return part

    @property
    def mends(self) -> dict[str, dict[str, Any]]:
        """The `start` and `outline` that the user has kept, by id."""
        entries = journal.read(self.notes / "mends.jsonl") if self.notes else self._unsaved_mends
        mends: dict[str, dict[str, Any]] = {}
        for entry in entries:
            mends[entry["id"]] = entry["mends"] and {**mends.get(entry["id"], {}), **entry["mends"]}
        return {id: mend for id, mend in mends.items() if mend and id in self.table.index}

    def mend(
        self, id: str, start: Mapping[str, float] | None = None, outline: ArrayLike | None = None
    ) -> None:
        """Keep starting values or a disc outline (right-eye frame) for one eye; neither undoes."""
        mends: dict[str, Any] = {}
        if start is not None:
            mends["start"] = {name: float(value) for name, value in start.items()}
        if outline is not None:
            mends["outline"] = np.asarray(outline, float).tolist()
        if self.notes:
            journal.append(self.notes / "mends.jsonl", id=id, mends=mends)
        else:
            self._unsaved_mends.append({"id": id, "mends": mends})

    def key(self) -> str | None:
        """A digest of the table, the scans and the mends; None if some scan has no digest."""
        keys = [source.key() for source in self.scans.sources]
        return None if None in keys else cache.key(self.table.to_csv(), *map(str, keys))

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        count = self.table["label"].value_counts().get
        return (
            f"Cohort {self.name!r}{' (synthetic)' * self.synthetic}: {len(self)} eyes of "
            f"{self.table['patient'].nunique()} people; {count(0, 0)} normal, "
            f"{count(1, 0)} glaucoma, {count(-1, 0)} undiagnosed"
        ) + "".join(f"\n{caution}" for caution in self.cautions)

    def refuse_overwriting(self, *outputs: Path) -> None:
        """Raise if one of these paths is a file that the cohort is read from."""
        inputs = [*self.inputs, *(file for source in self._sources for file in source.files)]
        for output in filter(Path.exists, outputs):
            if any(file.exists() and output.samefile(file) for file in inputs):
                raise OnhError(f"{output} is one of the cohort's own files: write somewhere else")


def load_cohort(name: str, root: AnyPath | None = None, manifest: AnyPath | None = None) -> Cohort:
    """A cohort that a manifest lists. No scan is read until it is needed.

    root: the folder that the manifest's paths start from; by default its own.
    manifest: by default data_manifest.yaml in the working folder, then the packaged one.

    >>> load_cohort("demo").synthetic
    True
    """
    cohort, faults = load_with_faults(name, root, manifest)
    if faults:
        more = [f"and {len(faults) - 20} more, which `onh check` lists"] * (len(faults) > 20)
        raise OnhError("\n".join(faults[:20] + more))
    return cohort


def load_with_faults(
    name: str, root: AnyPath | None = None, manifest: AnyPath | None = None
) -> tuple[Cohort, list[str]]:
    """The cohort as far as its table can be understood, and what is wrong with the table."""
    entry, path, home = find_entry(name, None if manifest is None else _absolute(manifest))
    root = root or os.environ.get("ONH_ROOT") or None  # as set by `onh lab`
    if entry.synthetic:
        from onh_toolkit.datasets.synthetic import demo_cohort

        listing = Listing(*demo_cohort(entry.synthetic.seed, entry.synthetic.people))
    elif root is None and entry.doi:
        from onh_toolkit.datasets.downloads import fetch

        listing = list_eyes(entry, fetch(entry.doi, entry.credit))
    else:
        listing = list_eyes(entry, home if root is None else _absolute(root))
    cohort = Cohort(
        listing.table,
        listing.scans,
        name,
        synthetic=entry.synthetic is not None,
        credit=entry.credit,
        notes=home / "onh-notes" / name,
        inputs=(path, *listing.inputs),
        cautions=listing.cautions,
    )
    return cohort, listing.faults


def _absolute(path: AnyPath) -> Path:
    return Path(path).expanduser().absolute()  # scans load later, perhaps in another folder


def _patient_caution(table: pd.DataFrame) -> list[str]:
    unknown = int(table["patient"].isna().sum()) if "patient" in table else len(table)
    return [
        f"No patient is given for {unknown} of {len(table)} eyes. Ids that differ only in the side "
        "count as one person, and all others as different people. If a person has other eyes or "
        "visits here, cross-validated accuracy is too high: add a `patient` column."
    ] * (unknown > 0)


def _completed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.set_axis(table.index.astype(str).rename("id"))
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()].unique()
        raise OnhError(f"these ids stand more than once: {', '.join(repeated[:10])}")
    labels = table.get("label", pd.Series(-1, table.index)).fillna(-1)
    if not labels.isin([-1, 0, 1]).all():
        raise OnhError("a label must be 1 (glaucoma), 0 (normal) or -1 (no diagnosis)")
    ids = table.index.to_series()
    fellows = ids.map(lambda id: SIDE_IN_ID.sub("\0", id))
    patients = table.get("patient", pd.Series(None, table.index)).astype(object)
    for known in (patients, ids):
        patients = patients.where(patients.notna(), known.groupby(fellows).transform("first"))
    return table.assign(patient=patients.astype(str), label=labels.astype(int))
