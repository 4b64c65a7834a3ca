"""Scans that are read only when they are asked for."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.io import cache, limits
from onh_toolkit.scan import Scan


@dataclass(frozen=True, eq=False)
class Source:
    """Where one scan comes from.

    read: makes the scan, or raises `ScanError`.
    files, settings: all that `read` depends on. Without settings, results are never cached.
    mends: the user's `start` and `outline`, in the right-eye frame, as plain lists and numbers.
    """

    id: str
    read: Callable[[], Scan]
    files: tuple[Path, ...] = ()
    settings: str | None = None
    mends: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> Scan:
        changes = dict(self.mends)
        if "outline" in changes:
            changes["outline"] = np.array(changes["outline"], float)
        return replace(self._read_or_recall(), id=self.id, **changes)

    def key(self) -> str | None:
        """A digest of the scan's content, or None if it has none to cache results by."""
        if self.settings is None:
            return None
        try:
            return cache.key(self.settings, repr(self.mends), *map(_digest, self.files))
        except (OSError, ValueError):
            return None  # `load` names the cause

    def _read_or_recall(self) -> Scan:
        """Finding a volume's surface is slow and its result small, so that is done only once."""
        content = replace(self, mends={}).key() if self.files else None
        key = content and cache.key("scan", content)
        if key and (stored := cache.read(key)):
            header, _, values = stored.partition(b"\n")
            about = json.loads(header)
            stack = np.frombuffer(values, np.float32).reshape(about.pop("shape")).astype(float)
            stack.flags.writeable = False
            images = dict(zip(about.pop("images"), stack[1:], strict=True))
            return Scan(stack[0], tuple(about.pop("spacing")), images=images, **about)
        scan = self.read()
        if key and "slab_0" in scan.images and scan.outline is None:
            stack = np.array(list(scan.channels.values()), np.float32)  # as `read_volume` gives
            about = {name: getattr(scan, name) for name in ("spacing", "eye", "modality")}
            about |= {"shape": stack.shape, "images": list(scan.images)}
            cache.write(key, json.dumps(about).encode() + b"\n" + stack.tobytes())
        return scan


def _digest(file: Path) -> str:
    try:
        limits.check_file(file, limits.MAX_SCAN_BYTES)
    except OnhError as error:
        return str(error)  # an absent file is a state too, and a huge one is not read
    return cache.file_digest(file)


class LazyScans(Sequence[Scan]):
    """A sequence that loads a scan each time one is taken. A slice, mask or list stays lazy."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = tuple(sources)

    @property
    def ids(self) -> pd.Index:
        return pd.Index([source.id for source in self.sources], name="id")

    @property
    def shape(self) -> tuple[int]:
        """Makes scikit-learn's splitters index with an array, and so load nothing."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Scan]:
        return (source.load() for source in self.sources)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            return self.sources[which].load()
        return LazyScans(self.sources[row] for row in np.arange(len(self))[which])

    def __repr__(self) -> str:
        return f"LazyScans({len(self)} scans)"


class CohortLike(Protocol):
    """What the methods need of a `Cohort`."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def scans(self) -> LazyScans: ...


Scans = CohortLike | Iterable[Scan] | Scan


@dataclass(frozen=True)
class InMemory:
    """The `read` of a scan that is loaded already."""

    scan: Scan

    def __call__(self) -> Scan:
        return self.scan


def as_scans(scans: Scans) -> LazyScans:
    """A cohort, one scan or any sequence of scans. A scan with no id takes its position."""
    given: Any = getattr(scans, "scans", [scans] if isinstance(scans, Scan) else scans)
    if isinstance(given, LazyScans):
        return given
    sources = []
    for row, scan in enumerate(given):
        if not isinstance(scan, Scan):
            raise OnhError(f"expected scans, but item {row} is of type {type(scan).__name__}")
        sources.append(Source(scan.id or str(row), InMemory(scan)))
    return LazyScans(sources)
