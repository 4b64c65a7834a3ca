"""What every reader returns, and the rules that they share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.scan import Array

CUBE_AXES = ("depth", "rows", "columns")


@dataclass(frozen=True)
class Reading:
    """A file's content as the camera saw it. Nothing else in a header leaves its reader.

    values, spacing: depths in mm with (dx, dy), or a cube[depth, row, column] with (dx, dy, dz).
    eye: the side, if the file tells it.
    """

    values: Array
    spacing: Any
    modality: str = "oct"
    eye: str | None = None
    reflectance: Array | None = None


def flipped(values: Array, flip: tuple[str, ...] | None) -> Array:
    """An image or a cube[depth, row, column] with the named axes reversed."""
    if values.ndim == 2 and "depth" in (flip or ()):
        raise ScanError("only a volume's depth can be flipped: for heights, make depth_mm negative")
    return np.flip(values, tuple(CUBE_AXES.index(axis) - 3 for axis in flip or ()))


def refuse_macula(is_macula: bool, evidence: str) -> None:
    if is_macula:
        raise ScanError(f"this is a scan of the macula, not of the optic disc: {evidence}")


def require_bytes(found: int, expected: int, of: str) -> None:
    if found != expected:
        fault = "truncated" if found < expected else "too long"
        raise ScanError(f"the file is {fault}: it has {found:,} bytes, but {of} takes {expected:,}")
