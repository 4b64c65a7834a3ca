"""The one cache. A result's key is a digest of the call that gives it, and of all our code."""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from importlib.metadata import version
from multiprocessing import parent_process
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cachetools
import numpy as np
import pandas as pd
import platformdirs

from onh_toolkit.cohort import jobs
from onh_toolkit.errors import attempt
from onh_toolkit.eye.status import TRANSIENT_CAUSES
from onh_toolkit.io import limits

MAX_BYTES = 2 * 2**30
MEMORY_BYTES = (150 if parent_process() else 500) * 2**20  # less in each worker
SMALL_BYTES = 200_000
SPARE = 0.1  # the share of `MAX_BYTES` left free, for what is written before the next count
LIBRARIES = [
    *["numpy", "scipy", "pandas", "scikit-learn", "scikit-image", "statsmodels", "pywavelets"],
    *["pillow", "tifffile", "plotly"],
]
PLAIN = str | int | float | np.generic | datetime | None

# Dropping at random keeps a part of a batch that is too large; dropping the oldest keeps none.
_memory: Any = cachetools.RRCache(MEMORY_BYTES, getsizeof=lambda entry: entry[1])
_memory_lock = threading.Lock()  # panels train in the background
_room: dict[Path, float] = {}


@dataclass(frozen=True)
class Cache:
    """Results on the disk; or in memory, without `on_disk` or where ONH_CACHE is "off".

    A `shared` result stays in memory too and is not copied, so nobody may change it. Past
    `SMALL_BYTES` it is written only if its whole `batch` would fill under half the cache.
    """

    on_disk: bool = True

    def results(
        self, calls: Sequence[Callable[[], Any]], title: str, shown: bool = True, share: bool = True
    ) -> list[Any]:
        """Give each call's result: from the cache, or else as `jobs.run` and `counted` do."""
        keys = digests(calls)
        results = [self.get(key) for key in keys]
        rows = [row for row, result in enumerate(results) if result is None]
        fresh = jobs.counted(jobs.run([calls[row] for row in rows], share), title, len(rows), shown)
        for row, result in zip(rows, fresh, strict=True):
            results[row] = result
            self.put(keys[row], result)
        return results

    def get(self, key: str | None, shared: bool = False) -> Any:
        """Give what was stored under the key, or None if it is absent or damaged."""
        with _memory_lock:
            kept, _ = _memory.get((os.environ.get("ONH_CACHE"), key), (None, 0))
        if kept is not None:
            return kept if shared else pickle.loads(kept)
        content = _read(key) if key and self.on_disk and is_on() else None
        if content is None:
            return None
        value = pickle.loads(content)
        if shared:
            _remember(key, value, len(content))
        return value

    def put(self, key: str | None, value: Any, shared: bool = False, batch: int = 1) -> None:
        """Store a result, unless it has no key or is a failure that may not happen again."""
        if key is None or getattr(value, "cause", None) in TRANSIENT_CAUSES:
            return
        pieces: list[Any] = []  # which are views of any large arrays, where `dumps` would copy them
        pickle.dump(value, SimpleNamespace(write=pieces.append), 5)
        size = sum(memoryview(piece).nbytes for piece in pieces)
        limit = max(SMALL_BYTES, min(MAX_BYTES * SPARE, MAX_BYTES / 2 / batch))
        written = self.on_disk and is_on() and size <= limit
        if written:
            with contextlib.suppress(OSError):  # a full disk must not lose the result
                _write(key, pieces, size)
        if shared or not written:
            _remember(key, value if shared else b"".join(pieces), size)


