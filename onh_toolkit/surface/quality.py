"""What makes a depth map unusable for any method."""

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.scan import Scan

MAX_DEPTH_RANGE_MM = 5.0
MIN_VALID_SHARE = 0.5
CENTRAL_MM = 2.9


def check_scan(scan: Scan) -> None:
    """Raise `ScanError` for too many holes near the middle, or for depths that no eye has."""
    rows, columns = scan.depth.shape
    down, across = max(1, rows // 48) | 1, max(1, columns // 48) | 1
    sample = scan.depth[::down, ::across]
    valid = ~np.isnan(sample)
    middle = [np.abs(axis) < CENTRAL_MM / 2 for axis in (scan.y[::down], scan.x[::across])]
    require_valid(valid[middle[0]][:, middle[1]].mean(), "the middle of the image")
    depths = np.sort(sample[valid])
    span = depths[-1 - len(depths) // 200] - depths[len(depths) // 200]
    if span > MAX_DEPTH_RANGE_MM:
        raise ScanError(
            f"the depths span {span:.4g} mm, but an eye's span under {MAX_DEPTH_RANGE_MM:g} mm: "
            "are they in µm or grey levels, or is a filler value not declared as missing?"
        )
    if 0 < span < 0.004:
        raise ScanError(
            f"the depths span only {span:.2g} mm: is the depth scale 1000 times too small?"
        )


def require_valid(share: float, where: str) -> None:
    if share < MIN_VALID_SHARE:
        raise ScanError(f"too many holes: only {share:.0%} of {where} has a depth")
