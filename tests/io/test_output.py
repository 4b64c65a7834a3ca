import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from onh_toolkit import OnhError
from onh_toolkit.io import journal
from onh_toolkit.io.output import write_csv, write_set

OLD = {"report.html": b"old", "scores.csv": b"old", "tables/gone.csv": b"old", "mine.txt": b"mine"}
NEW = {"report.html": b"new", "tables/new.csv": b"new", "scores.csv": b"new"}


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_a_set_replaces_the_last_and_leaves_other_files(tmp_path):
    write_set(tmp_path, OLD)
    write_set(tmp_path, NEW, ["tables/gone.csv", "tables/new.csv", "tables/never.csv"])
    assert contents(tmp_path) == NEW | {"mine.txt": b"mine"}


@pytest.mark.parametrize(
    ("method", "call"),
    [*(("write_bytes", n) for n in range(3)), *(("replace", n) for n in range(6))],
)
def test_a_failure_at_any_step_leaves_the_old_set(tmp_path, monkeypatch, method, call):
    write_set(tmp_path, OLD)
    real, calls = getattr(Path, method), iter(range(99))

    def fails_once(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, method, fails_once)
    with pytest.raises(OnhError, match=r"\.(html|csv) cannot be written: No space"):
        write_set(tmp_path, NEW, ["tables/gone.csv"])
    assert contents(tmp_path) == OLD


def test_a_folder_in_the_way_is_named_and_kept(tmp_path):
    before = {"report.html": b"old", "scores.csv/mine.txt": b"mine"}
    write_set(tmp_path, before)
    with pytest.raises(OSError, match=r"scores\.csv cannot be written"):
        write_set(tmp_path, NEW)
    assert contents(tmp_path) == before


def test_a_csv_tells_excel_that_it_is_utf8(tmp_path):
    table = pd.DataFrame({"µm": [1.5]}, pd.Index(["Zürich"], name="id"))
    write_csv(table, path := tmp_path / "a.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    pd.testing.assert_frame_equal(pd.read_csv(path, index_col="id"), table)


def test_a_journal_loses_no_entry_to_another_writer_or_to_a_stuck_lock(tmp_path, monkeypatch):
    path = tmp_path / "review.jsonl"
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda number: journal.append(path, id=number), range(12)))
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0)
    with FileLock(tmp_path / ".review.jsonl.lock"):
        journal.append(path, id=12)
    assert sorted(entry["id"] for entry in journal.read(path)) == list(range(13))
