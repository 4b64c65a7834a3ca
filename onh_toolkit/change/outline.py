"""One disc outline for all of an eye's visits. Points are complex: x + iy."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onh_toolkit.change.alignment import Alignment
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.disc.stereometry import RAYS
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import (
    TYPICAL_RADIUS_MM,
    find_outline,
    outline_source,
    reach,
    rough_centre,
)
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array

BEST_FIRST = ["user", "opening", "image"]


def shared_outline(scans: Sequence[Scan], laid: Sequence[Alignment]) -> tuple[Array, str]:
    """The median of the scans' outlines, so that one that jumps has no say, and their source."""
    origin = min(map(outline_source, scans), key=BEST_FIRST.index)
    edges = []
    for scan, alignment in zip(scans, laid, strict=True):
        if outline_source(scan) == origin:
            with suppress(ScanError):
                edges.append(alignment.motion.inverse()(find_outline(scan) @ [1, 1j]))
    if not edges:
        return complex(*rough_centre(scans[0])) + TYPICAL_RADIUS_MM * RAYS, "circle"
    middles = np.array([edge.mean() for edge in edges])
    centre = complex(np.median(middles.real), np.median(middles.imag))
    radii = np.median([reach(edge - centre, RAYS) for edge in edges], axis=0)
    return centre + radii * RAYS, origin


def with_outline(scans: LazyScans, laid: Sequence[Alignment], edge: Array) -> LazyScans:
    """Give each scan the shared outline, where it lies in that scan."""
    sources = []
    for source, alignment in zip(scans.sources, laid, strict=True):
        own = alignment.motion(edge)
        outline = np.column_stack([own.real, own.imag]).round(5).tolist()
        sources.append(replace(source, corrections={**source.corrections, "outline": outline}))
    return LazyScans(sources, scans.cache)
