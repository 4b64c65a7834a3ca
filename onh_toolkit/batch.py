"""One function over many eyes: streamed, on all cores when that pays, and no eye ends the batch."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from onh_toolkit.errors import ScanError
from onh_toolkit.io import cache
from onh_toolkit.io.sources import Scans, Source, as_scans
from onh_toolkit.scan import Scan

Result = TypeVar("Result")
TRIAL_SECONDS = 0.3
WORTH_WORKERS_SECONDS = 4.0  # starting them takes over a second


@dataclass(frozen=True)
class Failure:
    status: str
    reason: str


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are too small to share out: more BLAS threads only make them slower."""
    with threadpool_limits(1):
        yield


def each_eye(
    function: Callable[[Scan], Result], sources: Sequence[Source], title: str, progress: bool = True
) -> Iterator[Result | Failure]:
    """`function(scan)` or a `Failure` for every source, in order."""
    results = _results(function, sources)
    if progress and len(sources) > 1:  # in a notebook, even a bar that never shows is a widget
        # disable=None keeps it out of piped logs.
        results = iter(
            tqdm(results, title, len(sources), False, unit="eye", delay=0.5, disable=None)
        )
    return results


def tabulate(
    function: Callable[[Scan], dict[str, Any]],
    scans: Scans,
    columns: Sequence[str],
    title: str,
    progress: bool = True,
) -> pd.DataFrame:
    """A row an eye from a function of the scan alone, cached eye by eye.

    `columns` must include status and reason, which are all that a failed eye gets.
    """
    lazy = as_scans(scans)
    name = f"{function.__module__}.{function.__name__}"
    keys = [key and cache.key(name, key) for key in map(Source.key, lazy.sources)]
    stored = [key and cache.read(key) for key in keys]
    rows = [json.loads(content) if content else None for content in stored]
    todo = [position for position, row in enumerate(rows) if row is None]
    results = each_eye(function, lazy[todo].sources, title, progress)
    for position, result in zip(todo, results, strict=True):
        rows[position] = vars(result) if isinstance(result, Failure) else result
        if (key := keys[position]) and not isinstance(result, Failure):
            cache.write(key, json.dumps(result).encode())
    return pd.DataFrame(rows, index=lazy.ids, columns=list(columns))


def _results(
    function: Callable[[Scan], Result], sources: Sequence[Source]
) -> Iterator[Result | Failure]:
    workers = joblib.parallel.get_active_backend()[1]  # set inside `parallel_config`
    done, began = 0, time.perf_counter()
    with one_thread():
        while done < len(sources) and workers in (None, 1):
            yield _attempt(function, sources[done])
            done += 1
            spent = time.perf_counter() - began
            left = spent / done * (len(sources) - done)
            if workers is None and spent > TRIAL_SECONDS and left > WORTH_WORKERS_SECONDS:
                break
    if done < len(sources):
        jobs = (joblib.delayed(_attempt)(function, source) for source in sources[done:])
        yield from joblib.Parallel(workers or -1, return_as="generator", max_nbytes=None)(jobs)


def _attempt(function: Callable[[Scan], Result], source: Source) -> Result | Failure:
    try:
        return function(source.load())
    except ScanError as error:
        return Failure(error.status, str(error))
    except Exception as error:  # unforeseen, but still only this eye's
        return Failure("failed", f"{type(error).__name__}: {error}")
