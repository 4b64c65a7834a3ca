"""The starting values and outlines that a user has kept, each tied to its scan and its frame."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onh_toolkit.cohort.sources import Source
from onh_toolkit.eye.scan import checked_outline
from onh_toolkit.io import journal
from onh_toolkit.surface.fit import checked_params

FILE_NAME = "mends.jsonl"
LAPSED = "are not used: the scan has since changed, or its side, axes or scale"
NO_FRAME = (
    "do not record the side, axes and scale that they were made with, and are wrong if those have "
    "changed: check each and keep it again, which records them"
)


class CorrectionStore:
    """A journal in `folder`. With no folder, the corrections last as long as the object."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FILE_NAME
        self._unsaved: list[dict[str, Any]] = []

    @property
    def size(self) -> int:
        """Grows with each correction, also one that another process keeps."""
        saved = self._path and self._path.exists() and self._path.stat().st_size
        return saved or len(self._unsaved)

    def keep(
        self, source: Source, start: Mapping[str, float] | None, outline: ArrayLike | None
    ) -> None:
        """Add to an eye's corrections. Giving neither undoes them."""
        kept: dict[str, Any] = {}
        if start is not None:
            kept["start"] = checked_params(start)
        if outline is not None:
            kept["outline"] = np.asarray(checked_outline(outline)).tolist()
        entry: dict[str, Any] = {"id": source.id, "mends": kept, "content": source.content()}
        entry["frame"] = source.frame()
        if self._path:
            journal.append(self._path, **entry)
        else:
            self._unsaved.append(entry)

    def read(self, sources: Mapping[str, Source]) -> tuple[dict[str, Any], dict[str, set[str]]]:
        """Give the corrections in force by id, and the ids that each caution applies to."""
        kept: dict[str, dict[str, Any]] = {}
        outdated = set()
        entries = journal.read(self._path) if self._path else self._unsaved
        framed = [entry for entry in entries if "frame" in entry]
        first_frames = {entry["id"]: entry["frame"] for entry in reversed(framed)}
        for entry in entries:
            if (id := entry["id"]) not in sources:
                continue
            now = {"content": sources[id].content(), "frame": sources[id].frame()}
            # An entry of an earlier release may not say which scan or frame it was made on.
            # It takes the eye's next frame, or it would come back when its successor lapses.
            then = {"frame": first_frames.get(id)} | entry
            if any(then.get(name) not in (None, value) for name, value in now.items()):
                if entry["mends"]:
                    outdated.add(id)
                continue
            outdated.discard(id)
            if entry["mends"]:
                kept[id] = kept.get(id, {}) | entry["mends"]
            else:
                kept.pop(id, None)
        recorded = {(entry["id"], kind) for entry in framed for kind in entry["mends"]}
        unframed = {id for id in kept for kind in kept[id] if (id, kind) not in recorded}
        return kept, {LAPSED: outdated, NO_FRAME: unframed}
