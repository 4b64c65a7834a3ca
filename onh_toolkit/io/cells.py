"""From a table's text to its ids, sides, diagnoses, dates and numbers."""

import itertools
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from onh_toolkit.cohort.dates import BASELINE, YEARS_FROM_BASELINE, iso_text, read_dates
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import STRUCTURAL, Family, describe
from onh_toolkit.io import columns
from onh_toolkit.io.manifest import CohortEntry
from onh_toolkit.io.names import Folder
from onh_toolkit.io.numbers import read_numbers, undeclared_codes, without_codes
from onh_toolkit.io.rows import other_rows
from onh_toolkit.io.text import BLANKS, folded, some

OTHER_UNITS = re.compile("month|week|day", re.IGNORECASE)
MAX_FAULTS = 20  # of one kind in one column


class TableReader:
    """Read a table by a manifest's entry, and collect its faults, each with its rows.

    cells: the eyes' text, under our headings where it has them.
    settings: the columns that override the entry's `scan`.
    measures: the columns that the entry declares, with their directions.
    """

    def __init__(
        self, typed: pd.DataFrame, marks: set[str], entry: CohortEntry, folder: Folder
    ) -> None:
        self.marks, self.entry, self.folder = marks, entry, folder
        self.faults: list[str] = []
        self.cautions: list[str] = []
        positions = columns.find_columns(typed, entry.columns)
        if "file" not in positions and entry.scan.model_fields_set - {"modality", "eye"}:
            raise OnhError("no heading is `file`: name that column, as in `columns: {file: Image}`")
        self._headings = {name: typed.columns[at] for name, at in positions.items()}
        self.cells = typed.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)
        if entry.table:
            self._leave_out_other_rows()
        self._own_codes = self._blank_missing_codes()
        self.settings = self._find_settings()
        self.measures: dict[str, Any] = {self._column(n): way for n, way in entry.measures.items()}
        if ours := [name for name in self.measures if name in columns.TEXT]:
            raise OnhError(f"`{ours[0]}` is no measure: remove it from `measures` in the manifest")

    def table(self) -> pd.DataFrame:
        """Return a row for each eye, with NaN for a blank."""
        table = dict(self.cells.items())
        for name in self.cells.columns.difference(columns.TEXT, sort=False):
            table[name] = self._numbers(name)
        table["label"] = self._labels()
        if "eye" in table or "file" in table:
            sides = self._text("eye").replace("", self.entry.scan.eye or "")
            table["eye"] = columns.read_eyes(sides, self.entry.eyes)
            if "file" not in table and (odd := sorted({*table["eye"]} - {"OD", "OS", ""})):
                self.cautions.append(f"These are no sides, unless `eyes` maps them: {some(odd)}.")
        if "patient" in table:
            table["patient"] = table["patient"].mask(table["patient"].map(folded).isin(BLANKS))
        table["id"] = self._ids()
        values = {name: column.mask(column.eq("")).tolist() for name, column in table.items()}
        if "date" in table:
            values["date"] = self._dates(pd.DataFrame(values)).tolist()
        return pd.DataFrame(values)

    def fields(self) -> list[dict[str, str]]:
        """Return each eye's cells as typed, by the user's headings and ours, to fill in paths."""
        rows = self.cells.to_dict("records")
        return [{self._headings[name]: cell for name, cell in row.items()} | row for row in rows]

    def _text(self, name: str) -> pd.Series:
        return self.cells.get(name, pd.Series("", self.cells.index, object))

    def _column(self, heading: str) -> str:
        """Return our name for a column that the manifest calls by either name."""
        if heading in self._headings:
            return heading
        ours, theirs = list(self._headings), list(self._headings.values())
        return (ours + ours)[columns.find_heading(heading, theirs + ours)]

    def _report(self, cells: pd.Series, messages: Mapping[Any, str]) -> None:
        """Add a fault for each value that has a message, with the rows that hold it."""
        for value, message in itertools.islice(messages.items(), MAX_FAULTS):
            rows = list(cells.index[cells == value])
            self.faults.append(f"{'row' if len(rows) == 1 else 'rows'} {some(rows)}: {message}")
        if len(messages) > MAX_FAULTS:
            self.faults.append(f"{len(messages) - MAX_FAULTS} more values have such a fault")

    def _leave_out_other_rows(self) -> None:
        diagnosed = columns.read_labels(self._text("label"), self.entry.labels) >= 0
        sided = columns.read_eyes(self._text("eye"), self.entry.eyes).isin(["OD", "OS"])
        if others := other_rows(self.cells, diagnosed, sided):
            self.cells = self.cells.drop(index=list(others))
            rows = [f"{number} ({content})" for number, content in others.items()]
            self.cautions.append(f"Rows of the table left out as no eyes: {some(rows)}.")
        if self.cells.empty:
            raise OnhError("there are no eyes under the header")

    def _blank_missing_codes(self) -> set[str]:
        """Blank the declared codes, and return the columns that have codes of their own."""
        declared = self.entry.missing_codes
        own = {self._column(heading): codes for heading, codes in declared.items() if heading}
        self.cells = self.cells.copy()
        for name in self.cells:
            if codes := own[name] if name in own else self._applicable(declared.get("", []), name):
                self.cells[name] = without_codes(self.cells[name], codes, self.marks)
        return set(own)

    def _applicable(self, codes: list[str], name: str) -> list[str]:
        """Keep those of the codes for all columns that are no real values of this one."""
        # 999 may be a patient, 0 a diagnosis, and -999 what marks a file's empty pixels.
        if not codes or name in ("id", "file", "patient", "eye", "missing"):
            return []
        if name == "label":
            return [c for c in codes if folded(c) not in columns.label_spellings(self.entry.labels)]
        # A code amid the column's other values is real, as -1 is among dioptres.
        values = pd.to_numeric(read_numbers(self.cells[name], self.marks)[0], errors="coerce")
        numbers = pd.to_numeric(pd.Series(codes, codes), errors="coerce")
        others = values[~values.isin(numbers)]
        real = numbers.index[numbers.isin(values) & numbers.between(others.min(), others.max())]
        for code in real:
            self.cautions.append(f"In {name}, {code} is kept as real; {_advice(name, code)}.")
        return [code for code in codes if code not in real]

    def _find_settings(self) -> list[str]:
        """List the columns that hold settings, and give the others the user's headings back."""
        named = self.cells.filter([*columns.SETTINGS, *columns.NUMBERS])
        named = named.drop(columns=list(columns.mapped_names(self.entry.columns)), errors="ignore")
        context = self._text("file"), self.entry.scan, self.folder
        users = {n: self._headings[n] for n in named if not columns.fits(n, named[n], *context)}
        if "flip" in users and "file" in self.cells:
            self.cautions.append(f"{users['flip']} flips no scan: write rows, columns or depth.")
        settings = [name for name in self.cells if name in columns.SETTINGS and name not in users]
        self.cells = self.cells.rename(columns=users)
        self._headings = {users.get(name, name): own for name, own in self._headings.items()}
        return settings

    def _numbers(self, name: str) -> pd.Series:
        """Read a column as numbers. In a measure, text or an undeclared code is a fault."""
        cells = self.cells[name]
        values, wrong = read_numbers(cells, self.marks)
        if name in self.settings:
            return values  # a wrong one fails its own scan
        numbers = values.mask(cells.isin(list(wrong))).astype(float) if wrong else values
        family = describe(name, self.cells).family
        required = name in columns.NUMBERS or name in self.measures
        # A column of words, such as "Rim area: normal", is a grade that shares a measure's name.
        is_measure = family in STRUCTURAL and cells.str.match(r"\W?\d").any()
        is_score = family == Family.DEVICE_SCORE and numbers.count() > cells.isin(list(wrong)).sum()
        codes = [] if name in self._own_codes else undeclared_codes(numbers)
        if not (required or is_measure or is_score):
            if wrong or cells.str.match(r"0\d").any():  # 007 is a code
                return cells
            if family in (Family.CLINICAL, Family.BOOKKEEPING):
                certain = [code for code in codes if code <= -99]  # 999 may be an id
                for code in certain:
                    self.cautions.append(f"In {name}, {code:g} is taken for a missing value.")
                return numbers.mask(numbers.isin(certain))
        texts = {cell: f"{name} {why}; {_advice(name, repr(cell))}" for cell, why in wrong.items()}
        self._report(cells, texts)
        for code in codes:
            advice = f"{_advice(name, f'{code:g}')} (if it is real, give [] in place of {code:g})"
            self._report(numbers, {code: f"{name} {code:g} is far from the others; {advice}"})
        return numbers.mask(numbers.isin(codes))

    def _labels(self) -> pd.Series:
        cells = self._text("label")
        labels = columns.read_labels(cells, self.entry.labels)
        advice = "map it to normal, glaucoma or undiagnosed, as in `labels: {%r: undiagnosed}`"
        unknown = cells[labels.isna()]
        self._report(cells, {c: f"unknown diagnosis {c!r}; {advice % c}" for c in unknown})
        return labels

    def _ids(self) -> pd.Series:
        ids = self._text("id")
        ids = ids.where(ids != "", self._text("file")[ids == ""].map(self._stem))
        ids = ids.where(ids != "", [f"row {row}" for row in ids.index])
        advice = "give each scan its own in a column `id`"
        self._report(ids, {id: f"duplicate id {id!r}; {advice}" for id in ids[ids.duplicated()]})
        return ids.mask(ids.duplicated(), [f"{id} (row {row})" for row, id in ids.items()])

    def _stem(self, file: str) -> str:
        path = PureWindowsPath(file)
        is_folder = path.suffix and self.folder.find(file).is_dir()  # such as 2021.03.25
        return path.name if is_folder else path.stem

    def _dates(self, table: pd.DataFrame) -> pd.Series:
        """Write the dates as ISO text. Where no eye has two dates, any text passes."""
        cells = self.cells["date"]
        cells = cells.mask(cells.map(folded).isin([*BLANKS, "-", "?", ".", "nat"]))
        eyes = number_eyes(table.assign(patient=table.get("patient", table["id"]))).to_numpy()
        found, faults = read_dates(cells, self.entry.date_order, eyes)
        are_years = all(map(YEARS_FROM_BASELINE.fullmatch, cells.dropna()))
        are_names = not cells.str.match(r"\d|\D*\d+\D+\d", na=False).any()  # such as "visit 2"
        if (faults or are_years) and (are_names or cells.groupby(eyes).nunique().max() < 2):
            return cells
        self._report(cells, faults)
        if not are_years:
            return found.map(iso_text, na_action="ignore")
        years, heading = cells.str.replace(",", ".").astype(float), self._headings["date"]
        # Whole numbers may count visits or months, and with no 0 there is no baseline.
        is_doubtful = years.min() > 0 or not (years % 1).any() or OTHER_UNITS.search(heading)
        if is_doubtful and "year" not in folded(heading):
            self.faults.append(f"{heading} holds numbers: give years, headed `Interval years`")
        self.cautions.append(f"{heading} is read as years, shown as dates from {BASELINE.year}.")
        return years


def _advice(name: str, code: str) -> str:
    """Advise a code for this column alone: in another, it may be a real value."""
    key = name if name.isidentifier() else repr(name)
    return f"if it marks a missing value, give `missing_codes: [{{{key}: {code}}}]` in the manifest"