def digests(values: Iterable[Any]) -> list[str | None]:
    """Give each value's key in the cache, or None for one that holds code or data of unknown form.

    An object with a `cache_key` method is known by what that returns.
    """
    seen: dict[int, tuple[Any, str]] = {}  # the value is held, so that its id is not used again

    def described(value: Any) -> str:
        if isinstance(value, PLAIN):
            return repr(value)
        if id(value) not in seen:
            text = " ".join([type(value).__name__, *map(described, _parts(value))])
            seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return seen[id(value)][1]

    keys = (attempt(described, (value, _code_digest())) for value in values)
    return [key if isinstance(key, str) else None for key in keys]


def digest(value: Any) -> str | None:
    """Give one value's key, as `digests` does."""
    return digests([value])[0]


def _parts(value: Any) -> Iterable[Any]:
    """List what determines a value, or raise `TypeError`."""
    if hasattr(value, "cache_key"):
        return value.cache_key()
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, pd.DataFrame):
        return [*value], value.attrs, pd.util.hash_pandas_object(value).to_numpy()
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if value.__module__.startswith("onh_toolkit."):  # the code's own digest covers these
        if inspect.isfunction(value) and not value.__closure__:
            return value.__module__, value.__qualname__
        if is_dataclass(value):
            return [getattr(value, each.name) for each in fields(value)]
    raise TypeError(f"no digest can follow {type(value)}")


def _remember(key: str | None, kept: Any, size: int) -> None:
    if size <= MEMORY_BYTES:
        with _memory_lock:
            _memory[os.environ.get("ONH_CACHE"), key] = kept, size


def _read(key: str) -> memoryview | None:
    try:
        stored = (folder() / "results" / key).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], memoryview(stored)[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def is_on() -> bool:
    return os.environ.get("ONH_CACHE", "").strip().lower() != "off"


def folder() -> Path:
    """Find the cache: `ONH_CACHE`, else the user's cache folder. Deleting it loses only time."""
    if os.environ.get("ONH_CACHE") and is_on():
        return Path(os.environ["ONH_CACHE"])
    return Path(platformdirs.user_cache_dir("onh-toolkit"))


def file_digest(path: Path) -> str:
    """Digest a file's content, which is read again only when the file has been touched."""
    stat = path.stat()
    return _content_digest(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _write(key: str, pieces: list[Any], size: int) -> None:
    """Write a result. A file that is half written fails its checksum."""
    results, checksum = folder() / "results", hashlib.sha256()
    size += checksum.digest_size
    if _room.get(results, 0) < size or not results.exists():
        results.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        results.mkdir(mode=0o700, exist_ok=True)
        _make_room(results, MAX_BYTES * (1 - SPARE) - size)
        _room[results] = MAX_BYTES * SPARE / (os.cpu_count() or 1) + size  # each worker's share
    _room[results] -= size
    for piece in pieces:
        checksum.update(piece)
    with (results / key).open("wb") as file:
        file.writelines([checksum.digest(), *pieces])


def _make_room(results: Path, kept_bytes: float) -> None:
    """Drop results by age times size, so that new images do not push out every eye's measures."""
    stored, now = [], time.time()
    for top, _, names in os.walk(results):
        for path in (f"{top}/{name}" for name in names):
            with contextlib.suppress(FileNotFoundError):  # another worker has just dropped it
                stat = os.stat(path)  # noqa: PTH116 (a Path for each costs more than the call)
                stored.append(((now - stat.st_mtime) * stat.st_size, stat.st_size, path))
    total = 0
    for _, size, path in sorted(stored):
        total += size
        if total > kept_bytes:
            Path(path).unlink(missing_ok=True)


@functools.lru_cache(maxsize=200_000)
def _content_digest(path: Path, stamp: tuple[int, ...]) -> str:
    limits.check_file(path, limits.MAX_SCAN_BYTES)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _code_digest() -> str:
    # Stricter than the version number, which a checkout keeps while its code changes.
    files = sorted(Path(__file__).parents[1].rglob("*"))
    code = [file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"]
    libraries = [version(name).encode() for name in LIBRARIES]
    return hashlib.sha256(b" ".join(code + libraries)).hexdigest()
