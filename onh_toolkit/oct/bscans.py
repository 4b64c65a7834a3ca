"""A scan's B-scans as they were recorded, to be cut in any direction."""

from dataclasses import dataclass

import numpy as np

from onh_toolkit.oct.layout import Layout
from onh_toolkit.oct.tissue import Tissue
from onh_toolkit.scan import Array


@dataclass(frozen=True, eq=False)
class BScans:
    """Brightness (depth, B-scans, A-scans), and how much deeper eye motion put each B-scan."""

    values: Array
    depth_mm: float
    layout: Layout
    offsets: Array

    def __call__(self) -> "BScans":
        """Serves as the `read_bscans` of a scan that holds its B-scans in memory."""
        return self
