"""The one cache: results under a digest of their inputs, the toolkit's code and its libraries."""

import contextlib
import functools
import hashlib
import os
import pickle
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from importlib.metadata import version
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, NamedTuple

import cachetools
import platformdirs

from onh_toolkit.io import limits

MAX_BYTES = 2 * 2**30
MEMORY_BYTES = (150 if parent_process() else 500) * 2**20  # joblib restarts a worker that swells
SMALL_BYTES = 200_000
SPARE = 0.1  # the share of `MAX_BYTES` left free, for what is written before the next count
LIBRARIES = [
    *["numpy", "scipy", "pandas", "scikit-learn", "scikit-image", "statsmodels", "pywavelets"],
    *["pillow", "tifffile", "plotly"],
]

# Dropping at random keeps a part of a batch that is too large; dropping the oldest keeps none.
_memory: Any = cachetools.RRCache(MEMORY_BYTES, getsizeof=lambda entry: entry.size)
_memory_lock = threading.Lock()  # panels train in the background
_room: dict[Path, float] = {}


class _Entry(NamedTuple):
    """`kept` is a large value itself, which saves copying it. Any other stays pickled."""

    kept: Any
    size: int


@dataclass(frozen=True)
class Cache:
    """Results on the disk; or in memory, without `on_disk` or where ONH_CACHE is "off".

    A `large` value stays in memory too, where it is shared, so nobody may change it. Past
    `SMALL_BYTES` it is written only if it is one of a `batch` that would fill under half the cache.
    """

    on_disk: bool = True

    def get(self, key: Hashable, large: bool = False) -> Any:
        """What was stored under the key; None if it is absent or damaged."""
        with _memory_lock:
            entry = _memory.get((os.environ.get("ONH_CACHE"), key))
        if entry:
            return entry.kept if large else pickle.loads(entry.kept)
        content = _read(key) if self.on_disk and is_on() else None
        if content is None:
            return None
        value = pickle.loads(content)
        if large:
            _remember(key, _Entry(value, len(content)))
        return value

    def put(self, key: Hashable, value: Any, large: bool = False, batch: int = 0) -> None:
        content = pickle.dumps(value, 5)
        limit = MAX_BYTES * SPARE
        if large:
            limit = max(SMALL_BYTES, min(limit, MAX_BYTES / 2 / batch) if batch else 0)
        written = self.on_disk and is_on() and len(content) <= limit
        if written:
            with contextlib.suppress(OSError):  # a full disk must not lose the result
                _write(key, content)
        if large or not written:
            _remember(key, _Entry(value if large else content, len(content)))

    def __contains__(self, key: Hashable) -> bool:
        with _memory_lock:
            if (os.environ.get("ONH_CACHE"), key) in _memory:
                return True
        return self.on_disk and is_on() and (folder() / "results" / _name(key)).exists()


def is_on() -> bool:
    return os.environ.get("ONH_CACHE", "").strip().lower() != "off"


def folder() -> Path:
    """`ONH_CACHE`, else the user's cache folder. Deleting it loses only time."""
    if os.environ.get("ONH_CACHE") and is_on():
        return Path(os.environ["ONH_CACHE"])
    return Path(platformdirs.user_cache_dir("onh-toolkit"))


def file_digest(path: Path) -> str:
    """A digest of a file's content, read again only when the file has been touched."""
    stat = path.stat()
    return _content_digest(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _remember(key: Hashable, entry: _Entry) -> None:
    if entry.size <= MEMORY_BYTES:
        with _memory_lock:
            _memory[os.environ.get("ONH_CACHE"), key] = entry


def _read(key: Hashable) -> memoryview | None:
    try:
        stored = (folder() / "results" / _name(key)).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], memoryview(stored)[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write(key: Hashable, content: bytes) -> None:
    """A file that is half written fails its checksum, so it needs no other care."""
    results, size = folder() / "results", len(content) + 32
    if _room.get(results, 0) < size or not results.exists():
        results.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        results.mkdir(mode=0o700, exist_ok=True)
        _drop_oldest(results, MAX_BYTES * (1 - SPARE) - size)
        _room[results] = MAX_BYTES * SPARE / (os.cpu_count() or 1) + size  # each worker's share
    _room[results] -= size
    with (results / _name(key)).open("wb") as file:
        file.writelines([hashlib.sha256(content).digest(), content])


def _drop_oldest(results: Path, kept_bytes: float) -> None:
    stored = []
    for top, _, names in os.walk(results):
        for path in (f"{top}/{name}" for name in names):
            with contextlib.suppress(FileNotFoundError):  # another worker has just dropped it
                stat = os.stat(path)  # noqa: PTH116 (a Path for each costs more than the call)
                stored.append((stat.st_mtime, stat.st_size, path))
    total = 0
    for _, size, path in sorted(stored, reverse=True):
        total += size
        if total > kept_bytes:
            Path(path).unlink(missing_ok=True)


def _name(key: Hashable) -> str:
    return hashlib.sha256(repr((_code_digest(), key)).encode()).hexdigest()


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
