"""Where one scan comes from. It is read, and corrected, only when it is asked for."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onh_toolkit.cohort.cache import Cache, digest, file_digest
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import once_per_scan


@dataclass(frozen=True, eq=False)
class Source:
    """A scan in memory, or the means to make one.

    origin: the scan, or a function that reads it or raises `ScanError`.
    files, settings: all that the function depends on. With no settings, nothing is cached.
    corrections: the `start` and `outline` that the user has kept.
    row: the cells that a cohort's table must agree with, such as the scan's side.
    """

    id: str
    origin: Scan | Callable[[], Scan]
    files: tuple[Path, ...] = ()
    settings: str | None = None
    corrections: Mapping[str, Any] = field(default_factory=dict)
    row: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> Scan:
        """Give the scan, with its id and the user's corrections."""
        scan = self.origin if isinstance(self.origin, Scan) else self._read(self.origin)
        if scan.id == self.id and not self.corrections:
            return scan
        kept = dict(self.corrections)
        if "outline" in kept:
            kept["outline"] = np.array(kept["outline"], float)
        return replace(scan, id=self.id, **kept)

    def cache_key(self) -> tuple[Any, ...]:
        """List all that the corrected scan depends on."""
        if isinstance(self.origin, Scan):
            return _scan_digest(self.origin), self.corrections
        if self.settings is None:
            raise TypeError("nothing is known of what this source reads")
        # One text, since a report asks for each scan's key a hundred times.
        return (f"{self.settings} {self.corrections} {[*map(_file_state, self.files)]}",)

    def content(self) -> str | None:
        """Digest the image as it is stored, the same in every release; None if it is unknown."""
        stored = self.settings and self.settings.encode()
        if isinstance(self.origin, Scan):
            stored = self.origin.depth.tobytes()
        return hashlib.sha256(stored).hexdigest() if stored else None

    def frame(self) -> dict[str, Any]:
        """Give the settings that place the image's pixels, and so any point that a user marks."""
        return {"spacing": list(self.origin.spacing)} if isinstance(self.origin, Scan) else {}

    def _read(self, read: Callable[[], Scan]) -> Scan:
        # Finding a volume's surfaces is slow and its result small, so that is done only once.
        key = digest(replace(self, corrections={})) if self.files else None
        if (scan := Cache().get(key)) is None:
            scan = read()
            if scan.read_bscans or scan.layers:
                scan = replace(scan, read_bscans=scan.read_bscans and _not_cached)
                Cache().put(key, scan)
        return replace(scan, id=self.id, read_bscans=scan.read_bscans and partial(_bscans, read))


def _bscans(read: Callable[[], Scan]) -> Any:
    """Read the B-scans from the file again, so that no loaded scan holds a whole volume."""
    read_bscans = read().read_bscans
    return read_bscans and read_bscans()


def _not_cached() -> None:
    """Stand in for the B-scans of a cached scan."""


def _file_state(file: Path) -> str:
    """Digest a file. An absent file or a folder is a state too, and a huge file is not read."""
    try:
        return file_digest(file)
    except (FileNotFoundError, NotADirectoryError, OnhError) as error:
        return type(error).__name__


_scan_digest = once_per_scan(digest)
