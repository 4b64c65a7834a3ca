"""A scan that is read from files, or made from settings, only when it is asked for."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onh_toolkit.cohort import cache
from onh_toolkit.cohort.scans import ScanSource
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.scan import Scan


@dataclass(frozen=True, eq=False)
class Source(ScanSource):
    """files, settings: all that `read` depends on. The first is the scan's own file or folder."""

    files: tuple[Path, ...] = ()
    settings: str | None = None

    def load(self) -> Scan:
        # Finding a volume's surface is slow and its result small, so that is done only once.
        key = self.key() if self.files else None
        scan = cache.Cache().get(("scan", key)) if key else None
        if scan is None:
            scan = self.read()
            if key and (scan.read_bscans or scan.layers):
                small = replace(scan, read_bscans=scan.read_bscans and _not_cached)
                cache.Cache().put(("scan", key), small)
        return replace(scan, id=self.id, read_bscans=scan.read_bscans and self._read_bscans)

    def key(self) -> str | None:
        if self.settings is None:
            return None
        try:
            return repr([self.settings, *map(_digest, self.files)])
        except (OSError, ValueError):
            return None  # `load` names the cause

    def content(self) -> str | None:
        if not self.files:
            return self.settings and hashlib.sha256(self.settings.encode()).hexdigest()
        try:
            return cache.file_digest(self.files[0])
        except (OSError, ValueError):
            return None

    def _read_bscans(self) -> Any:
        """From the file again, so that no loaded scan holds a whole volume."""
        read_bscans = self.read().read_bscans
        return read_bscans and read_bscans()


def _not_cached() -> None:
    """Marks a cached scan whose file has B-scans."""


def _digest(file: Path) -> str:
    """An absent file or a folder is a state too, and a huge file is not read."""
    try:
        return cache.file_digest(file)
    except (FileNotFoundError, NotADirectoryError, OnhError) as error:
        return type(error).__name__
