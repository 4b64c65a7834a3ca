"""A table of eyes with lazily loaded scans."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.errors import OnhError
from onh_toolkit.io import cache, journal
from onh_toolkit.io.sources import LazyScans, as_scans
from onh_toolkit.scan import Scan


class Cohort:
    """Eyes to analyse together.

    table: a row a scan, indexed by id: patient, eye, label (1 glaucoma, 0 normal, -1 no
        diagnosis) and the user's other columns. With no patient column, each row is a person.
    scans: in the table's order; empty for a table with no images.
    notes: the folder of mended fits and review notes; with None, mends last as long as the object.
    inputs: the manifest and table that it was read from, which no output may overwrite.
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
    ) -> None:
        self.table = _completed(table)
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
        )


def _completed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.set_axis(table.index.astype(str).rename("id"))
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()].unique()
        raise OnhError(f"these ids stand more than once: {', '.join(repeated[:10])}")
    labels = table.get("label", pd.Series(-1, table.index)).fillna(-1)
    if not labels.isin([-1, 0, 1]).all():
        raise OnhError("a label must be 1 (glaucoma), 0 (normal) or -1 (no diagnosis)")
    ids = table.index.to_series()
    patients = table.get("patient", ids).astype(object).fillna(ids).astype(str)
    return table.assign(patient=patients, label=labels.astype(int))
