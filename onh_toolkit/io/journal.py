"""An append-only file of JSON lines: it survives a killed kernel and two writers at once."""

import heapq
import json
import os
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import write_atomically, writing

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 2


def append(path: Path, **entry: Any) -> None:
    """Add one entry, with the time, and see it onto the disk."""
    stamp = datetime.now(UTC).isoformat(timespec="seconds")
    line = json.dumps({"version": FORMAT_VERSION, "time": stamp, **entry})
    with writing(path), ExitStack() as held:
        path.parent.mkdir(parents=True, exist_ok=True)
        # On Windows, two appends at once can land on the same bytes. But where a drive gives no
        # lock, that small risk is better than saving nothing.
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(path.with_name(f".{path.name}.lock"), LOCK_WAIT_SECONDS))
        with path.open("ab") as file:
            # The line break comes first, so that a line cut off by a crash cannot swallow this one.
            file.write(f"\n{line}".encode())
            file.flush()
            os.fsync(file.fileno())


def adopt(folder: Path, other: Path, name: str) -> None:
    """Copy another folder's journals into this one under a name, for `read` to take in."""
    for path in other.glob("*.jsonl"):
        copy = folder / f"{path.stem}.{name}.jsonl"
        if not copy.exists() or copy.stat().st_size < path.stat().st_size:  # a journal only grows
            write_atomically(copy, path.read_bytes())


def read(path: Path) -> list[dict[str, Any]]:
    """Read every whole entry, oldest first, with those of any journals that were adopted."""
    paths = [*sorted(path.parent.glob(f"{path.stem}.*.jsonl")), path]
    return list(heapq.merge(*map(_entries, paths), key=lambda entry: entry.get("time", "")))


def _entries(path: Path) -> list[dict[str, Any]]:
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
