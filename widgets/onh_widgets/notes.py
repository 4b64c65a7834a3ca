"""A reviewer's verdicts and notes. They are kept beside the cohort and never change a label."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.io import journal
from onh_toolkit.io.output import write_csv

VERDICTS = ("normal", "glaucoma", "unsure", "poor image", "poor fit")
MOST_CHARACTERS = 10_000
BLANK = {"verdict": "", "masked": False, "note": "", "time": ""}


class ReviewNotes:
    """Each change is one more line in a journal, so that no writer can undo another's."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.path = (cohort.notes or Path.cwd() / "onh-notes" / cohort.name) / "review.jsonl"

    def save_verdict(self, id: str, verdict: str, masked: bool = False) -> None:
        """`masked` records that it was given with the label and score hidden. '' takes it back."""
        if verdict not in ("", *VERDICTS):
            raise OnhError(f"a verdict is one of {', '.join(VERDICTS)}, not {verdict!r}")
        journal.append(self.path, id=id, verdict=verdict, masked=masked and bool(verdict))

    def save_note(self, id: str, note: str) -> None:
        if len(note) > MOST_CHARACTERS:
            raise OnhError(f"a note may have {MOST_CHARACTERS:,} characters, not {len(note):,}")
        journal.append(self.path, id=id, note=note)

    def of(self, id: str) -> dict[str, Any]:
        return self.latest().get(id, BLANK)

    def latest(self) -> dict[str, dict[str, Any]]:
        """The verdict, masked, note and time of each eye that has a verdict or a note."""
        eyes: dict[str, dict[str, Any]] = {}
        for entry in journal.read(self.path):
            eyes[entry["id"]] = eyes.get(entry["id"], BLANK) | entry
        return {id: eye for id, eye in eyes.items() if eye["verdict"] or eye["note"]}

    @property
    def table(self) -> pd.DataFrame:
        """A row a reviewed eye: its patient and label, and the latest verdict and note."""
        latest = self.latest()
        notes = pd.DataFrame(latest.values(), pd.Index(latest, name="id"), list(BLANK))
        return self.cohort.table[["patient", "label"]].join(notes, how="right")

    def export(self, path: str | PathLike[str] | None = None) -> Path:
        """Write `table` as CSV, by default beside the journal."""
        path = Path(path or self.path.with_suffix(".csv"))
        self.cohort.refuse_overwriting(path)
        if path.resolve() == self.path.resolve():
            raise OnhError(f"{path} holds the notes themselves: write somewhere else")
        write_csv(self.table, path)
        return path
