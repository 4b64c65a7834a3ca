"""The largest inputs that are read. Each is checked from a header, before memory is taken."""

import math
from collections.abc import Sequence
from pathlib import Path

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import MAX_SIDE

MB = 2**20
MAX_VOXELS = 2**31
MAX_SCAN_BYTES = 4096 * MB
MAX_TEXT_BYTES = 256 * MB  # a table (unzipped, if xlsx), a text matrix or XML
MAX_MANIFEST_BYTES = MB
MAX_ROWS = 200_000
MAX_CELLS = 20_000_000


def check(count: int, limit: int, unit: str) -> None:
    """Refuse a count over its limit."""
    if count > limit:
        raise OnhError(f"too large: {count:,} is past the limit of {limit:,} {unit}")


def check_file(path: Path, limit: int) -> None:
    """Refuse a file that is absent, empty or over `limit` bytes."""
    if not path.is_file():
        raise OnhError("this is no file" if path.exists() else f"file not found in {path.parent}")
    if not (size := path.stat().st_size):
        raise OnhError("the file is empty")
    check(size, limit, "bytes")


def check_length(found: int, expected: int, of: str) -> None:
    """Refuse a file whose size in bytes is not what its content takes."""
    if found != expected:
        fault = "truncated" if found < expected else "too long"
        raise OnhError(f"the file is {fault}: it has {found:,} bytes, but {of} takes {expected:,}")


def check_shape(shape: Sequence[int], item_bytes: int = 1) -> None:
    """Refuse an array that is too large."""
    check(max(shape, default=0), MAX_SIDE, "samples a side")
    check(math.prod(shape), MAX_VOXELS, "samples")
    check(math.prod(shape) * item_bytes, MAX_SCAN_BYTES, "bytes")
