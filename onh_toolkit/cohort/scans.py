"""Scans that load on demand, and the one pass that loads, corrects, checks and measures each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from onh_toolkit.cohort import jobs
from onh_toolkit.cohort.cache import Cache, digests
from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Outcome
from onh_toolkit.gate.image import Verdict, screen_scan

ScanMeasure = Callable[[Scan], Any]
GATE = "gate"


class Record(NamedTuple):
    """All that one pass found of one scan.

    results: each measure's result, or the `Outcome` of its failure or of the gate's refusal.
    """

    verdict: Verdict
    results: list[Any]


class LazyScans(Sequence[Scan]):
    """A sequence that loads a scan each time one is taken. A slice, mask or list stays lazy."""

    def __init__(self, sources: Iterable[Source], cache: Cache | None = None) -> None:
        self.sources, self.cache = tuple(sources), cache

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
        return LazyScans((self.sources[row] for row in np.arange(len(self))[which]), self.cache)

    def __repr__(self) -> str:
        return f"LazyScans({len(self)} scans)"

    def cache_key(self) -> tuple[Any, ...]:
        return *self.ids, *self.sources

    def sample(self) -> "LazyScans":
        """Take about ten scans, the same in any order."""
        return self[self.ids.argsort()[:: max(1, len(self) // 9)]]

    def without(self, correction: str) -> "LazyScans":
        """Leave out one kind of correction: "start" or "outline"."""
        sources = []
        for source in self.sources:
            kept = {name: each for name, each in source.corrections.items() if name != correction}
            sources.append(replace(source, corrections=kept) if source.corrections else source)
        return LazyScans(sources, self.cache)

    def records(self, *measures: ScanMeasure, progress: bool = True) -> Iterator[Record]:
        """Load, correct, check and measure each scan, unless the cache has its whole record.

        A measure is a function of a scan that has passed the gate. Nobody may change its result.
        """
        cache, names = self.cache or Cache(), digests(measures)
        named = dict(zip(names, measures, strict=True))
        eyes = digests(self.sources) if self.cache and all(names) else [None] * len(self)

        def stored(eye: str | None) -> dict[Any, Any]:
            return {n: cache.get(eye and f"{eye}-{n}", shared=True) for n in [GATE, *named]}

        def completion(row: int, parts: dict[Any, Any]) -> Callable[[], dict] | None:
            missing = {name: each for name, each in named.items() if not parts[name]}
            call = partial(_examine, self.sources[row], parts[GATE], missing)
            return None if all(parts.values()) else call

        todo = {row: call for row, eye in enumerate(eyes) if (call := completion(row, stored(eye)))}
        work = jobs.run(list(todo.values()))
        fresh = jobs.counted(work, "Reading and measuring", len(todo), progress)
        for row, eye in enumerate(eyes):
            # Fetched again, as all eyes' parts may not fit in memory; one may have gone since.
            parts, new = stored(eye), next(fresh) if row in todo else {}
            if call := completion(row, parts | new):
                new |= call()
            for name, part in new.items():
                parts[name] = part
                cache.put(eye and f"{eye}-{name}", part, shared=True, batch=len(self))
            yield Record(parts[GATE], [parts[name] for name in names])
        next(fresh, None)  # lets the progress bar close


class HasScans(Protocol):
    @property
    def scans(self) -> LazyScans: ...


Scans = HasScans | Iterable[Scan] | Scan


def as_scans(scans: Scans) -> LazyScans:
    """Take a cohort, one scan or any sequence of scans. A scan with no id takes its position."""
    given: Any = [scans] if isinstance(scans, Scan) else getattr(scans, "scans", scans)
    if isinstance(given, LazyScans):
        return given
    sources = []
    for row, scan in enumerate(given):
        if not isinstance(scan, Scan):
            raise OnhError(f"expected scans, but item {row} is of type {type(scan).__name__}")
        sources.append(Source(scan.id or str(row), scan, row={"eye": scan.eye}))
    return LazyScans(sources)


def _examine(source: Source, known: Verdict | None, measures: Mapping[Any, ScanMeasure]) -> dict:
    """Give each measure's result by name, and the gate's verdict unless it is known."""
    scan = attempt(source.load)
    verdict = Verdict(scan, {}) if isinstance(scan, Outcome) else known or screen_scan(scan)
    parts = {} if known else {GATE: verdict}
    return parts | {
        name: attempt(measure, scan) if verdict.passed else verdict.outcome
        for name, measure in measures.items()
    }
