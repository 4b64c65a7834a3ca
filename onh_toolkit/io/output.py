"""Writing results so that a failure leaves the old ones whole and users' text stays text."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from onh_toolkit.errors import OnhError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class WriteError(OnhError, OSError):
    """A file could not be written. The message names it."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a system error, which may name a temporary file, into one that names `path`."""
    try:
        yield
    except OSError as error:
        is_locked = isinstance(error, PermissionError)
        advice = ". If it is open in another program, such as Excel, close it" if is_locked else ""
        raise WriteError(f"{path} cannot be written: {error.strerror or error}{advice}") from None


def write_set(
    folder: str | PathLike[str], files: Mapping[str, bytes], obsolete: Iterable[str] = ()
) -> None:
    """Write all of `files` or, if one fails, leave every file in the folder as it was.

    Parameters
    ----------
    folder : path
        Made if it is absent. Its other files are left alone.
    files : mapping of str to bytes
        Each file's content, by its path within the folder.
    obsolete : iterable of str
        Paths that an earlier run may have written. Those that are not in `files` are deleted.
    """
    contents = {Path(folder, name): content for name, content in files.items()}
    paths = dict.fromkeys([*contents, *(Path(folder, name) for name in obsolete)])
    drafts = {path: _hidden_beside(path) for path in contents}
    backups = {path: _hidden_beside(path) for path in paths if path.is_file()}
    with contextlib.ExitStack() as undo:
        for path, draft in drafts.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.touch()
                undo.callback(draft.unlink, missing_ok=True)
                draft.write_bytes(contents[path])
        # Every old file leaves before a new one comes, so that not even a crash can mix them.
        if len(paths) > 1 or not drafts:
            for path, backup in backups.items():
                with writing(path):
                    path.replace(backup)
                undo.callback(backup.replace, path)
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(path)
            undo.callback(path.unlink)
        undo.pop_all()
    for backup in backups.values():
        backup.unlink(missing_ok=True)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.part")


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    """Write one file, or leave the old one whole."""
    write_set(Path(path).parent, {Path(path).name: content})


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Encode a table and its index as CSV. Text that a spreadsheet would run gets a quote first."""

    def defused(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    safe = table.rename(index=defused, columns=defused)
    safe = safe.rename_axis(index=[defused(name) for name in safe.index.names])
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(defused)
    # Without the byte-order mark, Excel takes UTF-8 for the computer's own code page.
    return safe.to_csv(lineterminator="\n").encode("utf-8-sig")


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a table as `csv_bytes` gives it."""
    write_atomically(path, csv_bytes(table))
