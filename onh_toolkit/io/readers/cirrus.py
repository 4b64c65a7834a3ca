"""Zeiss Cirrus .img: a headerless cube, whose name tells the eye and the kind of scan."""

import math
import re
from pathlib import Path

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.names import side_in_name
from onh_toolkit.io.readers.reading import STACK_AXES, Grid, refuse_macula, require_bytes, upright

STORED_SHAPE = (200, 1024, 200)
SPACING_MM = (6 / 200, 6 / 200, 2 / 1024)


def read_cirrus(path: Path, settings: ScanSettings) -> Grid:
    """The Optic Disc Cube 200 x 200."""
    name = path.stem.lower()
    refuse_macula("macula" in name, "its name says so")
    require_bytes(path.stat().st_size, math.prod(STORED_SHAPE), "a Cirrus 200 x 200 cube")
    if not re.search("optic.?disc", name) and settings.centre != "disc":
        raise ScanError(
            "the name does not say Optic Disc, and a macular cube has the same size: "
            "if it shows the disc, give `centre: disc`"
        )
    if settings.flip is None:
        raise ScanError(
            "Cirrus exports differ in the direction of their axes: give `flip` as none or any of "
            "[depth, rows, columns], and look at the result with `onh check`"
        )
    cube = np.fromfile(path, np.uint8).reshape(STORED_SHAPE)
    return Grid(upright(cube, STACK_AXES, settings.flip), SPACING_MM, eye=side_in_name(name))
