"""An append-only file of JSON lines: it survives a killed kernel and two writers at once."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import writing

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 10


def append(path: Path, **entry: Any) -> None:
    """Add one entry, with the time, and see it onto the disk."""
    stamp = datetime.now(UTC).isoformat(timespec="seconds")
    line = json.dumps({"version": FORMAT_VERSION, "time": stamp, **entry})
    # On Windows, two appends at once can land on the same bytes.
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_WAIT_SECONDS)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with lock, path.open("ab") as file:
            # The line break comes first, so that a line cut off by a crash cannot swallow this one.
            file.write(f"\n{line}".encode())
            file.flush()
            os.fsync(file.fileno())


def read(path: Path) -> list[dict[str, Any]]:
    """Every whole entry, oldest first."""
    entries = []
    lines = path.read_bytes().splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # blank, or cut off before it was saved
        if not isinstance(entry, dict) or entry.get("version") != FORMAT_VERSION:
            raise OnhError(
                f"{path}, line {number}, is not in format version {FORMAT_VERSION}: "
                "if a newer onh-toolkit wrote it, upgrade"
            )
        entries.append(entry)
    return entries
