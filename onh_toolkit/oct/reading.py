"""From B-scans to a `Scan`: the surfaces, Bruch's membrane opening, and one upright grid."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onh_toolkit.disc.centre import TYPICAL_RADIUS, find_disc
from onh_toolkit.errors import ScanError
from onh_toolkit.oct.bscans import BScans
from onh_toolkit.oct.faults import summarise
from onh_toolkit.oct.ilm import find_ilm, slabs
from onh_toolkit.oct.layers import sharpen_membrane, trace_fibres, trace_membrane
from onh_toolkit.oct.layout import Layout, Raster, arrange, cube_layout
from onh_toolkit.oct.opening import RAYS, find_opening, hole_in, on_rays
from onh_toolkit.oct.pooling import pool_membrane
from onh_toolkit.oct.tissue import Tissue
from onh_toolkit.scan import FILLER, Array, Scan, checked_spacing
from onh_toolkit.surface.grid import fill_holes

LAYERS = ("ilm", "bm", "rnfl")
TRACEABLE_PIXEL_MM = 0.06  # A-scans further apart are pooled
# The glow in front of the retina tips deep voxels early: real B-scans, thinned to 94 µm, put the
# ILM this share of a voxel too high. The membrane is raised likewise, which keeps thickness true.
COARSE_ILM_BIAS = 0.2
ALIGNED_MM = 0.004  # a device's B-scans that jitter less than this need no aligning
OUTSIDE_WITHIN_MM = 3.0


def read_cube(cube: Array, spacing: tuple[float, float, float]) -> Scan:
    """The scan of a right eye's cube[depth, row, column]."""
    lateral = checked_spacing(cube.shape[1:], spacing[:2])
    scan = _segment(cube, spacing[2], cube_layout(cube.shape[1:], lateral), {})
    return replace(scan, spacing=lateral)


def read_bscans(
    images: ArrayLike | None,
    lines: ArrayLike,
    depth_mm: float,
    mirror: int,
    layers: Mapping[str, ArrayLike],
    reflectance: ArrayLike | Callable[[Array, Array], Array] | None,
) -> Scan:
    """The scan of `Scan.from_bscans`' arguments, whose x is multiplied by `mirror`."""
    ends = np.asarray(lines, float)
    if ends.ndim != 3 or ends.shape[1:] != (2, 2) or not (ends.size and np.isfinite(ends).all()):
        raise ScanError("`lines` must be (n, 2, 2): each B-scan's start and end, x and y in mm")
    stack = _stacked(images, len(ends))
    given = _checked_layers(layers, len(ends), None if stack is None else stack.shape[2])
    if stack is None and "ilm" not in given:
        raise ScanError("there are no images, and no `ilm` among the layers")
    width = given["ilm"].shape[1] if stack is None else stack.shape[2]
    arrangement = arrange(*(ends @ np.array([mirror, 1j])).T, width)
    layout = arrangement.layout
    checked_spacing(*layout.grid)
    if "ilm" in given and stack is not None and not stack.any():
        stack = None
    values = None if stack is None else arrangement.sort(stack).transpose(1, 0, 2)
    given = {name: arrangement.sort(layer) for name, layer in given.items()}
    light = None
    if callable(reflectance):
        points = layout.grid_points + arrangement.origin
        light = reflectance(mirror * points.real, points.imag)
    elif reflectance is not None:
        if np.shape(reflectance) != (len(ends), width):
            raise ScanError(f"`reflectance` must have a value for each A-scan: {len(ends), width}")
        light = layout.on_grid(arrangement.sort(np.asarray(reflectance, float)))
    return _segment(values, depth_mm, layout, given, light)


def _segment(
    values: Array | None,
    depth_mm: float,
    layout: Layout,
    given: Mapping[str, Array],
    light: Array | None = None,
) -> Scan:
    """Everything is found in the B-scans as they lie, and only then aligned and gridded."""
    tissue = None if values is None else Tissue.of(values, depth_mm)
    if tissue is None or "ilm" in given:
        ilm = given["ilm"]
        above = ilm <= 0
    else:
        ilm, above = find_ilm(tissue, (layout.gap_mm, layout.pixel_mm))
    offsets = layout.offsets(ilm)
    if "ilm" in given and np.abs(np.diff(offsets, 2)).mean() < ALIGNED_MM and _is_raster(layout):
        offsets = np.zeros_like(offsets)
    images = {} if tissue is None else slabs(tissue, ilm)
    images = {name: layout.on_grid(image) for name, image in images.items()}
    if light is not None:
        images["reflectance"] = light
    depth = layout.on_grid((ilm - offsets[:, None]).astype(np.float32 if tissue else float))
    scan = Scan.from_arrays(depth, layout.grid[1], "OD", images=images)
    if values is not None:
        scan = replace(scan, read_bscans=BScans(values, depth_mm, layout, offsets))
    if np.isnan(ilm).all() or (tissue is None and len(given) == 1):
        return scan

    disc = _rough_disc(scan)
    surface = fill_holes(ilm - offsets[:, None]) + offsets[:, None]
    from_centre = np.abs(layout.points - complex(*disc[:2]))
    from_disc = np.where(np.isnan(ilm), -np.inf, from_centre - disc[2])
    layers = {name: layer for name, layer in given.items() if name != "ilm"}
    edge = hole_in(layout, layers["bm"], disc) if "bm" in layers else None
    if tissue is not None:
        outside = float(above[from_centre < OUTSIDE_WITHIN_MM].mean())
        scan = replace(scan, signal=summarise(tissue, surface, from_disc > 0.3, outside))
        traced = not _is_raster(layout) or (
            tissue.resolved and layout.pixel_mm <= TRACEABLE_PIXEL_MM
        )
        if "bm" in layers:
            membrane = fill_holes(layers["bm"] - offsets[:, None]) + offsets[:, None]
        else:
            membrane = _find_membrane(tissue, layout, surface, offsets, from_disc, traced)
            bias = 0 if tissue.resolved or "ilm" in given else COARSE_ILM_BIAS * tissue.step
            layers["bm"] = np.where(np.isnan(ilm) & (from_centre > disc[2]), np.nan, membrane - bias)
        around = (from_disc > 0.3) & (from_disc < 1.2)
        if "bm" not in given and not _is_retina((membrane - surface)[around]):
            del layers["bm"]
            return replace(scan, **_gridded(layout, {k: v - offsets[:, None] for k, v in layers.items()}, None))
        if edge is None:
            edge = find_opening(tissue, layout, surface, membrane, disc, traced)
        if tissue.resolved and "rnfl" not in layers:
            fibres = trace_fibres(tissue, surface, membrane, layout.pixel_mm, _blur(layout))
            layers["rnfl"] = np.where(np.isnan(ilm), np.nan, fibres)
    aligned = {name: layer - offsets[:, None] for name, layer in layers.items()}
    return replace(scan, **_gridded(layout, aligned, edge))


