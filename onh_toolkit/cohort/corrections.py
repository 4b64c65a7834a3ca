"""The starting values and outlines that a user has kept, each tied to its scan's content."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onh_toolkit.cohort.scans import ScanSource
from onh_toolkit.eye.scan import checked_outline
from onh_toolkit.io import journal

FILE_NAME = "mends.jsonl"


class CorrectionStore:
    """A journal in `folder`. With no folder, the corrections last as long as the object."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FILE_NAME
        self._unsaved: list[dict[str, Any]] = []

    def keep(
        self, source: ScanSource, start: Mapping[str, float] | None, outline: ArrayLike | None
    ) -> None:
        """Add to an eye's corrections. Giving neither undoes them."""
        from onh_toolkit.surface.fit import checked_params  # which needs scipy

        kept: dict[str, Any] = {}
        if start is not None:
            kept["start"] = checked_params(start)
        if outline is not None:
            kept["outline"] = np.asarray(checked_outline(outline)).tolist()
        entry = {"id": source.id, "mends": kept, "content": source.content()}
        if self._path:
            journal.append(self._path, **entry)
        else:
            self._unsaved.append(entry)

    def read(self, sources: Mapping[str, ScanSource]) -> tuple[dict[str, dict[str, Any]], set[str]]:
        """The corrections in force by id, and the ids whose scan was replaced after theirs."""
        kept: dict[str, dict[str, Any]] = {}
        outdated = set()
        for entry in journal.read(self._path) if self._path else self._unsaved:
            id = entry["id"]
            if id not in sources:
                continue
            # Entries of the first release do not say which scan they were made on.
            if entry.get("content") and entry["content"] != sources[id].content():
                if entry["mends"]:
                    outdated.add(id)
                continue
            outdated.discard(id)
            if entry["mends"]:
                kept[id] = kept.get(id, {}) | entry["mends"]
            else:
                kept.pop(id, None)
        return kept, outdated
