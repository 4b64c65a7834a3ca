"""Bruch's membrane in a raster too coarse to trace it in: neighbouring A-scans are pooled.

A tilted retina crosses deep voxels at every phase. So A-scans that are lined up on a surface give
a mean profile far finer than a voxel, in which the pigment epithelium is a ridge.
"""

import functools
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
CLEAR_RIDGE = 0.2


def pool_membrane(
    tissue: Tissue, raster: Raster, ilm: Array, offsets: Array, from_disc: Array
) -> Array:
    """The depth of the membrane, as a smooth surface that eye motion has shifted by `offsets`.

    `from_disc` is each A-scan's distance outside the disc's edge in mm, or -inf to leave it out.
    """
    tissue = _coarsened(tissue)
    axes = raster.across, raster.pixel_mm * np.arange(raster.width)
    smooth = _Smoother(axes, raster.gap_mm * raster.pixel_mm / PIXEL_MM**2)
    offsets = offsets[:, None]
    blurs = {mm: [gaussian_weights(axis, mm).astype("f4") for axis in axes] for mm in (0.25, 0.2)}

    def ridge(surface: Array, distances: Array, used: Array, mm: float) -> tuple[Array, Array]:
        """The ridge's depth near each A-scan, and how far to trust it."""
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


class _Smoother:
    """Weighted least squares with a thin plate's stiffness, on cubic B-splines (P-splines)."""

    def __init__(self, axes: tuple[Array, Array], weight: float) -> None:
        self.down, self.across = map(_splines, axes)
        self.down_pairs, self.across_pairs = (
            np.einsum("ij,ik->ijk", splines, splines).reshape(len(splines), -1)
            for splines in (self.down, self.across)
        )
        self.weight = weight

    def __call__(self, values: Array, weights: Array, stiffness: float) -> Array:
        shape = self.down.shape[1], self.across.shape[1]
        cells, bending = _band(shape)
        weights = weights * self.weight + 1e-6
        normal = (self.down_pairs.T @ weights @ self.across_pairs).take(cells) + stiffness * bending
        right = self.down.T @ (values * weights) @ self.across
        terms = dpbsv(normal, right.ravel(), lower=True)[1]
        return self.down @ terms.reshape(shape) @ self.across.T


def _splines(positions: Array) -> Array:
    """(positions, splines): evenly spaced cubic B-splines."""
    intervals = min(max(round(np.ptp(positions) / KNOT_MM), 1), MAX_KNOTS)
    knots = (positions - positions[0]) / np.ptp(positions) * intervals
    distance = np.abs(knots[:, None] - np.arange(-1, intervals + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


@functools.lru_cache(maxsize=4)
def _band(shape: tuple[int, int]) -> tuple[Array, Array]:
    """The normal equations' lower band: its cells among the pairs of splines, and its bending."""
    rows, columns = shape
    second = np.arange(rows * columns)
    first = np.minimum(second + np.arange(3 * columns + 4)[:, None], second[-1])
    pairs = first // columns, second // columns, first % columns, second % columns
    cells = np.ravel_multi_index(pairs, (rows, rows, columns, columns))
    return cells, _bending(shape)[first, second]


def _bending(shape: tuple[int, int]) -> Array:
    def roughness(axis: int, order: int) -> Array:
        differences = np.diff(np.eye(shape[axis]), order, axis=0)
        return differences.T @ differences

    twist = np.kron(roughness(0, 1), roughness(1, 1))
    down, across = (np.kron(roughness(0, n), roughness(1, 2 - n)) for n in (2, 0))
    return down + 2 * twist + across


def _coarsened(tissue: Tissue) -> Tissue:
    """Fine voxels blurred in depth, so that the pigment epithelium is one ridge of known width."""
    if not tissue.resolved:
        return tissue
    depths = tissue.step * np.arange(len(tissue.signal))
    blur = np.maximum(1 - np.abs(depths[:, None] - depths) / (RIDGE_STEPS * STEP_MM), 0)
    return replace(tissue, signal=along_depth(blur / blur.sum(axis=1)[:, None], tissue.signal))
