"""Reviewers' verdicts and notes. They are kept beside the cohort and never change a label."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.io import journal
from onh_toolkit.io.output import write_csv

VERDICTS = ("normal", "glaucoma", "unsure", "poor image", "poor fit")
MAX_CHARACTERS = 10_000
N_BOOT = 500
AGREEMENT = ["eyes", "agreed", "kappa", "low", "high"]
COLUMNS = ["verdict", "masked", "note", "time", "reviewer", "masked_verdict"]
BLANK = dict.fromkeys(COLUMNS, "") | {"masked": False, "judged": False, "revealed": False}

Record = dict[str, Any]


class ReviewNotes:
    """A cohort's verdicts and notes.

    Each change is one more line in a journal, so that no writer can undo another's.

    Parameters
    ----------
    cohort : Cohort
    reviewer : str, optional
        Whose verdicts and notes are saved and looked up.

    Attributes
    ----------
    path : Path
        The journal.
    masked : bool
        While it is true, `table` and `export` hold only the eyes that this reviewer has judged,
        and nobody else's rows.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> list(ReviewNotes(onh.load_cohort("demo")).table)[:4]
    ['patient', 'label', 'verdict', 'masked']
    """

    def __init__(self, cohort: Cohort, reviewer: str = "") -> None:
        self.cohort, self.reviewer, self.masked = cohort, reviewer, False
        self.path = (cohort.notes or Path.cwd() / "onh-notes" / cohort.name) / "review.jsonl"
        self._unsaved: list[Record] = []
        self._read_at: object = None
        self._known: dict[str, dict[str, Record]] = {}

    def save_verdict(self, id: str, verdict: str, masked: bool = False) -> None:
        """Save one of `VERDICTS`, or take it back with "".

        `masked` says that the diagnosis and score were hidden. It counts only for the reviewer's
        first verdict on an eye that they have never been shown unmasked.
        """
        if verdict not in ("", *VERDICTS):
            raise OnhError(f"a verdict is one of {', '.join(VERDICTS)}, not {verdict!r}")
        known = self.of(id)
        if verdict != known["verdict"]:
            self._append(
                id, verdict=verdict, masked=masked and bool(verdict) and not known["revealed"]
            )

    def save_note(self, id: str, note: str, edited_from: str | None = None) -> None:
        """Save a note. Given the text that it was `edited_from`, keep what others added since."""
        if len(note) > max(MAX_CHARACTERS, len(edited_from or "")):
            raise OnhError(f"a note may have {MAX_CHARACTERS:,} characters, not {len(note):,}")
        if edited_from is not None:
            note = _merged(self.of(id)["note"], edited_from, note)
        self._append(id, note=note)

    def save_reveals(self, ids: Iterable[str]) -> None:
        """Record that the reviewer has seen these eyes with their diagnosis or score."""
        fresh = [id for id in ids if not self.of(id)["revealed"]]
        self._unsaved += [{"id": id, "reviewer": self.reviewer, "revealed": True} for id in fresh]
        # A look at synthetic eyes leaves no file, and a read-only folder can still be looked at.
        if self.path.exists() or not self.cohort.synthetic:
            with suppress(OSError):
                self._write_reveals()

    def as_reviewer(self, reviewer: str) -> Self:
        """Give the same notes, as another reviewer meets them."""
        self._everyones()
        other = copy(self)
        other.reviewer = reviewer
        return other

    def of(self, id: str) -> Record:
        """Look up the reviewer's `COLUMNS` for an eye, and if it was `judged` or `revealed`."""
        return self._everyones().get(self.reviewer, {}).get(id, BLANK)

    def having(self, *fields: str) -> set[str]:
        """Find the eyes on which the reviewer has any of these fields, such as "verdict"."""
        own = self._everyones().get(self.reviewer, {})
        return {id for id, record in own.items() if any(record[field] for field in fields)}

    @property
    def reviewers(self) -> list[str]:
        """The names that have been used."""
        return sorted(filter(None, self._everyones()))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eye and reviewer, by id.

        It holds the patient and label, the latest verdict, whether that was `masked`, the note,
        the time, the reviewer, and their `masked_verdict`, which no later click changes.
        """
        table = self._table()
        own = (table["reviewer"] == self.reviewer) & table.index.isin(self.having("judged"))
        return table[own] if self.masked else table

    def _table(self) -> pd.DataFrame:
        rows = [
            {"id": id, **record}
            for records in self._everyones().values()
            for id, record in records.items()
            if record["verdict"] or record["note"] or record["masked_verdict"]
        ]
        notes = pd.DataFrame(rows, columns=["id", *COLUMNS])
        eyes = self.cohort.table[["patient", "label"]]
        return notes.join(eyes, on="id").set_index("id")[[*eyes, *COLUMNS]]

    def agreement(self) -> pd.DataFrame:
        """Compute Cohen's kappa for each pair of reviewers, on the eyes that both have judged.

        Returns
        -------
        DataFrame
            By pair: `eyes`, the share `agreed`, `kappa`, and its 95% interval `low` to `high` from
            resampling people. A masked verdict counts in place of any later one.
        """
        notes = self._table().reset_index().dropna(subset="patient")
        notes.loc[notes["masked_verdict"] != "", "verdict"] = notes["masked_verdict"]
        given = notes[notes["verdict"] != ""]
        wide = given.pivot(index=["patient", "id"], columns="reviewer", values="verdict")
        shared = {pair: wide[list(pair)].dropna() for pair in combinations(wide, 2)}
        rows = {pair: _pair_agreement(both) for pair, both in shared.items() if len(both)}
        index = pd.MultiIndex.from_tuples(list(rows), names=["reviewer", "other"])
        return pd.DataFrame(list(rows.values()), index, AGREEMENT)

    def export(self, path: str | PathLike[str] | None = None) -> Path:
        """Write `table` as CSV, by default beside the journal, and return the path."""
        path = Path(path or self.path.with_suffix(".csv"))
        self.cohort.refuse_overwriting(path)
        if path.resolve() == self.path.resolve():
            raise OnhError(f"{path} holds the notes themselves: write somewhere else")
        write_csv(self.table, path)
        return path

    def _append(self, id: str, **change: Any) -> None:
        self._write_reveals()
        journal.append(self.path, id=id, reviewer=self.reviewer, **change)

    def _write_reveals(self) -> None:
        while self._unsaved:
            journal.append(self.path, **self._unsaved[0])
            del self._unsaved[0]

    def _everyones(self) -> dict[str, dict[str, Record]]:
        written = self.path.stat().st_size if self.path.exists() else 0  # a journal only grows
        size = written, len(self._unsaved)
        if size != self._read_at:
            known: dict[str, dict[str, Record]] = {}
            for entry in [*journal.read(self.path), *self._unsaved]:
                records = known.setdefault(entry.get("reviewer", ""), {})
                records[entry["id"]] = _updated(records.get(entry["id"], BLANK), entry)
            self._known, self._read_at = known, size
        return self._known


def _updated(record: Record, entry: Record) -> Record:
    if entry.get("revealed"):
        return record | {"revealed": True}
    changed = record | {name: entry[name] for name in COLUMNS if name in entry}
    if entry.get("verdict"):  # which reveals the eye
        masked = entry["masked"] and not record["revealed"]
        changed |= {"masked": masked, "judged": True, "revealed": True}
        if masked:
            changed["masked_verdict"] = entry["verdict"]
    return changed


def _merged(stored: str, before: str, after: str) -> str:
    """Put a writer's new text in place of their old, and keep the lines that others wrote."""
    own = {*before.splitlines(), *after.splitlines()}
    others = [line for line in stored.splitlines() if line not in own]
    return "\n".join([*others, after] if after else others)


def _pair_agreement(both: pd.DataFrame) -> list[float]:
    from statsmodels.stats.inter_rater import cohens_kappa

    people, names = pd.factorize(both.index.get_level_values("patient"))
    codes, verdicts = pd.factorize(both.to_numpy().ravel())
    tables = np.zeros((len(names), len(verdicts), len(verdicts)))
    np.add.at(tables, (people, codes[0::2], codes[1::2]), 1)
    shares = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), shares, N_BOOT)
    with np.errstate(invalid="ignore"):  # with only one verdict in use, kappa is undefined
        kappa, *resampled = (
            cohens_kappa(np.tensordot(weights, tables, 1), return_results=False)
            for weights in [np.ones(len(names)), *draws]
        )
    low, high = pd.Series(resampled).quantile([0.025, 0.975])
    if low == high:  # too few people, or no disagreement, to show any spread
        low = high = np.nan
    return [len(both), np.trace(tables.sum(axis=0)) / len(both), kappa, low, high]
