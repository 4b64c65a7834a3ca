"""Bruch's membrane and the nerve fibre layer, traced through finely sampled B-scans."""

import itertools

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.topography import Array
from onh_toolkit.oct.tissue import Pair, Tissue, along_depth, voxels

# Weights on the mean brightness between two distances from Bruch's membrane, in mm. The pigment
# epithelium just over it is brighter than both the outer nuclear layer and the choroid.
MEMBRANE = {(-0.03, 0.0): 1.0, (0.0, 0.035): -0.6, (-0.125, -0.075): -0.4}
THINNEST_MM = 0.09  # no retina is thinner, but at the opening's very edge
STEEPEST = 1.2
CLIMB_COST = 0.35  # of a mm in depth, against a mm along which the evidence is 1
FIBRE_STEP_MM, THICKEST_FIBRES_MM = 0.008, 0.32
FIBRE_END = {(-0.016, 0.0): 1.0, (0.0, 0.016): -1.0}
FIBRE_BRIGHTNESS = 1.25  # nerve fibres are brighter than this, and the layers under them dimmer
OUTER_RETINA_MM = (0.2, 0.26)  # the usual distance from the nerve fibres to the membrane


def trace_membrane(tissue: Tissue, ilm: Array, pixel_mm: float) -> Array:
    """Trace the depth of Bruch's membrane along each B-scan. It runs level across the opening."""
    edges = tissue.depth(np.arange(len(tissue.signal)))
    evidence = along_depth(_template(edges, MEMBRANE), tissue.signal)
    # The vitreous must not pass for the outer nuclear layer.
    thickness = (edges[:, None, None] - ilm).astype(np.float32)
    evidence -= np.clip((0.13 - thickness) * 10, 0, 0.5)
    evidence *= thickness > THINNEST_MM
    reach = int(np.ceil(STEEPEST * pixel_mm / tissue.step))
    path = best_paths(np.maximum(evidence, 0), reach, CLIMB_COST * tissue.step / pixel_mm)
    return ndimage.gaussian_filter1d(tissue.depth(path), 0.025 / pixel_mm, mode="nearest")


def sharpen_membrane(tissue: Tissue, membrane: Array, blur: Pair) -> Array:
    """Move a membrane to the steepest fall in brightness. `blur` is in B-scans and A-scans."""
    distances = np.linspace(-0.048, 0.048, 13)
    pooled = _blurred(tissue.under(membrane, distances), blur)
    shift, _ = peak(pooled[:-2] - pooled[2:], distances[1:-1])
    return membrane + _blurred(shift, (blur[0] / 2, blur[1] / 2))


def trace_fibres(tissue: Tissue, ilm: Array, membrane: Array, pixel_mm: float, blur: Pair) -> Array:
    """Trace the depth at which the bright band under the ILM ends."""
    distances = np.arange(0, THICKEST_FIBRES_MM, FIBRE_STEP_MM, dtype=np.float32)
    profile = _blurred(tissue.under(ilm, distances), blur)
    # Against the retina's mean brightness, which a vessel's shadow dims just as much.
    depths = tissue.depth(np.arange(len(tissue.signal)) + 0.5)[:, None, None]
    inside = (depths > ilm) & (depths < membrane)
    mean = np.sum(tissue.signal, axis=0, where=inside) / np.maximum(inside.sum(axis=0), 1)
    profile /= np.maximum(_blurred(mean, blur), 0.2)
    excess = profile - FIBRE_BRIGHTNESS
    excess[:2] = 0  # the surface's own edge
    held = np.tri(len(distances)) - np.eye(len(distances)) / 2
    evidence = along_depth(_template(distances - FIBRE_STEP_MM / 2, FIBRE_END), profile)
    evidence += along_depth(6 * FIBRE_STEP_MM * held, excess)
    outer = (membrane - ilm).astype(np.float32) - distances[:, None, None]
    evidence -= 4 * np.abs(outer - outer.clip(*OUTER_RETINA_MM))
    evidence[outer < THINNEST_MM] = -1
    evidence[:2] = -2
    reach = int(np.ceil(0.5 * pixel_mm / FIBRE_STEP_MM))
    path = best_paths(evidence, reach, 0.25 * FIBRE_STEP_MM / pixel_mm)
    return ilm + _blurred(distances[path], blur)


def best_paths(evidence: Array, reach: int, cost: float) -> Array:
    """Find the level at each A-scan that gathers most evidence along each B-scan (Viterbi).

    A path moves at most `reach` levels from one A-scan to the next, and pays `cost` for each.
    """
    totals = np.ascontiguousarray(evidence.transpose(2, 0, 1))
    for before, total in itertools.pairwise(totals):
        best = before.copy()
        for move in range(1, reach + 1):
            moved = before - move * cost
            np.maximum(best[move:], moved[:-move], out=best[move:])
            np.maximum(best[:-move], moved[move:], out=best[:-move])
        total += best
    moves, bscans = np.arange(-reach, reach + 1)[:, None], np.arange(totals.shape[2])
    path = [totals[-1].argmax(axis=0)]
    for total in totals[-2::-1]:
        levels = np.clip(path[-1] + moves, 0, len(total) - 1)
        path.append(levels[(total[levels, bscans] - cost * np.abs(moves)).argmax(axis=0), bscans])
    return np.array(path[::-1]).T


def peak(values: Array, positions: Array) -> tuple[Array, Array]:
    """Find where values are greatest along their first axis, between positions, and how great."""
    best = values.argmax(axis=0).clip(1, len(values) - 2)
    before, top, after = voxels(values, best, range(-1, 2))
    shift = (before - after) / (2 * np.minimum(before - 2 * top + after, -1e-6))
    return positions[best] + (positions[1] - positions[0]) * shift.clip(-1, 1), top


def _template(edges: Array, bands: dict[tuple[float, float], float]) -> Array:
    """Build the matrix that weighs the bands about each level's upper edge."""
    step, distance = edges[1] - edges[0], edges - edges[:, None]
    matrix = np.zeros_like(distance)
    for (top, bottom), weight in bands.items():
        overlap = np.minimum(distance + step, bottom) - np.maximum(distance, top)
        matrix += weight * np.maximum(overlap, 0) / (bottom - top)
    return matrix


def _blurred(values: Array, blur: Pair) -> Array:
    return ndimage.gaussian_filter(values, blur, mode="nearest", truncate=2.5, axes=(-2, -1))
