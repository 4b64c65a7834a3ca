"""A table of scans, joined by id to images that load when they are needed."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.cohort.cache import Cache
from onh_toolkit.cohort.corrections import CorrectionStore
from onh_toolkit.cohort.dates import parse_dates
from onh_toolkit.cohort.people import checked_labels, count_scans, number_eyes
from onh_toolkit.cohort.scans import LazyScans, LoadedSource, ScanSource, as_scans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import STRUCTURAL, columns_of, declare, declared, users_measure
from onh_toolkit.eye.scan import Scan
from onh_toolkit.gate.identity import DIGEST_STEP, completed_patients, respellings, row_digests
from onh_toolkit.gate.leaks import leaks_within, shared_people, shared_scans
from onh_toolkit.io.text import nearest, some

if TYPE_CHECKING:
    from onh_toolkit.gate.device import Device  # slow to import

AnyPath = str | os.PathLike[str]
MAX_FAULTS_SHOWN = 20


class Cohort:
    """Scans to analyse together, and what is known of each.

    Parameters
    ----------
    table : DataFrame
        A row a scan, indexed by id: `patient`, `eye`, `date`, `label` (1 glaucoma, 0 normal, -1 no
        diagnosis) and your own columns. Where no patient is given, ids that differ only in the
        side (007_OD, 007_OS) are one person, and any other row is a person of its own. Patients
        that differ only in case, leading zeros or punctuation are one person too.
    scans : sequence of Scan, optional
        Matched to the rows by id if they carry the table's ids, and otherwise by position.
    name : str
    measures : sequence of str, or mapping of str to {"higher", "lower"}, optional
        Columns that measure the nerve though their headings are not known, each perhaps with its
        direction in glaucoma. Classifiers learn from no other unknown column unasked.
    synthetic : bool
        Labels every result as synthetic.
    credit : str
        Shown with the results.
    notes : path, optional
        The folder for corrections and review notes. Without it, corrections are not saved.
    inputs : tuple of path
        The manifest and table that it was read from, which no output may overwrite.
    cautions : sequence of str
        Sentences to show beside any result.

    Attributes
    ----------
    table : DataFrame
        It may be sorted, or have rows dropped: `scans` follows it.
    origin : dict of str to str
        The arguments of `load_cohort` that open it again from any folder; empty if it has none.

    Examples
    --------
    >>> from onh_toolkit.datasets import synthetic_eye
    >>> table = pd.DataFrame({"patient": ["A", "B"], "label": [0, 1]}, ["a", "b"])
    >>> Cohort(table, [synthetic_eye(0)[0], synthetic_eye(1, loss=0.6)[0]])
    Cohort 'cohort': 2 eyes of 2 people; 1 normal, 1 glaucoma, 0 undiagnosed
    """

    def __init__(
        self,
        table: pd.DataFrame,
        scans: Iterable[Scan] = (),
        name: str = "cohort",
        *,
        measures: Iterable[str] | Mapping[str, str | None] = (),
        synthetic: bool = False,
        credit: str = "",
        notes: AnyPath | None = None,
        inputs: tuple[Path, ...] = (),
        cautions: Iterable[str] = (),
    ) -> None:
        self.table = _completed(table, measures)
        self._sources = _joined(as_scans(scans), self.table.index)
        if "eye" not in table and any(isinstance(s, LoadedSource) for s in self._sources.values()):
            self.table["eye"] = [source.read().eye for source in self._sources.values()]
        self._cautions = (*_patient_cautions(table), *_side_cautions(self.table), *cautions)
        self.name, self.synthetic, self.credit, self.inputs = name, synthetic, credit, inputs
        self.notes = None if notes is None else Path(notes)
        self.origin: dict[str, str] = {}
        self.loaded_table: pd.DataFrame | None = None  # what `origin` gives
        self._corrections = CorrectionStore(self.notes)
        # What is only in memory was never meant to reach the disk.
        self.cache = Cache(on_disk=bool(inputs))

    @property
    def has_images(self) -> bool:
        return bool(self._sources)

    @property
    def scans(self) -> LazyScans:
        """The scans in the table's present order; empty for a table with no images."""
        sources = map(self._source, self.table.index) if self.has_images else ()
        return LazyScans(sources, self.cache, self.mends)

    def scan(self, id: str) -> Scan:
        """Load the scan with this id."""
        return LazyScans([self._source(id)], self.cache, self.mends)[0]

    def select(self, rows: Any) -> Self:
        """A part of the cohort.

        Parameters
        ----------
        rows : str, mask or list of ids
            A string is a query of the table, such as ``"age > 60"``.

        Returns
        -------
        Cohort

        Examples
        --------
        >>> from onh_toolkit import load_cohort
        >>> len(load_cohort("demo").select("label == 1"))
        127
        """
        part = copy(self)
        part.table = self.table.query(rows) if isinstance(rows, str) else self.table.loc[rows]
        return part

    @property
    def visits(self) -> pd.DataFrame:
        """By id: `patient`, `eye`, `date` and `visit`, which counts an eye's days from 1.

        A scan with no date has no visit.
        """
        known = self.table.reindex(columns=["patient", "eye", "date"])
        known["date"] = parse_dates(known["date"])
        days = known["date"].dt.normalize().groupby(number_eyes(self.table))
        return known.assign(visit=days.rank(method="dense").astype("Int64"))

    def series(self) -> list[pd.DataFrame]:
        """Each eye's rows of `visits`, earliest first."""
        eyes = self.visits.groupby(number_eyes(self.table))
        return [rows.sort_values("date", kind="stable") for _, rows in eyes]

    def select_visits(self, which: Literal["first", "last", "all"]) -> Self:
        """The scans of each eye's first visit, of its last, or all of them.

        Parameters
        ----------
        which : {"first", "last", "all"}

        Returns
        -------
        Cohort
        """
        if which not in ("first", "last", "all"):
            raise OnhError(f"visits must be first, last or all, not {which!r}")
        eyes = number_eyes(self.table)
        repeated = eyes.duplicated(keep=False)
        if which == "all" or not repeated.any():
            return self
        visit = self.visits["visit"]
        if (undated := repeated & visit.isna()).any():
            raise OnhError(
                f"the {which} visit is not known for eyes with several scans, since "
                f"{some(list(eyes.index[undated]))} have no `date`"
            )
        wanted = visit.groupby(eyes).transform("min" if which == "first" else "max")
        return self.select((~repeated | visit.eq(wanted)).astype(bool))

    @property
    def mends(self) -> dict[str, dict[str, Any]]:
        """The `start` and `outline` that the user has kept, by id."""
        kept, _ = self._corrections.read(self._sources)
        return {id: correction for id, correction in kept.items() if id in self.table.index}

    def mend(
        self, id: str, start: Mapping[str, float] | None = None, outline: ArrayLike | None = None
    ) -> None:
        """Keep a correction for one scan. It lapses if the scan's file is replaced.

        Parameters
        ----------
        id : str
        start : mapping of str to float, optional
            Starting values of the surface fit, such as ``{"x0": 0.2, "r0": 0.3}``, in mm.
        outline : array (n, 2), optional
            Points x, y on the disc's edge in mm, +x nasal. Giving neither undoes both.

        Examples
        --------
        >>> from onh_toolkit import load_cohort
        >>> cohort = load_cohort("demo")
        >>> cohort.mend("S002-OD", start={"r0": 0.3})
        >>> cohort.mends
        {'S002-OD': {'start': {'r0': 0.3}}}
        >>> cohort.mend("S002-OD")
        """
        self._corrections.keep(self._source(id), start, outline)

    @property
    def cautions(self) -> tuple[str, ...]:
        """Sentences to show beside any result, such as that the patients were assumed."""
        _, outdated = self._corrections.read(self._sources)
        if lapsed := sorted(outdated.intersection(self.table.index)):
            notice = f"The corrections of {some(lapsed)} are not used: the scan has since changed."
            return (*self._cautions, notice)
        return self._cautions

    def key(self) -> str | None:
        """A digest of the table, the scans and the corrections; None if some scan has none."""
        keys = [source.key() for source in self.scans.sources]
        if None in keys:
            return None
        parts = (self.table.to_csv(), declared(self.table), self.mends, keys)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def digests(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """By id, digests that two rows share if they hold the same scan.

        A table with no images is known by its `columns`: by default, those that measure the nerve.
        """
        if not self.has_images:
            columns = columns_of(self.table, *STRUCTURAL) if columns is None else columns
            return row_digests(self.table, columns).to_frame("measures")
        scans = self.scans
        depths = scans.map(DIGEST_STEP)
        rows = [
            (depth, _file_digest(source)) if depth and isinstance(depth, str) else (None, None)
            for source, depth in zip(scans.sources, depths, strict=True)
        ]
        return pd.DataFrame(rows, self.table.index, ["depth", "file"], dtype=object)

    def leaks(self, other: "Cohort | None" = None) -> list[str]:
        """Each way in which one person counts as two, here or between this cohort and another."""
        if other is None:
            return leaks_within(self.table["patient"], self.digests())
        columns = [name for name in columns_of(self.table, *STRUCTURAL) if name in other.table]
        return (
            shared_people(self.table["patient"], other.table["patient"])
            or shared_scans(self.digests(columns), other.digests(columns))
            or self.leaks() + other.leaks()
        )

    def require_distinct(self, other: "Cohort | None" = None) -> None:
        """Raise if a model trained here could be tested on a person whom it has seen."""
        raise_any(self.leaks(other))

    def trained_on(self, device: "Device") -> pd.Series:
        """Whether the model with this `device_` learnt from each eye; missing if it cannot tell."""
        if not len(device.digests):
            return pd.Series(pd.NA, self.table.index, "boolean")
        if device.digest_columns:
            digests = row_digests(self.table, device.digest_columns)
        else:
            digests = self.digests().iloc[:, 0]
        return digests.isin(device.digests).astype("boolean").mask(digests.isna())

    def refuse_overwriting(self, *outputs: Path) -> None:
        """Raise if one of these paths is a file that the cohort is read from."""
        sources = (each for each in self._sources.values() if isinstance(each, Source))
        inputs = [*self.inputs, *(file for source in sources for file in source.files)]
        taken = {_identity(output): output for output in outputs if output.exists()}
        for file in inputs if taken else ():
            if file.exists() and (output := taken.get(_identity(file))):
                raise OnhError(f"{output} is one of the cohort's own files: write somewhere else")

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        count = self.table["label"].value_counts().get
        name = f"{self.name!r} (synthetic)" if self.synthetic else repr(self.name)
        counts = (
            f"Cohort {name}: {count_scans(self.table)} of {self.table['patient'].nunique():,} "
            f"people; {count(0, 0):,} normal, {count(1, 0):,} glaucoma, "
            f"{count(-1, 0):,} undiagnosed"
        )
        return "\n".join([counts, *self.cautions])

    def _source(self, id: str) -> ScanSource:
        if id not in self._sources:
            hint = nearest(str(id), self._sources) if self.has_images else "it has no images"
            raise OnhError(f"the cohort {self.name!r} has no scan {id!r}: {hint}")
        return self._sources[id]


def _identity(file: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    stat = file.stat()
    return stat.st_dev, stat.st_ino


def raise_any(faults: list[str]) -> None:
    """Raise one error that lists the first of these faults, if there are any."""
    shown = faults[:MAX_FAULTS_SHOWN]
    if len(faults) > len(shown):
        shown.append(f"and {len(faults) - len(shown)} more, which `onh check` lists")
    if shown:
        raise OnhError("\n".join(shown))


def _file_digest(source: ScanSource) -> str | None:
    """The same whatever the settings; None if the file could hold several eyes."""
    files = source.files if isinstance(source, Source) else ()
    is_one_scan = len(files) == 1 and files[0].suffix.lower() not in (".npz", ".mat")
    return source.content() if is_one_scan else None


def _joined(scans: LazyScans, ids: pd.Index) -> dict[str, ScanSource]:
    if not len(scans):
        return {}
    if len(scans) != len(ids):
        raise OnhError(f"the table has {len(ids)} rows but there are {len(scans)} scans")
    named = {source.id: source for source in scans.sources}
    # A scan with no id takes its position as one, which says nothing of its row.
    if named.keys() == set(ids) and list(named) != [str(row) for row in range(len(ids))]:
        return {id: named[id] for id in ids}
    return {id: replace(source, id=id) for id, source in zip(ids, scans.sources, strict=True)}


def _patient_cautions(table: pd.DataFrame) -> list[str]:
    patients = table.get("patient", pd.Series(None, table.index))
    cautions = []
    if unknown := int(patients.isna().sum()):
        cautions.append(
            f"No patient is given for {unknown} of {len(table)} eyes. Ids that differ only in the "
            "side count as one person, and all others as different people. If a person has other "
            "eyes or visits here, cross-validated accuracy is too high: add a `patient` column."
        )
    if merged := [" = ".join(names) for names in respellings(patients.dropna().astype(str))]:
        cautions.append(
            f"Patients that differ only in case, zeros or punctuation count as one: {some(merged)}."
        )
    return cautions


def _side_cautions(table: pd.DataFrame) -> list[str]:
    known = table.reindex(columns=["patient", "eye", "date"])
    sideless = known[~known["eye"].isin(["OD", "OS"])]
    repeated = sideless.groupby("patient")["date"].transform("nunique") > 1
    if not repeated.any():
        return []
    return [
        f"The table gives no side for {some(list(sideless.index[repeated]))}, so each counts as an "
        "eye of its own. To join an eye's visits, give OD or OS in a column `eye`."
    ]


def _completed(
    table: pd.DataFrame, measures: Iterable[str] | Mapping[str, str | None]
) -> pd.DataFrame:
    table = table.set_axis(table.index.astype(str).rename("id"))
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()].unique()
        raise OnhError(f"these ids stand more than once: {some(list(repeated))}")
    labels = checked_labels(table.get("label", pd.Series(-1, table.index)).fillna(-1), len(table))
    patients = completed_patients(table.get("patient", pd.Series(None, table.index)))
    directions = dict(measures) if isinstance(measures, Mapping) else dict.fromkeys(measures)
    if absent := [name for name in directions if name not in table]:
        raise OnhError(f"the measures {some(absent)} are not columns of the table")
    return declare(
        table.assign(patient=patients, label=labels),
        [users_measure(name, direction) for name, direction in directions.items()],
    )
