import errno
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from onh_widgets import ReviewNotes
from sklearn.metrics import cohen_kappa_score

import onh_toolkit as onh
from onh_toolkit.errors import OnhError
from onh_toolkit.io import journal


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
    assert first.table.loc[id, ["verdict", "note", "masked_verdict"]].tolist() == [
        "",
        "",
        "glaucoma",
    ]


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


@pytest.mark.parametrize(
    ("stored", "before", "after", "merged"),
    [
        ("notch", "notch", "", ""),
        ("notch", "", "bleed", "notch\nbleed"),
        ("notch\nbleed", "bleed", "bleed at 6", "notch\nbleed at 6"),
        ("a notch", "one notch", "two notches", "a notch\ntwo notches"),
        ("a notch", "one notch", "", "a notch"),
    ],
)
def test_an_edit_of_a_stale_note_keeps_the_other_writers(cohort, stored, before, after, merged):
    id = cohort.table.index[0]
    ReviewNotes(cohort).save_note(id, stored)
    ReviewNotes(cohort).save_note(id, after, edited_from=before)
    assert ReviewNotes(cohort).of(id)["note"] == merged


def test_only_a_first_verdict_before_any_reveal_is_masked(cohort):
    notes, (a, b) = ReviewNotes(cohort, "A"), cohort.table.index[:2]
    for verdict in ("normal", "normal"):
        notes.save_verdict(a, verdict, masked=True)
    assert notes.of(a)["masked"]
    for verdict in ("", "glaucoma"):
        notes.save_verdict(a, verdict, masked=True)
    notes.save_reveals([b])
    for reviewer in "AB":
        ReviewNotes(cohort, reviewer).save_verdict(b, "unsure", masked=True)
    assert notes.table[["reviewer", "verdict", "masked", "masked_verdict"]].to_numpy().tolist() == [
        ["A", "glaucoma", False, "normal"],
        ["A", "unsure", False, ""],
        ["B", "unsure", True, "unsure"],
    ]


def test_a_journal_of_the_first_release_opens_whole(cohort):
    notes, (a, b) = ReviewNotes(cohort), cohort.table.index[:2]
    entries = [
        {"id": a, "verdict": "poor fit", "masked": True},
        {"id": a, "note": "über"},
        {"id": "since removed", "note": "kept"},
        {"id": b, "verdict": "normal", "masked": False},
    ]
    notes.path.parent.mkdir()
    stamps = [{"version": 1, "time": f"2025-01-0{day}T00:00:00+00:00"} for day in (1, 2, 3, 4)]
    lines = (json.dumps(stamp | entry) for stamp, entry in zip(stamps, entries, strict=True))
    notes.path.write_text("".join(f"\n{line}" for line in lines))
    assert list(notes.table[["verdict", "masked", "note", "time"]].itertuples(name=None)) == [
        (a, "poor fit", True, "über", stamps[1]["time"]),
        ("since removed", "", False, "kept", stamps[2]["time"]),
        (b, "normal", False, "", stamps[3]["time"]),
    ]


def test_kappa_is_scikit_learns_on_the_masked_verdicts(cohort):
    rng, ids = np.random.default_rng(0), cohort.table.index[:40]
    first = rng.choice(["normal", "glaucoma", "unsure"], 40)
    second = np.where(rng.random(40) < 0.6, first, "glaucoma")
    a, b = ReviewNotes(cohort, "A"), ReviewNotes(cohort, "B")
    assert a.agreement().empty
    for id, one, other in zip(ids, first, second, strict=True):
        a.save_verdict(id, one, masked=True)
        b.save_verdict(id, other)
    a.save_verdict(ids[0], "poor fit")
    a.save_verdict(cohort.table.index[40], "normal")
    pair = a.agreement().loc["A", "B"]
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    assert (pair["eyes"], pair["agreed"]) == (40, np.mean(first == second))
    assert 0.1 < pair["kappa"] - pair["low"] < 0.35 and 0.1 < pair["high"] - pair["kappa"] < 0.35


def test_two_people_typing_in_one_note_leave_a_line_each(cohort):
    id, texts = cohort.table.index[0], {"A": "notch at 6", "B": "pale, deep"}
    for length in range(1, 11):
        for text in texts.values():
            ReviewNotes(cohort).save_note(id, text[:length], edited_from=text[: length - 1])
    assert ReviewNotes(cohort).of(id)["note"].splitlines() == list(texts.values())


def test_a_drive_with_no_file_locks_still_saves(cohort, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    ReviewNotes(cohort).save_verdict(id := cohort.table.index[0], "unsure")
    assert ReviewNotes(cohort).of(id)["verdict"] == "unsure"


def test_lab_and_review_share_one_store_that_takes_in_what_either_kept(tmp_path, monkeypatch):
    folders = {"S001-OD": tmp_path, "S001-OS": tmp_path / "notebooks"}
    for id, folder in folders.items():
        journal.append(folder / "onh-notes" / "demo" / "review.jsonl", id=id, note=folder.name)
    monkeypatch.chdir(tmp_path)
    from_review = ReviewNotes(onh.load_cohort("demo"))
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.setenv("ONH_STARTED_IN", str(tmp_path))
    ReviewNotes(onh.load_cohort("demo")).save_verdict("S001-OS", "unsure")
    assert from_review.table["note"].to_dict() == {id: each.name for id, each in folders.items()}
    assert from_review.of("S001-OS")["verdict"] == "unsure"


def test_a_masked_reviewer_reads_only_their_own_judged_eyes(cohort):
    notes, (a, b) = ReviewNotes(cohort, "A"), cohort.table.index[:2]
    ReviewNotes(cohort, "B").save_verdict(a, "glaucoma")
    notes.masked = True
    notes.save_verdict(a, "normal", masked=True)
    notes.save_note(b, "come back to it")
    for table in (notes.table, pd.read_csv(notes.export(), index_col="id")):
        assert list(table[["reviewer", "verdict"]].itertuples(name=None)) == [(a, "A", "normal")]
