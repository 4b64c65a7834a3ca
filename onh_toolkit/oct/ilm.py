"""The retina's inner surface (ILM) in unsegmented B-scans, and the brightness under it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.images import gaussian_weights
from onh_toolkit.eye.topography import Array
from onh_toolkit.oct.tissue import Pair, Tissue, along_depth, voxels

TISSUE_MM = 0.15  # how much tissue must lie under a surface; a floater or membrane has less
EDGE_MM = 0.03
CLEAR_NOISE = 0.14  # with less noise than this, the vitreous gel shows
NOISY_DB = 9.0
TYPICAL_SLOPE = 0.7
STRIPE_MM = 0.6  # changes from row to row on a shorter scale than this are eye motion
# Each image is the mean brightness between two depths under the surface, in mm.
SLABS = {
    "reflectance": (0.0, 0.19),
    **{f"slab_{top}": (top / 1000, (top + 90) / 1000) for top in range(0, 720, 90)},
}


def find_ilm(tissue: Tissue, spacing: Pair) -> tuple[Array, Array]:
    """Find the surface's depth, NaN where there is none, and where it lies above the volume.

    `spacing` is the distance between B-scans and between A-scans.
    """
    signal, step = tissue.signal, tissue.step
    shows_gel = tissue.binned or tissue.noise < CLEAR_NOISE
    calm, noise = signal, tissue.noise
    if tissue.quality < NOISY_DB:  # or specks in the vitreous would fill the cup
        calm, noise = ndimage.gaussian_filter1d(signal, 0.7, axis=2), 0.75 * noise
    first = _first_tissue(calm, noise, step, spacing, shows_gel)
    top = _subvoxel_top(signal, first, step, shows_gel)
    under = voxels(calm, first, range(max(2, round(TISSUE_MM / step)))).mean(axis=0)
    # Along rows only, so that a blink is not filled in from the rows beside it.
    dark = ndimage.median_filter(under, (1, 3)) < max(0.15, noise)
    missing = (first == 0) | dark
    missing |= ndimage.uniform_filter(missing.astype(np.float32), (1, 9)) > 0.7
    return np.where(missing, np.nan, tissue.depth(top)), (first == 0) & ~dark


def row_offsets(depth: Array, positions: Array) -> Array:
    """Estimate the depth that eye motion adds to each row, given the rows' positions in mm."""
    quarter = depth.shape[1] // 4
    flanks = np.hstack([depth[:, :quarter], depth[:, -quarter:]])  # the cup must have no say
    rows = np.flatnonzero(np.isfinite(flanks).mean(axis=1) > 0.2)
    offsets = np.zeros(len(depth))
    if len(rows) < 8:
        return offsets
    steps = np.diff(flanks[rows], axis=0)
    steps[np.isnan(steps).all(axis=1)] = 0
    # A trimmed mean: on a terraced surface the median step is nearly always zero.
    ranked, count = np.sort(steps), np.isfinite(steps).sum(axis=1, keepdims=True)
    halves = np.hstack([(count - 1) // 2, count // 2])  # np.nanmedian takes ten times as long
    middle = np.take_along_axis(ranked, halves, 1).mean(axis=1, keepdims=True)
    reach = 3 * np.nanmean(np.abs(steps - middle))
    profile = np.cumsum([0, *np.nanmean(np.clip(steps, middle - reach, middle + reach), axis=1)])
    at = positions[rows]
    profile -= np.polyval(np.polyfit(at, profile, 2), at)
    weights = gaussian_weights(at, STRIPE_MM)
    offsets[rows] = profile - weights @ profile / weights.sum(axis=1)
    return offsets


def slabs(tissue: Tissue, ilm: Array) -> dict[str, Array]:
    """Average the brightness under a surface in each of `SLABS`."""
    running = np.zeros((len(tissue.signal) + 1, *ilm.shape), np.float32)
    for level, layer in enumerate(tissue.signal):  # several times faster than np.cumsum
        np.add(running[level], layer, out=running[level + 1])
    ends = np.unique(list(SLABS.values()))
    sums = replace(tissue, signal=running).under(np.nan_to_num(ilm), ends + tissue.step / 2)
    down_to = dict(zip(ends.tolist(), np.where(np.isnan(ilm), np.nan, sums), strict=True))
    return {
        name: (down_to[b] - down_to[a]) * tissue.step / (b - a) for name, (a, b) in SLABS.items()
    }


def _first_tissue(signal: Array, noise: float, dz: float, spacing: Pair, shows_gel: bool) -> Array:
    """Find each A-scan's first tissue: dark above, bright below, and near its neighbours'."""

    def evidence(threshold: Array | float) -> Array:
        return np.clip((signal - threshold) * (1.5 / noise), -2.5, 4)

    below = np.arange(len(signal)) - np.arange(len(signal))[:, None]  # [candidate, voxel]
    layer = (below >= 0) & (below < max(2, round(TISSUE_MM / dz)))
    dim = min(0.5, 0.2 + 1.2 * noise)
    tissue = evidence(dim)
    cost = along_depth(layer, np.maximum(-tissue, 0))
    if shows_gel:
        # What is under half as bright as the retina may lie inside it, but does not start it.
        brightest = ndimage.uniform_filter1d(signal.max(axis=0), 5)
        tissue = evidence(np.clip(0.45 * brightest, dim, 0.5))
        # Of two places where tissue may start, the steeper rise wins.
        edge = max(1, round(EDGE_MM / dz))
        rise = np.sign(below + 0.5) * (np.abs(below + 0.5) < edge)
        cost -= along_depth(rise * (1.5 / noise), np.minimum(signal, 1.2))
    cost += along_depth(below < 0, np.maximum(tissue, 0))
    cost -= cost.min(axis=0)
    climbs = [round(max(TYPICAL_SLOPE * pixel, dz / 2), 12) for pixel in spacing]
    # The floor lets a cliff or a jump between rows stand where the evidence is clear.
    near = {climb: np.exp(-np.minimum(np.abs(below) * dz / climb, 30)) + 0.01 for climb in climbs}
    total = cost
    for _ in range(2):
        belief = np.exp(np.maximum(total.min(axis=0) - total, -30))
        belief /= belief.sum(axis=0)
        support = {climb: np.log(along_depth(near[climb], belief)) for climb in near}
        rows, columns = (support[climb] for climb in climbs)
        total = cost.copy()
        total[:, 1:] -= rows[:, :-1]
        total[:, :-1] -= rows[:, 1:]
        total[..., 1:] -= columns[..., :-1]
        total[..., :-1] -= columns[..., 1:]
    return total.argmin(axis=0)


def _subvoxel_top(signal: Array, first: Array, dz: float, shows_gel: bool) -> Array:
    """Place the surface, in voxels from the top edge, by how full the voxels around it are."""
    reach = max(1, round(EDGE_MM / dz))
    around = voxels(signal, first, range(-reach, reach))
    under = voxels(signal, first, range(1, 2 * reach + 1)).mean(axis=0)
    full = np.maximum(ndimage.uniform_filter(under, 3), 0.6)
    if shows_gel:
        over = voxels(signal, first, range(-2 * reach, -1)).mean(axis=0)
        empty = ndimage.uniform_filter1d(over, 5).clip(0, 0.4)
        around, full = around - empty, full - empty
    top = first + reach - np.clip((around / full - 0.1) / 0.8, 0, 1).sum(axis=0)
    # Speckle and terraces are under a voxel high, so no more than that is smoothed away.
    smooth = top
    for axis in (0, 1):  # Savitzky and Golay's filter, which keeps the curve of a cup's wall
        smooth = ndimage.correlate1d(smooth, [-3, 12, 17, 12, -3], axis, mode="nearest") / 35
    return top + np.clip(smooth - top, -0.4, 0.4)
