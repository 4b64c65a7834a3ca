"""Results kept on disk under a digest of everything that determines them."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

import platformdirs

from onh_toolkit.io.output import write_atomically

MAX_BYTES = 2 * 2**30


def folder() -> Path:
    """`ONH_CACHE`, else the user's cache folder. Deleting it loses only time."""
    return Path(os.environ.get("ONH_CACHE") or platformdirs.user_cache_dir("onh-toolkit"))


def key(*parts: str) -> str:
    """A digest of the parts and of the toolkit's own code."""
    return hashlib.sha256(repr((_code_digest(), parts)).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """A digest of a file's content, read again only when the file has been touched."""
    stat = path.stat()
    return _content_digest(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def read(key: str) -> bytes | None:
    """What was stored under the key, unless it is absent or damaged."""
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):  # a full or read-only disk must not lose the result
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if len(content) > 100_000:
            _make_room(folder())
        write_atomically(_path(key), hashlib.sha256(content).digest() + content)


@functools.cache
def _make_room(top: Path) -> None:
    """Once a run, drop the oldest results that are over the limit."""
    stored = {path: path.stat() for path in top.glob("results/??/*")}
    total = 0
    for path in sorted(stored, key=lambda path: -stored[path].st_mtime):
        total += stored[path].st_size
        if total > MAX_BYTES:
            path.unlink()


def _path(key: str) -> Path:
    return folder() / "results" / key[:2] / key


@functools.lru_cache(maxsize=200_000)
def _content_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _code_digest() -> str:
    # Stricter than the version number, which a checkout keeps while its code changes.
    files = sorted(Path(__file__).parents[1].rglob("*"))
    code = (file.read_bytes() for file in files if file.is_file() and file.suffix != ".pyc")
    return hashlib.sha256(b"".join(code)).hexdigest()
