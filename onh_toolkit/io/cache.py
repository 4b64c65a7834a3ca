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
from pathlib import Path
from typing import Any

import cachetools
import platformdirs

from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import write_atomically

MAX_BYTES = 2 * 2**30
MEMORY_BYTES = 500 * 2**20
SMALL_BYTES = 200_000
SPARE = 0.1  # the share of `MAX_BYTES` left free, for what is written before the next count
LIBRARIES = [
    *["numpy", "scipy", "pandas", "scikit-learn", "scikit-image", "statsmodels", "pywavelets"],
    *["pillow", "tifffile", "plotly"],
]

# Dropping at random keeps a part of a batch that is too large; dropping the oldest keeps none.
_memory: Any = cachetools.RRCache(MEMORY_BYTES, getsizeof=len)
_memory_lock = threading.Lock()  # panels train in the background
_room: dict[Path, float] = {}


@dataclass(frozen=True)
class Cache:
    """Recent results are in memory. With `on_disk`, and unless ONH_CACHE is "off", they last."""

    on_disk: bool = True

    def get(self, key: Hashable) -> Any:
        """What was stored under the key; None if it is absent or damaged."""
        path = _path(key)
        with _memory_lock:
            content = _memory.get(path)
        if content is None and self.on_disk and is_on():
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                    content = stored[32:]
        return None if content is None else pickle.loads(content)

    def put(self, key: Hashable, value: Any, durable: bool = True) -> None:
        """Store a value. One that is not `durable` goes to the disk only if it is small."""
        path, content = _path(key), pickle.dumps(value, 5)
        if self.on_disk and is_on() and (durable or len(content) <= SMALL_BYTES):
            with contextlib.suppress(OSError, OnhError):  # a full disk must not lose the result
                _write(path, hashlib.sha256(content).digest() + content)
        if len(content) <= MEMORY_BYTES:
            with _memory_lock:
                _memory[path] = content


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


def _write(path: Path, content: bytes) -> None:
    top, allowance = folder(), MAX_BYTES * SPARE / (os.cpu_count() or 1)
    if len(content) > MAX_BYTES * SPARE:
        return
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _room.get(top, 0) < len(content):  # every worker counts for itself
        _drop_oldest(top, MAX_BYTES * (1 - SPARE) - len(content))
        _room[top] = allowance + len(content)
    _room[top] -= len(content)
    write_atomically(path, content)


def _drop_oldest(top: Path, kept_bytes: float) -> None:
    stored = {path: path.stat() for path in top.glob("results/??/[!.]*")}
    total = 0
    for path in sorted(stored, key=lambda path: -stored[path].st_mtime):
        total += stored[path].st_size
        if total > kept_bytes:
            path.unlink(missing_ok=True)


def _path(key: Hashable) -> Path:
    name = hashlib.sha256(repr((_code_digest(), key)).encode()).hexdigest()
    return folder() / f"results/{name[:2]}/{name}"


@functools.lru_cache(maxsize=200_000)
def _content_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _code_digest() -> str:
    # Stricter than the version number, which a checkout keeps while its code changes.
    files = sorted(Path(__file__).parents[1].rglob("*"))
    code = [file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc"]
    libraries = [version(name).encode() for name in LIBRARIES]
    return hashlib.sha256(b" ".join(code + libraries)).hexdigest()
