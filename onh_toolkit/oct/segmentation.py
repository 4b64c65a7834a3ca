"""From B-scans to surfaces. All is found in them as they lie, and only then aligned and gridded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import LIKELY_RADIUS, find_circle
from onh_toolkit.eye.images import fill_holes
from onh_toolkit.eye.topography import Array, Topography, checked_image, checked_spacing
from onh_toolkit.oct.bscans import BScans
from onh_toolkit.oct.faults import summarise
from onh_toolkit.oct.ilm import find_ilm, slabs
from onh_toolkit.oct.layers import sharpen_membrane, trace_fibres, trace_membrane
from onh_toolkit.oct.layout import Layout, Raster
from onh_toolkit.oct.opening import RAYS, find_opening, hole_in, on_rays
from onh_toolkit.oct.pooling import pool_membrane
from onh_toolkit.oct.tissue import Tissue

TRACEABLE_PIXEL_MM = 0.06  # A-scans further apart are pooled
# The glow in front of the retina tips deep voxels early: real B-scans, thinned to 94 µm, put the
# ILM this share of a voxel too high. The membrane is raised likewise, which keeps thickness true.
COARSE_ILM_BIAS = 0.2
ALIGNED_MM = 0.004  # a device's raster that jitters less than this needs no aligning
NEAR_DISC_MM = 3.0
THINNEST_RETINA_MM = 0.1


@dataclass(frozen=True, eq=False)
class _Frame:
    """What each later step starts from. Arrays are (B-scans, A-scans), not yet aligned.

    disc: the x, y and radius of a rough circle.
    from_disc: each A-scan's distance outside that circle, or -inf where it has no ILM.
    """

    layout: Layout
    offsets: Array
    disc: Array
    from_disc: Array

    @classmethod
    def of(cls, scan: Topography, layout: Layout, offsets: Array, ilm: Array) -> Self:
        try:
            found = find_circle(scan)
            centre, radius = found.centre, found.radius
        except ScanError:
            centre, radius = 0j, LIKELY_RADIUS
        from_disc = np.where(np.isnan(ilm), -np.inf, np.abs(layout.points - centre) - radius)
        return cls(layout, offsets, np.array([centre.real, centre.imag, radius]), from_disc)

    @property
    def from_centre(self) -> Array:
        return np.abs(self.layout.points - complex(*self.disc[:2]))

    @property
    def blur(self) -> tuple[float, float]:
        """In B-scans and A-scans: enough to tame the speckle. Spokes are not blurred together."""
        mm = max(0.05, 1.3 * self.layout.pixel_mm)
        across = mm / self.layout.gap_mm if isinstance(self.layout, Raster) else 0
        return across, mm / self.layout.pixel_mm

    def filled(self, surface: Array) -> Array:
        return fill_holes(surface - self.offsets[:, None]) + self.offsets[:, None]


def segment(
    values: Array | None,
    depth_mm: float,
    layout: Layout,
    given: Mapping[str, Array],
    reflectance: Array | None = None,
) -> Topography:
    """A right eye's scan from brightness (depth, B-scans, A-scans) and a device's own layers."""
    tissue = None if values is None else Tissue.of(values, depth_mm)
    if "ilm" in given and tissue is not None and not tissue.signal.any():
        tissue = None  # blanked images take nothing from a device's layers
    if tissue is None or "ilm" in given:
        ilm, above = given["ilm"], given["ilm"] <= 0
    else:
        ilm, above = find_ilm(tissue, (layout.gap_mm, layout.pixel_mm))
    offsets = layout.offsets(ilm)
    jitter = np.abs(np.diff(offsets, 2)).mean()
    if "ilm" in given and isinstance(layout, Raster) and jitter < ALIGNED_MM:
        offsets = np.zeros_like(offsets)
    images = {} if tissue is None else slabs(tissue, ilm)
    images = {name: layout.on_grid(image) for name, image in images.items()}
    if reflectance is not None:
        images["reflectance"] = reflectance
    depth = layout.on_grid(ilm - offsets[:, None])
    scan = Topography(
        checked_image("depth", depth.astype(float), depth.shape),
        checked_spacing(depth.shape, layout.grid[1]),
        images={name: checked_image(name, image, depth.shape) for name, image in images.items()},
    )
    if values is not None:
        scan = replace(scan, read_bscans=BScans(values, depth_mm, layout, offsets))
    layers = {name: layer for name, layer in given.items() if name != "ilm"}
    if np.isnan(ilm).all() or (tissue is None and not layers):
        return scan

    frame = _Frame.of(scan, layout, offsets, ilm)
    edge = hole_in(layout, layers["bm"], frame.disc) if "bm" in layers else None
    if tissue is not None:
        surface = frame.filled(ilm)
        outside = float(above[frame.from_centre < NEAR_DISC_MM].mean())
        scan = replace(scan, signal=summarise(tissue, surface, frame.from_disc > 0.3, outside))
        layers, edge = _completed(tissue, frame, surface, given, edge)
    return _with_layers(scan, frame, layers, edge)


def _completed(
    tissue: Tissue, frame: _Frame, ilm: Array, given: Mapping[str, Array], edge: Array | None
) -> tuple[dict[str, Array], Array | None]:
    """The layers and the opening's edge: the device's, and where it has none, the images'."""
    layout, layers = frame.layout, {name: given[name] for name in given if name != "ilm"}
    coarse = not tissue.resolved or layout.pixel_mm > TRACEABLE_PIXEL_MM
    raster = layout if coarse and isinstance(layout, Raster) else None
    seen = np.isfinite(frame.from_disc)
    if "bm" in given:
        membrane = frame.filled(given["bm"])
    else:
        if raster is None:
            membrane = trace_membrane(tissue, ilm, layout.pixel_mm)
        else:
            membrane = pool_membrane(tissue, raster, ilm, frame.offsets, frame.from_disc)
        if tissue.resolved:
            membrane = sharpen_membrane(tissue, membrane, frame.blur)
        around = (membrane - ilm)[(frame.from_disc > 0.3) & (frame.from_disc < 1.2)]
        if not around.size or np.quantile(around, 0.25) < THINNEST_RETINA_MM:
            return layers, None
        bias = 0 if tissue.resolved or "ilm" in given else COARSE_ILM_BIAS * tissue.step
        layers["bm"] = np.where(seen | (frame.from_centre < frame.disc[2]), membrane - bias, np.nan)
    if edge is None:
        edge = find_opening(tissue, layout, ilm, membrane, frame.disc, sharp=raster is None)
    if tissue.resolved and "rnfl" not in given:
        fibres = trace_fibres(tissue, ilm, membrane, layout.pixel_mm, frame.blur)
        layers["rnfl"] = np.where(seen, fibres, np.nan)
    return layers, edge


