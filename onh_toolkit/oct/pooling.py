"""Bruch's membrane in a raster too coarse to trace it in: neighbouring A-scans are pooled.

A tilted retina crosses deep voxels at every phase. So A-scans that are lined up on a surface give
a mean profile far finer than a voxel, in which the pigment epithelium is a ridge.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpbsv

from onh_toolkit.eye.images import gaussian_weights
from onh_toolkit.eye.topography import Array
from onh_toolkit.oct.layers import peak
from onh_toolkit.oct.layout import Raster
from onh_toolkit.oct.tissue import Tissue, along_depth

STEP_MM, RIDGE_STEPS = 0.03, 3  # the ridge is brighter than what lies 3 steps over and under it
THICKNESSES_MM = np.arange(0.105, 0.6, STEP_MM)
SHIFTS_MM = np.arange(-0.18, 0.19, STEP_MM)
KNOT_MM, MAX_KNOTS = 0.55, 16
PIXEL_MM = 0.094  # the weights below are for A-scans this far apart
CLEAR_RIDGE, RIDGE_SD_MM = 0.2, 0.037


def pool_membrane(
    tissue: Tissue, raster: Raster, ilm: Array, offsets: Array, from_disc: Array
) -> Array:
    """Fit the membrane's depth, as a smooth surface that eye motion has shifted by `offsets`.

    `from_disc` is each A-scan's distance outside the disc's edge in mm, or -inf to leave it out.
    """
    if tissue.resolved:  # blurred in depth, the pigment epithelium is one ridge of known width
        blur = gaussian_weights(tissue.step * np.arange(len(tissue.signal)), RIDGE_SD_MM)
        tissue = replace(
            tissue, signal=along_depth(blur / blur.sum(axis=0)[:, None], tissue.signal)
        )
    axes = raster.across, raster.pixel_mm * np.arange(raster.width)
    smooth = _smoother(axes, raster.gap_mm * raster.pixel_mm / PIXEL_MM**2)
    blurs = {mm: [gaussian_weights(axis, mm).astype("f4") for axis in axes] for mm in (0.25, 0.2)}

    def ridge(surface: Array, distances: Array, used: Array, mm: float) -> tuple[Array, Array]:
        """Find the ridge's depth near each A-scan, and how far to trust it."""
        profile = tissue.under(surface + offsets, distances)
        over, under = profile[: -2 * RIDGE_STEPS], profile[2 * RIDGE_STEPS :]
        height = (profile[RIDGE_STEPS:-RIDGE_STEPS] - 0.6 * over - 0.4 * under) * used
        down, across = blurs[mm]
        pooled = down @ height @ across / (down @ used.astype("f4") @ across + 1e-6)
        distance, top = peak(pooled, distances[RIDGE_STEPS:-RIDGE_STEPS])
        return surface + distance, used * np.clip(top / CLEAR_RIDGE, 0.02, 1)

    # First under the ILM, away from the disc, where the two run side by side.
    level = ilm - offsets
    found, weights = ridge(level, THICKNESSES_MM, from_disc > 0.3, 0.25)
    membrane = smooth(found, weights, 3)
    membrane = smooth(found, weights / (1 + ((found - membrane) / 0.04) ** 2), 3)
    for _ in range(2):
        used = (from_disc > 0.1) & (membrane - level > 0.12)
        membrane = smooth(*ridge(membrane, SHIFTS_MM, used, 0.2), 1)
    return membrane + offsets


def _smoother(axes: tuple[Array, Array], weight: float) -> Callable[[Array, Array, float], Array]:
    """Make a weighted least-squares fit with a thin plate's stiffness, on cubic B-splines."""
    down, across = map(_splines, axes)
    rows, columns = down.shape[1], across.shape[1]
    pairs = [(each[:, None] * each[..., None]).reshape(len(each), -1) for each in (down, across)]

    def smooth(values: Array, weights: Array, stiffness: float) -> Array:
        weights = weights * weight + 1e-6
        normal = (pairs[0].T @ weights @ pairs[1]).reshape(rows, rows, columns, columns)
        normal = normal.swapaxes(1, 2).reshape(rows * columns, -1)
        normal += stiffness * _bending(rows, columns)
        # Read in rows one longer, the matrix's diagonals become columns: LAPACK's banded form.
        band = np.append(normal, normal[0]).reshape(len(normal), -1)[:, : 3 * columns + 4]
        terms = dpbsv(band.T, (down.T @ (values * weights) @ across).ravel(), lower=True)[1]
        return down @ terms.reshape(rows, columns) @ across.T

    return smooth


def _splines(positions: Array) -> Array:
    """Evaluate evenly spaced cubic B-splines, as (positions, splines)."""
    intervals = min(max(round(np.ptp(positions) / KNOT_MM), 1), MAX_KNOTS)
    knots = (positions - positions[0]) / np.ptp(positions) * intervals
    distance = np.abs(knots[:, None] - np.arange(-1, intervals + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


@functools.lru_cache(maxsize=4)
def _bending(rows: int, columns: int) -> Array:
    """Build a thin plate's bending energy from the second differences of its coefficients."""
    down, across = ([np.diff(np.eye(n), k, axis=0) for k in range(3)] for n in (rows, columns))
    bends = [np.kron(down[k], across[2 - k]) for k in (0, 1, 1, 2)]
    return np.vstack(bends).T @ np.vstack(bends)
