"""Whether a column that is named like a setting holds one: `Centre` may list London and Leeds."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.names import Folder
from onh_toolkit.io.outlines import names_file
from onh_toolkit.io.readers.bundles import BUNDLES, holds_array
from onh_toolkit.io.text import BLANKS, folded, parse_number

_DEVICE = re.compile(r"hrt|oct|slo|gdx|spectralis|cirrus|topcon|stereo|synthetic|unspecified")
_PATH = re.compile(r"(?i).*\.(np[yz]|mat|txt|[ct]sv|asc|dat|json|png|bmp|tiff?|jpe?g|raw|bin)")
MAX_STEP_MM = 0.1  # of a voxel or a grey level; a cup is deeper
FILES_TO_OPEN = 5


def holds_setting(
    name: str, cells: pd.Series, files: pd.Series, shared: ScanSettings, folder: Folder
) -> bool:
    """Whether half of the column's cells or more are values of the setting.

    The others then fail their own rows. A name such as `pixel_mm` has no other meaning.
    """
    filled = cells[~cells.map(folded).isin([*BLANKS, "none", "-"])]
    if filled.empty:
        return name == "flip"  # where none is an answer
    if name in ("missing", "depth_mm") and files.eq("").all():
        return False
    if name == "array":
        rows = list(zip(filled, files[filled.index], strict=True))
        bundles = [(cell, file) for cell, file in rows if file.lower().endswith(BUNDLES)]
        return any(_is_in_bundle(cell, file, folder) for cell, file in bundles[:FILES_TO_OPEN])
    if name == "missing":  # 0, 1, 2... count something
        return all(map(_is_filler, filled.unique()))
    tests: dict[str, Callable[[str], object]] = {
        "centre": lambda cell: _parsed("centre", cell),
        "flip": lambda cell: _parsed("flip", cell),
        "axes": lambda cell: _parsed("axes", cell),
        "shape": lambda cell: len(shape := _parsed("shape", cell) or ()) > 1 and min(shape) >= 8,
        "dtype": _is_dtype,
        "modality": lambda cell: _is_modality(cell, shared),
        "depth_mm": lambda cell: shared.depth_mm is None or _is_step(cell),
        "outline": lambda cell: _is_path(cell, folder) or _is_points(cell),
        "reflectance": lambda cell: _is_path(cell, folder),
        "positions": lambda cell: _is_path(cell, folder),
        "bscans": lambda cell: "*" in cell,
    }
    if name not in tests:
        return True
    verdicts = {cell: bool(tests[name](cell)) for cell in filled.unique()}
    return bool(filled.map(verdicts).mean() >= 0.5)


def _parsed(name: str, cell: str) -> tuple[int, ...] | None:
    with contextlib.suppress(OnhError):
        return getattr(ScanSettings.checked({name: cell}), name)
    return None


def _is_filler(cell: str) -> bool:
    values = _parsed("missing", re.sub(r"^(-?\d+),(0+|9+)$", r"\1.\2", cell))
    return values is not None and not any(0 < value < 99 for value in values)


def _is_step(cell: str) -> bool:
    with contextlib.suppress(ValueError):
        step = abs(parse_number(cell, {".", ","}))
        return step <= MAX_STEP_MM or step == 1
    return True


def _is_dtype(cell: str) -> bool:
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        return len(cell) > 1 and np.dtype(cell).kind in "uif"
    return False


def _is_modality(cell: str, shared: ScanSettings) -> bool:
    # With none in the manifest, any word may be a device's, and devices must be kept apart.
    if shared.modality is None:
        return True
    return folded(cell) == folded(shared.modality) or bool(_DEVICE.search(folded(cell)))


def _is_path(cell: str, folder: Folder) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return bool(_PATH.fullmatch(cell)) or folder.find(cell).is_file()
    return False


def _is_points(cell: str) -> bool:
    return not names_file(cell) and len(re.findall(r"[\d.]+", cell)) >= 6


def _is_in_bundle(name: str, file: str, folder: Folder) -> bool:
    with contextlib.suppress(Exception):  # reading the scan names any damage
        return holds_array(folder.find(file), name)
    return False
