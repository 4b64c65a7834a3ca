"""Whether a column that is named like a setting holds one: `Centre` may list London and Leeds."""

import contextlib
import os
import re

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
    verdicts = {cell: _is_value(name, cell, shared, folder) for cell in filled.unique()}
    return bool(filled.map(verdicts).mean() >= 0.5)


def _is_value(name: str, cell: str, shared: ScanSettings, folder: Folder) -> bool:
    match name:
        case "centre" | "flip" | "axes":
            return bool(_parsed(name, cell))
        case "shape":
            shape = _parsed(name, cell) or ()
            return len(shape) > 1 and min(shape) >= 8
        case "dtype":
            return _is_dtype(cell)
        # With none in the manifest, any word may be a device's, and devices must be kept apart.
        case "modality" if shared.modality:
            return folded(cell) == folded(shared.modality) or bool(_DEVICE.search(folded(cell)))
        case "depth_mm" if shared.depth_mm:
            return _is_step(cell)
        case "outline" if not names_file(cell):
            return len(re.findall(r"[\d.]+", cell)) >= 6  # three points
        case "outline" | "reflectance" | "positions":
            is_file = os.path.isfile(folder.find(cell))  # noqa: PTH113 (Path raises for long text)
            return is_file or bool(_PATH.fullmatch(cell))
        case "bscans":
            return "*" in cell
    return True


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


def _is_in_bundle(name: str, file: str, folder: Folder) -> bool:
    with contextlib.suppress(Exception):  # reading the scan names any damage
        return holds_array(folder.find(file), name)
    return False
