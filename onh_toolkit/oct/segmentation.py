"""From B-scans to surfaces. All is found in them as they lie, and only then aligned and gridded."""

from dataclasses import replace

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import LIKELY_RADIUS, centroid, find_circle, reach
from onh_toolkit.eye.images import fill_holes
from onh_toolkit.eye.topography import Array, Topography, checked_image, checked_spacing
from onh_toolkit.oct.bscans import BScans
from onh_toolkit.oct.faults import summarise
from onh_toolkit.oct.ilm import find_ilm, slabs
from onh_toolkit.oct.layers import sharpen_membrane, trace_fibres, trace_membrane
from onh_toolkit.oct.layout import Layout, Raster
from onh_toolkit.oct.opening import RAYS, Rays, find_opening, hole_in
from onh_toolkit.oct.pooling import pool_membrane
from onh_toolkit.oct.tissue import Tissue

Layers = dict[str, Array]  # depths (B-scans, A-scans) by name

TRACEABLE_PIXEL_MM = 0.06  # A-scans further apart are pooled
# The glow in front of the retina tips deep voxels early, which makes every thickness too great by
# this share of a voxel. The membrane is raised by as much.
COARSE_THICKNESS_BIAS = 0.1
ALIGNED_MM = 0.004  # a device's raster that jitters less than this needs no aligning
THINNEST_RETINA_MM = 0.1


def segment(
    values: Array | None, depth_mm: float, layout: Layout, given: Layers, light: Array | None = None
) -> Topography:
    """Make a right eye's scan from brightness (depth, B-scans, A-scans) and a device's layers.

    `light` is a fundus image on the layout's grid, which takes the place of the reflectance.
    """
    tissue = None if values is None else Tissue.of(values, depth_mm)
    if tissue is None or "ilm" in given:
        ilm, above = given["ilm"], given["ilm"] <= 0
        # Blanked images take nothing from a device's layers.
        tissue = tissue if tissue and tissue.signal.any() else None
    else:
        ilm, above = find_ilm(tissue, (layout.gap_mm, layout.pixel_mm))
    offsets = layout.offsets(ilm)[:, None]
    jitter = np.abs(np.diff(offsets, 2, axis=0)).mean()
    if "ilm" in given and isinstance(layout, Raster) and jitter < ALIGNED_MM:
        offsets = np.zeros_like(offsets)
    images = {} if tissue is None else layout.images(slabs(tissue, ilm))
    depth = layout.on_grid(ilm - offsets)
    if light is not None:
        images["reflectance"] = checked_image("reflectance", light, depth.shape)
    bscans = None if values is None else BScans(values, depth_mm, layout, offsets[:, 0])
    spacing = checked_spacing(*layout.grid)
    scan = Topography(depth.astype(float), spacing, images=images, read_bscans=bscans)
    layers = {name: layer for name, layer in given.items() if name != "ilm"}
    if np.isnan(ilm).all() or (tissue is None and not layers):
        return scan

    try:
        centre, radius = (disc := find_circle(scan)).centre, disc.radius
    except ScanError:
        centre, radius = 0j, LIKELY_RADIUS
    rays = Rays(layout, centre, radius, sharp=True)
    edge = hole_in(rays, layers["bm"]) if "bm" in layers else None
    if tissue is None:
        return _with_layers(scan, layout, offsets, layers, edge)

    from_centre, seen = np.abs(layout.points - centre), np.isfinite(ilm)
    from_disc = np.where(seen, from_centre - radius, -np.inf)
    ilm = fill_holes(ilm - offsets) + offsets
    signal = summarise(tissue, ilm, above, from_centre, from_disc)
    coarse = not tissue.resolved or layout.pixel_mm > TRACEABLE_PIXEL_MM
    raster = layout if coarse and isinstance(layout, Raster) else None
    if "bm" in given:
        membrane = fill_holes(given["bm"] - offsets) + offsets
    else:
        if raster:
            membrane = pool_membrane(tissue, raster, ilm, offsets, from_disc)
        else:
            membrane = trace_membrane(tissue, ilm, layout.pixel_mm)
        if tissue.resolved:
            membrane = sharpen_membrane(tissue, membrane, layout.blur)
        around = (membrane - ilm)[(from_disc > 0.3) & (from_disc < 1.2)]
        if not around.size or np.quantile(around, 0.25) < THINNEST_RETINA_MM:
            return _with_layers(replace(scan, signal=signal), layout, offsets, layers, None)
        bias = 0 if tissue.resolved or "ilm" in given else COARSE_THICKNESS_BIAS * tissue.step
        layers["bm"] = np.where(seen | (from_centre < radius), membrane - bias, np.nan)
    if edge is None:
        edge, contrast = find_opening(tissue, replace(rays, sharp=not raster), ilm, membrane)
        signal = replace(signal, edge=contrast)
    if tissue.resolved and "rnfl" not in given:
        fibres = trace_fibres(tissue, ilm, membrane, layout.pixel_mm, layout.blur)
        layers["rnfl"] = np.where(seen, fibres, np.nan)
    return _with_layers(replace(scan, signal=signal), layout, offsets, layers, edge)


def _with_layers(
    scan: Topography, layout: Layout, offsets: Array, layers: Layers, edge: Array | None
) -> Topography:
    """Add the layers. The membrane is made to span its opening, and the fibres to end there."""
    aligned = {name: layer - offsets for name, layer in layers.items()}
    grids = layout.images(aligned)
    if edge is None:
        return replace(scan, layers=grids)
    centre, _ = centroid(edge)
    radii = reach(edge - centre, RAYS)
    # The membrane's very tip is uncertain, so its depth is carried in from just outside.
    near, far = layout.at(aligned["bm"], centre + RAYS * (radii + np.array([[0.05], [0.15]])))
    depth = near + (near - far) / 2
    if (known := np.isfinite(depth)).mean() < 0.6:
        return replace(scan, layers=grids)

    def depth_towards(points: Array) -> Array:
        return np.interp(np.angle(points), np.angle(RAYS[known]), depth[known], period=2 * np.pi)

    offset, ends = layout.grid_points - centre, depth_towards(RAYS)
    box = np.abs(offset) < radii.max()
    share = np.abs(offset[box]) / reach(RAYS * radii, offset[box])
    span = ends.mean() + share * (depth_towards(offset[box]) - ends.mean())
    for name, grid in grids.items():
        grid[box] = np.where(share < 1, span if name == "bm" else np.nan, grid[box])
    points = centre + RAYS * radii
    return replace(scan, layers=grids, opening=np.column_stack([points.real, points.imag, ends]))
