"""Scans that load when they are asked for, and one function over all of them."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from onh_toolkit.cohort import jobs
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status

Result = TypeVar("Result")
Corrections = Mapping[str, Mapping[str, Any]]  # by id: a kept `start`, `outline` or both
PASSING = [Cause.UNUSABLE, Cause.UNEXPECTED]  # a locked file or a missing library: try again


class Cache(Protocol):
    """Where results are remembered. The core has none of its own: a cohort brings it."""

    def get(self, key: Hashable, large: bool = False) -> Any: ...
    def put(self, key: Hashable, value: Any, large: bool = False, batch: int = 0) -> None: ...

    def __contains__(self, key: Hashable) -> bool: ...


@dataclass(frozen=True)
class Step:
    """`function(scan, **settings)`. Its results are cached by the function's name, the scan's
    content and the settings' `repr`.

    corrected: the corrections that it takes as further arguments, where an eye has them.
    large: the result, such as an image, is shared and must not be changed.
    """

    function: Callable[..., Any]
    title: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    corrected: Sequence[str] = ()
    large: bool = False


@dataclass(frozen=True, eq=False)
class ScanSource:
    """Where one scan comes from. `read` makes it, or raises `ScanError`."""

    id: str
    read: Callable[[], Scan]

    def load(self) -> Scan:
        scan = self.read()
        return scan if scan.id == self.id else replace(scan, id=self.id)

    def key(self) -> str | None:
        """Text that changes whenever the scan does; None if its results must not be cached."""
        return None

    def content(self) -> str | None:
        """A digest of the image as it is stored, the same in every release; None if unknown."""
        return None


@dataclass(frozen=True, eq=False)
class LoadedSource(ScanSource):
    """A scan that is in memory already."""

    def key(self) -> str:
        return self.read().digest

    def content(self) -> str:
        return hashlib.sha256(self.read().depth.tobytes()).hexdigest()


class LazyScans(Sequence[Scan]):
    """A sequence that loads a scan each time one is taken. A slice, mask or list stays lazy."""

    def __init__(
        self,
        sources: Iterable[ScanSource],
        cache: Cache | None = None,
        corrections: Corrections | None = None,
    ) -> None:
        self.sources, self.cache, self.corrections = tuple(sources), cache, corrections or {}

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
        return (self[row] for row in range(len(self)))

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, int | np.integer):
            return self._of(self.sources[row] for row in np.arange(len(self))[which])
        scan = self.sources[which].load()
        outline = self.corrections.get(scan.id, {}).get("outline")
        return scan if outline is None else replace(scan, outline=np.array(outline, float))

    def __repr__(self) -> str:
        return f"LazyScans({len(self)} scans)"

    def map(self, step: Step, progress: bool = True) -> Iterator[Any]:
        """The step's result for every scan in order, or the `Outcome` of its failure."""
        keys = self._keys(step)
        known = [self.cache.get(key, step.large) if self.cache and key else None for key in keys]
        todo = [
            self._job(source, [step])
            for source, result in zip(self.sources, known, strict=True)
            if result is None
        ]
        fresh = jobs.counted(jobs.run(todo), step.title, len(todo), progress)
        known.reverse()
        for key in keys:
            result = known.pop()  # so that it is freed once the caller is done with it
            if result is None:
                [result] = next(fresh)
                self._keep(step, key, result)
            yield result
        next(fresh, None)  # lets the progress bar close

    def tabulate(self, step: Step, columns: Sequence[str], progress: bool = True) -> pd.DataFrame:
        """`map` as a table by id: `columns` first, and then any others that the rows have."""
        keys = self._keys(step)
        cache = self.cache if all(keys) else None
        table = cache.get(tuple(keys)) if cache else None  # each method asks for the same table
        if table is None:
            results = self.map(step, progress)
            table = pd.DataFrame([row.row if isinstance(row, Outcome) else row for row in results])
            if cache and not table.reindex(columns=["cause"]).isin(PASSING).any(axis=None):
                cache.put(tuple(keys), table)
        names = list(dict.fromkeys([*columns, *table]))
        return table.set_axis(self.ids).reindex(columns=names)

    def prefetch(self, steps: Sequence[Step]) -> None:
        """Put the results of several steps in the cache, loading each scan once for them all."""
        if (cache := self.cache) is None or not steps:
            return
        todo, wanted = [], []
        for source, *keys in zip(self.sources, *map(self._keys, steps), strict=True):
            pairs = zip(keys, steps, strict=True)
            if missing := {key: step for key, step in pairs if key and key not in cache}:
                todo.append(self._job(source, missing.values()))
                wanted.append(missing)
        fresh = jobs.counted(jobs.run(todo), "Reading and measuring", len(todo))
        for results, missing in zip(fresh, wanted, strict=True):
            for (key, step), result in zip(missing.items(), results, strict=True):
                self._keep(step, key, result, batch=len(self))

    def _keys(self, step: Step) -> list[str | None]:
        name = f"{step.function.__module__}.{step.function.__qualname__} {step.settings}"
        contents = (source.key() if self.cache else None for source in self.sources)
        return [
            content and f"{name} {content} {self._kept(source, step)}"
            for source, content in zip(self.sources, contents, strict=True)
        ]

    def _job(self, source: ScanSource, steps: Iterable[Step]) -> Callable[[], list[Any]]:
        calls = [partial(s.function, **s.settings, **self._kept(source, s)) for s in steps]
        return partial(_attempt_each, calls, source)

    def _keep(self, step: Step, key: str | None, result: Any, batch: int = 0) -> None:
        if self.cache and key and not (isinstance(result, Outcome) and result.cause in PASSING):
            self.cache.put(key, result, step.large, batch)

    def _kept(self, source: ScanSource, step: Step) -> dict[str, Any]:
        kept = self.corrections.get(source.id, {})
        return {name: kept[name] for name in step.corrected if name in kept}

    def _of(self, sources: Iterable[ScanSource]) -> Self:
        return type(self)(sources, self.cache, self.corrections)


class CohortLike(Protocol):
    """What the methods need of a `Cohort`."""

    table: pd.DataFrame

    @property
    def scans(self) -> LazyScans: ...
    def require_distinct(self, other: Any = None) -> None: ...


Scans = CohortLike | Iterable[Scan] | Scan


def as_scans(scans: Scans) -> LazyScans:
    """A cohort, one scan or any sequence of scans. A scan with no id takes its position."""
    given: Any = [scans] if isinstance(scans, Scan) else getattr(scans, "scans", scans)
    if isinstance(given, LazyScans):
        return given
    sources = []
    for row, scan in enumerate(given):
        if not isinstance(scan, Scan):
            raise OnhError(f"expected scans, but item {row} is of type {type(scan).__name__}")
        sources.append(LoadedSource(scan.id or str(row), partial(_itself, scan)))
    return LazyScans(sources)


def _itself(scan: Scan) -> Scan:
    return scan


def attempt(function: Callable[..., Result], *arguments: Any) -> Result | Outcome:
    """The function's result for one eye, or the `Outcome` of its failure."""
    try:
        return function(*arguments)
    except ScanError as error:
        return error.outcome
    except Exception as error:  # unforeseen, but still only this eye's
        return Outcome(Status.FAILED, f"{type(error).__name__}: {error}", Cause.UNEXPECTED)


def _attempt_each(calls: Sequence[Callable[[Scan], Any]], source: ScanSource) -> list[Any]:
    scan = attempt(source.load)
    return [scan if isinstance(scan, Outcome) else attempt(call, scan) for call in calls]
