"""A table of scans, joined by id to images that load when they are needed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.cohort.cache import Cache, digest
from onh_toolkit.cohort.corrections import CorrectionStore
from onh_toolkit.cohort.dates import parse_dates
from onh_toolkit.cohort.people import checked_labels, count_scans, matched_rows, number_eyes
from onh_toolkit.cohort.scans import LazyScans, as_scans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import STRUCTURAL, columns_of, declare, users_measure
from onh_toolkit.eye.scan import SIDES, SYNTHETIC, Scan
from onh_toolkit.gate import leaks
from onh_toolkit.gate.device import Device, site_columns
from onh_toolkit.io.text import folded, nearest, some

AnyPath = str | os.PathLike[str]
MAX_FAULTS_SHOWN = 20
BLANK = "blank"  # a setting that was not given, as against one that is not known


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
        Matched to the rows by id, or by position if none has one of the table's ids.
    name : str
    measures : sequence of str, or mapping of str to {"higher", "lower"}, optional
        Columns that measure the nerve though their headings are not known, each perhaps with its
        direction in glaucoma. Classifiers learn from no other unknown column unasked.
    synthetic : bool
        Labels every result as synthetic, as a scan of that modality does.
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
        It may be sorted, or have rows dropped: `scans` follows it. A side or a setting that
        a scan is read by cannot be edited here.
    origin : dict of str to str
        The arguments of `load_cohort` that open it again from any folder; empty if it has none.

    Examples
    --------
    >>> from onh_toolkit.datasets import synthetic_eye
    >>> table = pd.DataFrame({"patient": ["A", "B"], "label": [0, 1]}, ["a", "b"])
    >>> Cohort(table, [synthetic_eye(0)[0], synthetic_eye(1, loss=0.6)[0]])
    Cohort 'cohort' (synthetic): 2 eyes of 2 people; 1 normal, 1 glaucoma, 0 undiagnosed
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
        loaded = [each.origin for each in self._sources.values() if isinstance(each.origin, Scan)]
        if loaded and "eye" not in table:
            self.table["eye"] = [scan.eye for scan in loaded]
        read_by = pd.DataFrame([each.row for each in self._sources.values()], list(self._sources))
        self._read_by = read_by.combine_first(self.table.filter(["eye"]).apply(_comparable))
        self._cautions = (*_patient_cautions(table), *_side_cautions(self.table), *cautions)
        modalities = {*(scan.modality for scan in loaded), *read_by.get("modality", ())}
        self.synthetic = synthetic or any(folded(str(each)) == SYNTHETIC for each in modalities)
        self.name, self.credit, self.inputs = name, credit, inputs
        self.notes = None if notes is None else Path(notes)
        self.origin: dict[str, str] = {}
        self.loaded_table: pd.DataFrame | None = None  # what `origin` gives
        self.corrections = CorrectionStore(self.notes)
        # What is only in memory was never meant to reach the disk.
        self.cache = Cache(on_disk=bool(inputs))

    @property
    def has_images(self) -> bool:
        return bool(self._sources)

    @property
    def scans(self) -> LazyScans:
        """The scans in the table's present order; empty for a table with no images."""
        return LazyScans(self._corrected(self.table.index) if self.has_images else (), self.cache)

    def scan(self, id: str) -> Scan:
        """Load the scan with this id."""
        return self._corrected([id])[0].load()

    def select(self, rows: Any, caution: str = "") -> Self:
        """Take a part of the cohort.

        Parameters
        ----------
        rows : str, mask or list of ids
            A string is a query of the table, such as ``"age > 60"``.
        caution : str, optional
            A sentence to add to the part's `cautions`.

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
        part._cautions += (caution,) if caution else ()
        part.table = self.table.query(rows) if isinstance(rows, str) else self.table.loc[rows]
        return part

    @property
    def visits(self) -> pd.DataFrame:
        """By id: `patient`, `eye`, `date` and `visit`, which counts an eye's days from 1.

        A scan with no date has no visit.
        """
        known = self.table.reindex(columns=["patient", "eye", "date"])
        known["date"] = parse_dates(known["date"], eyes=number_eyes(self.table))
        days = known["date"].dt.normalize().groupby(number_eyes(self.table))
        return known.assign(visit=days.rank(method="dense").astype("Int64"))

    def series(self) -> list[pd.DataFrame]:
        """List each eye's rows of `visits`, earliest first."""
        eyes = self.visits.groupby(number_eyes(self.table))
        return [rows.sort_values("date", kind="stable") for _, rows in eyes]

    def select_visits(self, which: Literal["first", "last", "all"]) -> Self:
        """Take the scans of each eye's first visit, of its last, or all of them.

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
        kept = self.corrections.read(self._sources)[0]
        return {id: correction for id, correction in kept.items() if id in self.table.index}

    def mend(
        self, id: str, start: Mapping[str, float] | None = None, outline: ArrayLike | None = None
    ) -> None:
        """Keep a correction for one scan. It lapses if the file, side, axes or scale change.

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
        self.corrections.keep(self._source(id), start, outline)

    @property
    def cautions(self) -> tuple[str, ...]:
        """Sentences to show beside any result, such as that the patients were assumed."""
        cautions = self._cautions
        for doubt, ids in self.corrections.read(self._sources)[1].items():
            if here := sorted(ids.intersection(self.table.index)):
                cautions += (f"The corrections of {some(here)} {doubt}.",)
        return cautions

    def cache_key(self) -> tuple[Any, ...]:
        """List all that a report of the cohort depends on."""
        about = self.name, self.synthetic, self.credit, self.cautions, self.origin
        return self.table, self.scans, *about

    def verdicts(self) -> pd.DataFrame:
        """Tabulate the gate's verdict and readings of each scan, beside its site."""
        rows = [record.verdict.row for record in self.scans.records()]
        sites = self.table[site_columns(self.table)]
        return pd.DataFrame(rows or None, self.table.index).join(sites)

    def digests(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Give each row the digests that it shares with any row that holds the same scan.

        A table with no images is known by its `columns`: by default, those that measure the nerve.
        """
        if not self.has_images:
            columns = columns_of(self.table, *STRUCTURAL) if columns is None else columns
            return leaks.row_digests(self.table, columns).to_frame("measures")
        scans, rows = self.scans, []
        for source, record in zip(scans.sources, scans.records(), strict=True):
            depth, files = record.verdict.readings.get(leaks.DIGEST), source.files
            # A file's digest is the same whatever the settings, but a bundle holds several eyes.
            is_one_scan = len(files) == 1 and files[0].suffix.lower() not in (".npz", ".mat")
            content = source.content() if depth and is_one_scan else None
            rows.append((depth, content, record.verdict.fingerprint))
        return pd.DataFrame(
            rows, self.table.index, ["depth", "file", leaks.FINGERPRINT], dtype=object
        )

    def leaks(self, other: "Cohort | None" = None) -> list[str]:
        """List each way in which one person counts as two, here or between two cohorts."""
        memory, key = Cache(on_disk=False), digest(("leaks", self, other))
        if (found := memory.get(key)) is None:  # each method of an analysis asks again
            memory.put(key, found := self._leaks(other))
        return found

    def _leaks(self, other: "Cohort | None") -> list[str]:
        if other is None:
            return leaks.leaks_within(self.table["patient"], self.digests())
        columns = [name for name in columns_of(self.table, *STRUCTURAL) if name in other.table]
        return (
            leaks.shared_people(self.table["patient"], other.table["patient"])
            or leaks.shared_scans(self.digests(columns), other.digests(columns))
            or self.leaks() + other.leaks()
        )

    def require_distinct(self, other: "Cohort | None" = None) -> None:
        """Raise if a model trained here could be tested on a person whom it has seen."""
        raise_any(self.leaks(other))

    def trained_on(self, device: Device) -> pd.Series:
        """Mark every scan of an eye that the model with this `device_` is known to have learnt.

        The rest are missing: a model keeps no id, so any could be a later scan of a training eye.
        """
        if device.digest_columns:
            digests = leaks.row_digests(self.table, device.digest_columns)
        else:
            digests = self.digests().iloc[:, 0]
        learnt = digests.isin(device.digests).groupby(number_eyes(self.table)).transform("any")
        return learnt.astype("boolean").where(learnt)

    def refuse_overwriting(self, *outputs: Path) -> None:
        """Raise if one of these paths is a file that the cohort is read from."""
        inputs = [*self.inputs, *(file for each in self._sources.values() for file in each.files)]
        taken = {_inode(output): output for output in outputs if output.exists()}
        for file in inputs if taken else ():
            if file.exists() and (output := taken.get(_inode(file))):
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

    def _corrected(self, ids: Iterable[str]) -> list[Source]:
        """Give the sources of these scans, each with its corrections."""
        then, now = self._read_by.align(self.table, "inner")
        now = now.astype(object).apply(_comparable)
        edited = now.astype(object).ne(then.astype(object)) & now.notna() & then.notna()
        if edited.any(axis=None):
            id, column = edited.stack().idxmax()
            raise OnhError(
                f"`{column}` was edited to {now.at[id, column]} for {id}, but was "
                f"{then.at[id, column]} when that scan was loaded: load it again with the right "
                "setting, or rename the column if it is no setting"
            )
        kept, sources = self.mends, map(self._source, ids)
        return [replace(s, corrections=kept[s.id]) if s.id in kept else s for s in sources]

    def _source(self, id: str) -> Source:
        if id not in self._sources:
            hint = nearest(str(id), self._sources) if self.has_images else "it has no images"
            raise OnhError(f"the cohort {self.name!r} has no scan {id!r}: {hint}")
        return self._sources[id]


def raise_any(faults: list[str]) -> None:
    """Raise one error that lists the first of these faults, if there are any."""
    shown = faults[:MAX_FAULTS_SHOWN]
    if len(faults) > len(shown):
        shown.append(f"and {len(faults) - len(shown)} more, which `onh check` lists")
    if shown:
        raise OnhError("\n".join(shown))


def _comparable(cells: pd.Series) -> pd.Series:
    """Spell sides as OD and OS. A blank side contradicts no scan, but a blank setting may."""
    if cells.name == "eye":
        return cells.map(lambda side: SIDES.get(folded(str(side)).replace(".", ""), side))
    return cells.fillna(BLANK) if cells.hasnans else cells  # pandas 2 would warn of downcasting


def _patient_cautions(table: pd.DataFrame) -> list[str]:
    patients = table.get("patient", pd.Series(None, table.index))
    cautions = []
    if unknown := int(patients.isna().sum()):
        cautions.append(
            f"No patient is given for {unknown} of {len(table)} eyes. Ids that differ only in the "
            "side count as one person, and all others as different people. If a person has other "
            "eyes or visits here, cross-validated accuracy is too high: add a `patient` column."
        )
    if merged := [" = ".join(names) for names in leaks.respellings(patients.dropna().astype(str))]:
        alike = "Patients that differ only in case, zeros or punctuation"
        cautions.append(f"{alike} count as one: {some(merged)}.")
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
    patients = leaks.completed_patients(table.get("patient", pd.Series(None, table.index)))
    directions = dict(measures) if isinstance(measures, Mapping) else dict.fromkeys(measures)
    if absent := [name for name in directions if name not in table]:
        raise OnhError(f"the measures {some(absent)} are not columns of the table")
    own = [users_measure(name, direction) for name, direction in directions.items()]
    return declare(table.assign(patient=patients, label=labels), own)


def _inode(file: Path) -> tuple[int, int]:
    """Identify a file, under any of its names and links."""
    stat = file.stat()
    return stat.st_dev, stat.st_ino


def _joined(scans: LazyScans, ids: pd.Index) -> dict[str, Source]:
    if not len(scans):
        return {}
    if len(scans) != len(ids):
        raise OnhError(f"the table has {len(ids)} rows but there are {len(scans)} scans")
    if any(not isinstance(each.origin, Scan) or each.origin.id for each in scans.sources):
        scans = scans[matched_rows(scans.ids, ids, "the scans")]
    return {id: replace(source, id=id) for id, source in zip(ids, scans.sources, strict=True)}
