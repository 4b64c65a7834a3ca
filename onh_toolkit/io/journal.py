"""An append-only file of JSON lines: it survives a killed kernel and two writers at once."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from onh_toolkit.errors import OnhError

FORMAT_VERSION = 1


def append(path: Path, **entry: Any) -> None:
    stamp = datetime.now(UTC).isoformat(timespec="seconds")
    line = json.dumps({"version": FORMAT_VERSION, "time": stamp, **entry})
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab", buffering=0) as file:
        # The line break comes first, so that a line cut off by a crash cannot swallow this one.
        file.write(f"\n{line}".encode())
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
