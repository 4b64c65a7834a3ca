"""Cubes and B-scans as users hand them over: checked, mirrored and put in order."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause
from onh_toolkit.eye.topography import FILLER, Array, Topography, checked_spacing
from onh_toolkit.oct.layout import Raster, arrange, cube_layout
from onh_toolkit.oct.segmentation import segment
from onh_toolkit.oct.tissue import BESIDE, DEPTH_RANGE_MM, UNCROPPED

LAYERS = ("ilm", "bm", "rnfl")


def read_cube(cube: Array, spacing: tuple[float, float, float]) -> Topography:
    """Make the scan of a right eye's cube[depth, row, column]."""
    lateral = checked_spacing(cube.shape[1:], spacing[:2])
    scan = segment(cube, spacing[2], cube_layout(cube.shape[1:], lateral), {})
    return replace(scan, spacing=lateral)


def read_bscans(
    images: ArrayLike | None,
    lines: ArrayLike,
    depth_mm: float,
    mirror: int,
    layers: Mapping[str, ArrayLike],
    reflectance: ArrayLike | Callable[[Array, Array], Array] | None,
) -> Topography:
    """Make the scan of `Scan.from_bscans`' arguments, whose x is multiplied by `mirror`."""
    ends = np.asarray(lines, float)
    if ends.ndim != 3 or ends.shape[1:] != (2, 2) or not (ends.size and np.isfinite(ends).all()):
        raise ScanError("`lines` must be (n, 2, 2): each B-scan's start and end, x and y in mm")
    stack = None if images is None else _stacked(images, len(ends))
    given = _checked_layers(layers, len(ends), None if stack is None else stack.shape[2])
    if stack is None and "ilm" not in given:
        raise ScanError("there are no images, and no `ilm` among the layers")
    if stack is not None and "ilm" in given:
        shallow = stack.shape[1] * depth_mm < DEPTH_RANGE_MM[0]
        stack = None if shallow or not stack.any() else stack
    deepest = DEPTH_RANGE_MM[1] if stack is None else stack.shape[1] * depth_mm
    for name, layer in given.items():
        if (typical := np.nanmedian(layer)) > deepest > 0:
            raise ScanError(
                f"the layer {name} lies {typical:g} mm deep, past the images' end at {deepest:g} "
                "mm: is it in pixels, not mm?",
                Cause.SCALE,
            )
    width = given["ilm"].shape[1] if stack is None else stack.shape[2]
    points = ends @ np.array([mirror, 1j])
    layout, directions, origin = arrange(points[:, 0], points[:, 1], width)
    checked_spacing(*layout.grid)
    if stack is not None and not isinstance(layout, Raster):
        _refuse_margin(stack[:, ::4])

    def arranged(bscans: Array) -> Array:
        return np.array([bscans[number, ..., ::step] for number, step in directions.items()])

    values = None if stack is None else arranged(stack).transpose(1, 0, 2)
    given = {name: arranged(layer) for name, layer in given.items()}
    light = None
    if callable(reflectance):
        grid = layout.grid_points + origin
        light = reflectance(mirror * grid.real, grid.imag)
    elif reflectance is not None:
        if np.shape(reflectance) != (len(ends), width):
            raise ScanError(f"`reflectance` must have a value for each A-scan: {len(ends), width}")
        light = layout.on_grid(arranged(np.asarray(reflectance, float)))
    return segment(values, depth_mm, layout, given, light)


def _stacked(images: Any, count: int) -> Array:
    shapes = {np.shape(image) for image in images}
    if len(images) != count or len(shapes) != 1 or len(min(shapes)) != 2 or min(shapes)[1] < 8:
        raise ScanError(
            f"{count} lines need {count} grey images (depth, width) of one shape and 8 or more "
            f"A-scans, but there are {len(images)}, shaped {', '.join(map(str, sorted(shapes)))}"
        )
    return np.asarray(images)


def _refuse_margin(spokes: Array) -> None:
    """Refuse columns that are the same in every picture: they move the point where spokes cross."""
    same = np.mean(spokes[1:] == spokes[:-1], axis=(0, 1))
    if np.mean(same > 0.9) > 0.02 and same.min() < 0.3:  # with no speckle, nothing can be told
        raise ScanError(UNCROPPED.format(BESIDE))


def _checked_layers(layers: Mapping[str, Any], count: int, width: int | None) -> dict[str, Array]:
    """Keep those of a device's layers that hold any depth."""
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
