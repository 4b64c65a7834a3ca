"""What makes a depth map unusable for any method."""

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause

MAX_DEPTH_RANGE_MM = 5.0
MIN_VALID_SHARE = 0.5
CENTRAL_MM = 2.9
MIN_WIDTH_MM = 2.0
MAX_PIXEL_MM = 0.3


def check_scan(scan: Scan) -> None:
    """Raise `ScanError` for a grid that cannot show a cup, too many holes, or absurd depths."""
    if scan.width_mm < MIN_WIDTH_MM:
        raise ScanError(
            f"the image is {scan.width_mm:.1f} mm across, but a disc and its rim need "
            f"{MIN_WIDTH_MM:g}: is the pixel size right?",
            Cause.SCALE,
        )
    if max(scan.spacing) > MAX_PIXEL_MM:
        raise ScanError(
            f"pixels of {max(scan.spacing):.2f} mm cannot show a cup; "
            f"the limit is {MAX_PIXEL_MM:g}",
            Cause.SCALE,
        )
    rows, columns = (np.flatnonzero(np.abs(axis) < CENTRAL_MM / 2) for axis in (scan.y, scan.x))
    middle = scan.depth[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    require_valid(1 - np.count_nonzero(np.isnan(middle)) / middle.size, "the middle of the image")
    span = np.fmax.reduce(scan.depth, axis=None) - np.fmin.reduce(scan.depth, axis=None)
    if span > MAX_DEPTH_RANGE_MM:
        raise ScanError(
            f"the depths span {span:.4g} mm, but an eye's span under {MAX_DEPTH_RANGE_MM:g} mm: "
            "are they in µm or grey levels, or is a filler value not declared as missing?",
            Cause.SCALE,
        )
    if 0 < span < 0.004:
        raise ScanError(
            f"the depths span only {span:.2g} mm: is the depth scale 1000 times too small?",
            Cause.SCALE,
        )


def require_valid(share: float, where: str) -> None:
    if share < MIN_VALID_SHARE:
        raise ScanError(f"too many holes: only {share:.0%} of {where} has a depth", Cause.HOLES)