def _is_retina(thickness: Array) -> bool:
    return bool(thickness.size and np.quantile(thickness, 0.2) > 0.1)


def _is_raster(layout: Layout) -> bool:
    return isinstance(layout, Raster)


def _find_membrane(
    tissue: Tissue, layout: Any, ilm: Array, offsets: Array, from_disc: Array, traced: bool
) -> Array:
    if traced:
        membrane = trace_membrane(tissue, ilm, layout.pixel_mm)
    else:
        membrane = pool_membrane(tissue, layout, ilm, offsets, from_disc)
    return sharpen_membrane(tissue, membrane, _blur(layout)) if tissue.resolved else membrane


def _blur(layout: Layout) -> tuple[float, float]:
    """In B-scans and A-scans: enough to tame the speckle. Spokes are not blurred together."""
    mm = max(0.05, 1.3 * layout.pixel_mm)
    return (mm / layout.gap_mm if _is_raster(layout) else 0), mm / layout.pixel_mm


def _rough_disc(scan: Scan) -> Array:
    """The x, y and radius of a circle from which to look for the opening."""
    try:
        disc = find_disc(scan)
    except ScanError:
        return np.array([0, 0, TYPICAL_RADIUS])
    return np.array([disc.centre.real, disc.centre.imag, disc.radius])


def _gridded(layout: Layout, layers: Mapping[str, Array], edge: Array | None) -> dict[str, Any]:
    """A scan's `layers` and `opening`. The membrane spans the opening; the fibres end there."""
    grids = {name: np.array(layout.on_grid(layer), np.float32) for name, layer in layers.items()}
    if edge is None:
        return {"layers": grids}
    centre, radii = on_rays(edge)
    # The membrane's very tip is uncertain, so its depth is carried in from just outside.
    beyond = radii + np.array([[0.05], [0.15]])
    near, far = layout.at(layers["bm"], centre + RAYS * beyond)
    depth = near + (near - far) / 2
    if np.isnan(depth).mean() > 0.25:
        return {"layers": grids}
    angles, known = np.angle(RAYS), np.isfinite(depth)
    depth = np.interp(angles, angles[known], depth[known], period=2 * np.pi)
    offset = layout.grid_points - centre
    near_disc = np.abs(offset) < radii.max()
    turn = np.angle(offset[near_disc])
    share = np.abs(offset[near_disc]) / np.interp(turn, angles, radii, period=2 * np.pi)
    span = depth.mean() + share * (np.interp(turn, angles, depth, period=2 * np.pi) - depth.mean())
    for name, grid in grids.items():
        grid[near_disc] = np.where(share < 1, span if name == "bm" else np.nan, grid[near_disc])
    points = centre + RAYS * radii
    return {"layers": grids, "opening": np.column_stack([points.real, points.imag, depth])}


def _stacked(images: Any, count: int) -> Array | None:
    if images is None:
        return None
    shapes = {np.shape(image) for image in images}
    if len(images) != count or len(shapes) != 1 or len(min(shapes)) != 2 or min(shapes)[1] < 8:
        raise ScanError(
            f"{count} lines need {count} grey images (depth, width) of one shape and 8 or more "
            f"A-scans, but there are {len(images)}, shaped {', '.join(map(str, sorted(shapes)))}"
        )
    return np.asarray(images)


def _checked_layers(
    layers: Mapping[str, ArrayLike], count: int, width: int | None
) -> dict[str, Array]:
    """Those of a device's layers that hold any depth."""
    checked = {}
    for name, layer in layers.items():
        if name not in LAYERS:
            raise ScanError(f"the layer {name!r} is none of {', '.join(LAYERS)}")
        depths = np.asarray(layer, float)
        width = width or max([8, *depths.shape[1:]])
        if depths.shape != (count, width):
            raise ScanError(f"the layer {name} has the shape {depths.shape}, not {count, width}")
        if (known := np.abs(depths) < FILLER).any():
            checked[name] = np.where(known, depths, np.nan)
    return checked
