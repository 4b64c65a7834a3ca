import subprocess
import sys

import pandas as pd
import pytest
from onh_widgets import ReviewNotes

from onh_toolkit.errors import OnhError


def test_two_writers_keep_each_others_work(cohort):
    first, second, id = ReviewNotes(cohort), ReviewNotes(cohort), cohort.table.index[0]
    labels = cohort.table["label"].copy()
    first.save_verdict(id, "glaucoma", masked=True)
    second.save_note(id, "kerbe bei 6 Uhr,\nüber dem Gefäß")
    row = first.table.loc[id]
    assert (row.verdict, row.masked, row.note) == ("glaucoma", True, second.of(id)["note"])
    assert cohort.table["label"].equals(labels)
    second.save_verdict(id, "")
    first.save_note(id, "")
    assert first.table.empty


def test_notes_survive_a_writer_that_dies_in_mid_line(cohort):
    notes, (a, b) = ReviewNotes(cohort), cohort.table.index[:2]
    script = (
        "import os, pathlib, sys; from onh_toolkit.io import journal; "
        "path = pathlib.Path(sys.argv[1]); journal.append(path, id=sys.argv[2], note='kept'); "
        'path.open(\'ab\', 0).write(b\'\\n{"version": 1, "id": "S\'); os._exit(9)'
    )
    assert subprocess.run([sys.executable, "-c", script, notes.path, a]).returncode == 9
    notes.save_note(b, "later")
    assert notes.table["note"].to_dict() == {a: "kept", b: "later"}


def test_the_export_keeps_a_formula_as_text(cohort):
    notes, id = ReviewNotes(cohort), cohort.table.index[0]
    assert pd.read_csv(notes.export()).empty
    notes.save_note(id, "=1+1")
    exported = pd.read_csv(notes.export(), index_col="id")
    assert exported.at[id, "note"] == "'=1+1"
    assert exported.at[id, "label"] == cohort.table.at[id, "label"]


def test_what_would_lose_notes_is_refused(cohort):
    notes, id = ReviewNotes(cohort), cohort.table.index[0]
    notes.save_note(id, "kept")
    with pytest.raises(OnhError, match="notes themselves"):
        notes.export(notes.path)
    with pytest.raises(OnhError, match="one of normal"):
        notes.save_verdict(id, "maybe")
    with pytest.raises(OnhError, match="10,000"):
        notes.save_note(id, "x" * 10_001)
    assert notes.of(id)["note"] == "kept"
