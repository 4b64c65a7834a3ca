"""Many jobs in order: on all cores when that pays, with progress that can be watched."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from multiprocessing import active_children
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.externals.loky import process_executor
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from onh_toolkit.errors import OnhError

Result = TypeVar("Result")
Watcher = Callable[[str, int, int], None]
# The work left that is worth sending to workers: to new ones, which must start, and to used ones.
WORTH_STARTING_SECONDS, WORTH_SENDING_SECONDS = 2.5, 0.5
TRIAL_SHARE = 0.1  # of that is done here first, since a first job also imports and fills caches

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_limit_lock = threading.Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, since our matrices are too small to gain from more.

    The limit may be the whole process's. So a block leaves alone a library that is held already:
    it would take one thread for the original, and restore that for good.
    """
    with _limit_lock:
        blas = _blas()
        free = [each["filepath"] for each in blas.info() if each["num_threads"] != 1]
        limit = blas.select(filepath=free).limit(limits=1)
    with limit:
        yield


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Call `watcher(title, done, total)` in place of progress bars, in this thread.

    It cancels the work by raising a `BaseException` that is no `Exception`.
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def counted(
    items: Iterable[Result], title: str, total: int, shown: bool = True
) -> Iterator[Result]:
    """Yield the items, and show the progress in a bar or to the watcher."""
    if watcher := _watcher.get():
        watcher(title, 0, total)
        for done, item in enumerate(items, 1):
            watcher(title, done, total)
            yield item
    elif shown and total > 1:  # in a notebook, even a bar that never shows is a widget
        yield from tqdm(items, title, total, leave=False, delay=0.5, disable=None)
    else:
        yield from items


def run(jobs: Sequence[Callable[[], Result]], share: bool = True) -> Iterator[Result]:
    """Yield each job's result. The first few run here, to show if workers are worth using.

    Without `share`, workers are used only inside `joblib.parallel_config`.
    """
    workers = joblib.parallel.get_active_backend()[1]
    if workers is None and not share:
        workers = 1
    worth = WORTH_SENDING_SECONDS if active_children() else WORTH_STARTING_SECONDS
    if jobs and workers not in (None, 1):
        yield from _in_workers(jobs, workers)
        return
    spent = 0.0
    for done, job in enumerate(jobs, 1):
        began = time.perf_counter()
        with one_thread():  # so that the rounding is the same in a worker and outside one
            result = job()
        spent += time.perf_counter() - began
        left = spent / done * (len(jobs) - done)
        if workers is None and spent > TRIAL_SHARE * worth and left > worth:
            yield from chain([result], _in_workers(jobs[done:], -1))
            return
        yield result


def _in_workers(jobs: Sequence[Callable[[], Result]], workers: int) -> Iterator[Result]:
    parallel = joblib.Parallel(workers, return_as="generator", max_nbytes=None)
    results = parallel(joblib.delayed(_in_worker)(job) for job in jobs)
    for result in results:
        if isinstance(result, OnhError):
            deque(results, 0)  # to stop a run is to kill its workers, which others may share
            raise result
        yield result


def _in_worker(job: Callable[[], Result]) -> Result | OnhError:
    # loky would take a fold's images for a leak, and replace the worker with a warning.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    # Once glibc has seen a large block freed, it reuses pages and does not fetch them afresh.
    np.empty(16 * 2**20, np.uint8)
    with one_thread(), joblib.parallel_config(n_jobs=1):
        try:
            return job()
        except OnhError as error:
            return error


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (its own BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")