def _with_layers(
    scan: Topography, frame: _Frame, layers: Mapping[str, Array], edge: Array | None
) -> Topography:
    """The membrane is made to span its opening, and the nerve fibre layer to end there."""
    layout = frame.layout
    aligned = {name: layer - frame.offsets[:, None] for name, layer in layers.items()}
    grids = {name: layout.on_grid(layer).astype(np.float32) for name, layer in aligned.items()}
    if edge is None:
        return replace(scan, layers=grids)
    centre, radii = on_rays(edge)
    # The membrane's very tip is uncertain, so its depth is carried in from just outside.
    near, far = layout.at(aligned["bm"], centre + RAYS * (radii + np.array([[0.05], [0.15]])))
    depth = near + (near - far) / 2
    angles, known = np.angle(RAYS), np.isfinite(depth)
    if known.mean() < 0.6:
        return replace(scan, layers=grids)

    def around(values: Array, turn: Array, rays: Array | slice = slice(None)) -> Array:
        return np.interp(turn, angles[rays], values[rays], period=2 * np.pi)

    depth = around(depth, angles, known)
    offset = layout.grid_points - centre
    box = np.abs(offset) < radii.max()
    turn = np.angle(offset[box])
    share = np.abs(offset[box]) / around(radii, turn)
    inside = {"bm": depth.mean() + share * (around(depth, turn) - depth.mean()), "rnfl": np.nan}
    for name, grid in grids.items():
        grid[box] = np.where(share < 1, inside[name], grid[box])
    points = centre + RAYS * radii
    return replace(scan, layers=grids, opening=np.column_stack([points.real, points.imag, depth]))
