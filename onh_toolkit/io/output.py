"""Writing results so that a crash leaves the old file whole and users' text stays text."""

import uuid
from os import PathLike
from pathlib import Path

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A table and its index as CSV. Text that a spreadsheet would run gets a leading quote."""

    def defused(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    safe = table.rename(index=defused, columns=defused)
    safe = safe.rename_axis(index=[defused(name) for name in safe.index.names])
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(defused)
    return safe.to_csv(lineterminator="\n").encode()


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    write_atomically(path, csv_bytes(table))
