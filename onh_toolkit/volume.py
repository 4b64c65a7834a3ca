"""The retinal surface and brightness images of an unsegmented OCT cube[depth, row, column]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from onh_toolkit.errors import ScanError

Array = NDArray[Any]

DEPTH_RANGE_MM = (0.5, 15.0)
WORKING_DZ_MM = 0.016  # finer samples are averaged, which also tames the speckle
TISSUE_MM = 0.15  # how much tissue must lie under a surface; a floater or membrane has less
TYPICAL_SLOPE = 0.7
STRIPE_MM = 0.6  # changes from row to row on a shorter scale than this are eye motion
# Each image is the mean brightness between two depths under the surface, in mm.
SLABS = {
    "reflectance": (0.0, 0.19),
    **{f"slab_{top}": (top / 1000, (top + 90) / 1000) for top in range(0, 720, 90)},
}


def read_volume(cube: Array, spacing: tuple[float, float, float]) -> tuple[Array, dict[str, Array]]:
    """Depth in mm from the first sample, and the images in `SLABS`; NaN with no surface."""
    dx, dy, dz = spacing
    if len(cube) < 8 or not DEPTH_RANGE_MM[0] <= len(cube) * dz <= DEPTH_RANGE_MM[1]:
        raise ScanError(
            f"{len(cube)} samples of {dz:g} mm make the volume {len(cube) * dz:g} mm deep, but it "
            f"must have 8 or more over {DEPTH_RANGE_MM[0]:g} to {DEPTH_RANGE_MM[1]:g} mm: "
            "is depth the first axis, and its step in mm?"
        )
    merged = min(max(1, round(WORKING_DZ_MM / dz)), len(cube) // 8)
    kept = cube[: len(cube) // merged * merged]
    binned = kept.reshape(-1, merged, *cube.shape[1:]).mean(axis=1, dtype=np.float32)
    signal, noise = _normalised(np.nan_to_num(binned, copy=False, posinf=0, neginf=0))
    step = dz * merged
    first = _first_tissue(signal, noise, step, (dy, dx))
    top = _subvoxel_top(signal, first, step)
    top[_no_surface(signal, noise, first, step)] = np.nan
    depth = remove_stripes(top * step - dz / 2, dy)
    images = _slabs(signal, top, step)
    return depth.astype(np.float32), {
        name: each.astype(np.float32) for name, each in images.items()
    }


def remove_stripes(depth: Array, dy: float) -> Array:
    """Take out the depth offset that eye motion gives to each row."""
    quarter = depth.shape[1] // 4
    flanks = np.hstack([depth[:, :quarter], depth[:, -quarter:]])  # the cup must have no say
    rows = np.flatnonzero(np.isfinite(flanks).mean(axis=1) > 0.2)
    if len(rows) < 8:
        return depth
    steps = np.diff(flanks[rows], axis=0)
    steps[np.isnan(steps).all(axis=1)] = 0
    # A trimmed mean: on a terraced surface the median step is nearly always zero.
    middle = np.nanmedian(steps, axis=1, keepdims=True)
    reach = 3 * np.nanmean(np.abs(steps - middle))
    profile = np.cumsum([0, *np.nanmean(np.clip(steps, middle - reach, middle + reach), axis=1)])
    profile -= np.polynomial.Polynomial.fit(rows, profile, 2)(rows)
    weights = np.exp(-0.5 * ((rows[:, None] - rows) * dy / STRIPE_MM) ** 2)
    stripes = np.zeros(len(depth))
    stripes[rows] = profile - weights @ profile / weights.sum(axis=1)
    return depth - stripes[:, None]


def _normalised(cube: Array) -> tuple[Array, float]:
    """The cube with the vitreous at 0 and typical tissue at 1, and the vitreous's noise SD."""
    stride = max(1, cube.shape[1] // 12)
    sample = cube[:, stride // 2 :: stride]
    smooth = ndimage.uniform_filter1d(sample, 5, axis=2)
    threshold = smooth.mean()
    for _ in range(8):  # isodata
        bright = smooth > threshold
        if bright.all() or not bright.any():
            return np.zeros_like(cube), 1.0
        threshold = (smooth[bright].mean() + smooth[~bright].mean()) / 2
    low, vitreous = np.quantile(sample[~bright], [0.16, 0.5])
    contrast = sample[bright].mean() - vitreous
    if contrast < 1.5 * (vitreous - low):  # noise alone
        return np.zeros_like(cube), 1.0
    cube -= vitreous
    cube /= contrast
    return cube, max(float((vitreous - low) / contrast), 0.05)


def _first_tissue(signal: Array, noise: float, dz: float, spacing: tuple[float, float]) -> Array:
    """Each column's first voxel of tissue: dark above, bright below, and near its neighbours'."""
    evidence = np.clip((signal - min(0.5, 0.2 + 1.2 * noise)) * (1.5 / noise), -2.5, 4)
    levels = np.arange(len(signal), dtype=np.float32)
    below = levels - levels[:, None]  # [candidate, voxel]
    layer = (below >= 0) & (below < max(2, round(TISSUE_MM / dz)))
    cost = _along_depth(below < 0, np.maximum(evidence, 0))
    cost += _along_depth(layer, np.maximum(-evidence, 0))
    cost -= cost.min(axis=0)
    total = cost
    for _ in range(2):
        belief = np.exp(np.maximum(total.min(axis=0) - total, -30))
        belief /= belief.sum(axis=0)
        total = cost.copy()
        for axis, pixel in enumerate(spacing, 1):
            # The floor lets a cliff or a jump between rows stand where the evidence is clear.
            near = np.exp(-np.minimum(np.abs(below) * dz / (TYPICAL_SLOPE * pixel), 30)) + 0.01
            support = np.moveaxis(np.log(_along_depth(near, belief)), axis, 0)
            np.moveaxis(total, axis, 0)[1:] -= support[:-1]
            np.moveaxis(total, axis, 0)[:-1] -= support[1:]
    return total.argmin(axis=0)


def _subvoxel_top(signal: Array, first: Array, dz: float) -> Array:
    """The surface in voxels from the cube's top edge, by how full the voxels around it are."""
    reach = max(1, round(0.03 / dz))
    around = _voxels(signal, first, range(-reach, reach))
    under = _voxels(signal, first, range(1, 2 * reach + 1)).mean(axis=0)
    full = np.maximum(ndimage.uniform_filter(under, 3), 0.6)
    top = first + reach - np.clip((around / full - 0.1) / 0.8, 0, 1).sum(axis=0)
    # Speckle and terraces are under a voxel high, so no more than that is smoothed away.
    smooth = top
    for axis in (0, 1):  # Savitzky and Golay's filter, which keeps the curve of a cup's wall
        smooth = ndimage.correlate1d(smooth, [-3, 12, 17, 12, -3], axis, mode="nearest") / 35
    return top + np.clip(smooth - top, -0.4, 0.4)


def _no_surface(signal: Array, noise: float, first: Array, dz: float) -> Array:
    """Where the surface is above the cube, or nothing brighter than the vitreous lies under it."""
    under = _voxels(signal, first, range(max(2, round(TISSUE_MM / dz)))).mean(axis=0)
    # Along rows only, so that a blink is not filled in from the rows beside it.
    dark = ndimage.median_filter(under, (1, 3)) < max(0.15, noise)
    missing = (first == 0) | dark
    return missing | (ndimage.uniform_filter(missing.astype(np.float32), (1, 9)) > 0.7)


def _slabs(signal: Array, top: Array, dz: float) -> dict[str, Array]:
    running = np.zeros((len(signal) + 1, *top.shape), np.float32)
    np.cumsum(signal, axis=0, out=running[1:])

    def down_to(mm: float) -> Array:
        level = top + mm / dz
        whole = np.nan_to_num(level).astype(int)
        before, after = _voxels(running, whole, range(2))
        return before + (level - whole) * (after - before)

    sums = {mm: down_to(mm) for mm in {mm for limits in SLABS.values() for mm in limits}}
    return {name: (sums[b] - sums[a]) * dz / (b - a) for name, (a, b) in SLABS.items()}


def _voxels(cube: Array, start: Array, offsets: range) -> Array:
    levels = np.clip(start + np.array(offsets)[:, None, None], 0, len(cube) - 1)
    return cube.ravel().take(levels * start.size + np.arange(start.size).reshape(start.shape))


def _along_depth(matrix: Array, cube: Array) -> Array:
    return (matrix.astype(np.float32) @ cube.reshape(len(cube), -1)).reshape(cube.shape)
