"""One disc outline for all of an eye's visits. Points are complex: x + iy."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from onh_toolkit.change.alignment import Alignment, find_cup
from onh_toolkit.change.frame import Frame, nan_mean
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.disc.outline import TYPICAL_RADIUS_MM, find_outline, outline_source
from onh_toolkit.disc.stereometry import RAYS, reach
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array, Scan

BEST_FIRST = ["user", "opening", "image"]


def shared_outline(
    scans: Sequence[Scan], laid: Sequence[Alignment], frame: Frame
) -> tuple[Array, str]:
    """The median of the scans' outlines, so that one that jumps has no say, and their source."""
    origin = min(map(outline_source, scans), key=BEST_FIRST.index)
    edges = []
    for scan, alignment in zip(scans, laid, strict=True):
        if outline_source(scan) == origin:
            with suppress(ScanError):
                edges.append(alignment.motion.inverse()(find_outline(scan) @ [1, 1j]))
    if not edges:
        depth = nan_mean(np.array([each.images[0] for each in laid]))
        cup = find_cup(frame, np.nan_to_num(depth), np.isfinite(depth))
        return cup + TYPICAL_RADIUS_MM * RAYS, "circle"
    middles = np.array([edge.mean() for edge in edges])
    centre = complex(np.median(middles.real), np.median(middles.imag))
    radii = np.median([reach(edge - centre, RAYS) for edge in edges], axis=0)
    return centre + radii * RAYS, origin


def with_outline(scans: LazyScans, laid: Sequence[Alignment], edge: Array | None) -> LazyScans:
    """The scans, each with the outline where it lies in that scan."""
    if edge is None:
        return scans
    corrections = {}
    for id, alignment in zip(scans.ids, laid, strict=True):
        own = alignment.motion(edge)
        outline = np.column_stack([own.real, own.imag]).round(5).tolist()
        corrections[id] = {**scans.corrections.get(id, {}), "outline": outline}
    return LazyScans(scans.sources, scans.cache, corrections)
