"""Bruch's membrane opening: the smooth closed curve on which the membrane ends."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.finder import LIKELY_RADIUS, fit_to_edges
from onh_toolkit.eye.topography import Array
from onh_toolkit.oct.layout import Layout
from onh_toolkit.oct.tissue import Tissue

# 48 rays, as on a Spectralis, in degrees from temporal through superior.
DEGREES = np.arange(3.75, 360, 7.5)
RAYS = -np.exp(-1j * np.radians(DEGREES))
RADII_MM = (0.2, 1.9)
AREA_MM2 = (0.4, 8.0)
MIN_GAP = 0.4  # of the membrane's contrast, the least that an opening must lack
DEEP_LAYERS_MM = np.array([0.3, 0.37, 0.44, 0.51])  # under the ILM: bright outside the disc only
GAIN = 6.0  # from a step in brightness to the log-odds of an edge
CLEAR_EDGE = 0.26  # a step in brightness, which three in four real openings have in deep voxels


@dataclass(frozen=True)
class Rays:
    """Samples (rays, radii) along `RAYS` from a rough circle's centre.

    sharp: whether the membrane was traced in each A-scan, and not pooled.
    """

    layout: Layout
    centre: complex
    radius: float
    sharp: bool

    @property
    def radii(self) -> Array:
        return np.arange(*RADII_MM, 0.01 if self.sharp else 0.03)

    def sample(self, values: Array) -> Array:
        """Sample maps. Past the scan's edge the last value is held, so that the edge is no step."""
        samples = self.layout.at(values, self.centre + RAYS[:, None] * self.radii)
        last = np.maximum.accumulate(np.isfinite(samples) * np.arange(len(self.radii)), axis=-1)
        return np.nan_to_num(np.take_along_axis(samples, last, axis=-1))

    def steps(self, samples: Array, width_mm: float, weights: Array | float = 1.0) -> Array:
        """Measure how much the samples rise outwards, over about this distance."""
        sigma = width_mm / (self.radii[1] - self.radii[0])
        slope = np.gradient(samples, axis=-1) * weights
        return ndimage.gaussian_filter1d(slope, sigma) * sigma * np.sqrt(2 * np.pi)

    def curve(self, steps: Array, weights: Array | float = 1.0) -> Array:
        """Fit the radii of the smooth curve that follows the steps."""
        orders = np.arange(1, 9 if self.sharp else 3)
        waves = RAYS[:, None] ** orders
        terms = np.column_stack([np.ones(len(RAYS)), waves.real, waves.imag])
        # The rough circle counts as this many rays with a clear edge, against each term.
        stiffness = orders**2 / (6 if self.sharp else 0.3)
        prior = np.r_[stiffness[0], stiffness, stiffness]
        circle = np.r_[self.radius, np.zeros(2 * len(orders))]
        widths = np.geomspace(0.25, 0.04, 12) if self.sharp else np.full(8, 0.12)
        odds = np.exp(GAIN * steps) * weights
        return terms @ fit_to_edges(odds, self.radii, terms, circle, prior, widths)

    def edge(self, radii: Array) -> Array | None:
        """Give a curve's points, or None if no opening has its size."""
        plausible = radii.min() > 0.1 and AREA_MM2[0] < np.pi * np.mean(radii**2) < AREA_MM2[1]
        return self.centre + RAYS * radii if plausible else None


def find_opening(tissue: Tissue, rays: Rays, ilm: Array, bm: Array) -> tuple[Array | None, float]:
    """Find the opening's edge as complex points, or None; and the step in brightness across it."""
    if tissue.resolved:
        bands = np.array([[-0.022, -0.008], [-0.11, -0.085], [0.015, 0.03]])
    else:
        bands = np.array([[-0.02, 0.02], [-0.12, -0.09], [0.09, 0.15]])
    band, over, under = tissue.under(bm, bands.ravel()).reshape(3, 2, *ilm.shape).mean(axis=1)
    # Where the cup's wall crosses the membrane's level, it is as bright a step as any.
    covered = np.interp(bm - ilm, (0.02, 0.045) if tissue.resolved else (0.03, 0.13), (0, 1))
    ridge = (band - (over + under) / 2) * covered
    # Deep voxels often miss the thin band, but never all the deep layers.
    deep = band if tissue.resolved else tissue.under(ilm, DEEP_LAYERS_MM).mean(axis=0)
    band, ridge, covered, deep = rays.sample(np.array([band, ridge, covered, deep]))
    width = 0.03 if rays.sharp else 0.08
    if rays.sharp:
        # A vessel's shadow dims the ridge and the band alike, so their ratio runs on through it.
        # Its far edge is no end of the band, and is known by the ridge just inside.
        ratio = ridge / np.maximum(ndimage.gaussian_filter1d(band, 1.5), 0.3)
        inside = np.roll(ndimage.uniform_filter1d(ratio, 6), 6, axis=1)
        steps = rays.steps(band, width, covered) * np.clip(1 - 2 * inside, 0, 1)
        steps += rays.steps(ratio, 0.05)
    else:
        steps = rays.steps(band, width, covered) + rays.steps(ridge, 0.1) / 2
    deep_steps = 0 if tissue.resolved else 0.8 * rays.steps(deep, width)
    first = steps if tissue.resolved else 0.3 * steps + deep_steps
    radii = rays.curve(first.clip(-0.4, 0.6), 0.05 + covered)
    contrast = first[range(len(RAYS)), np.abs(rays.radii - radii[:, None]).argmin(axis=1)].mean()
    if contrast < CLEAR_EDGE and not tissue.resolved:
        # Atrophy dims the deep layers far from the disc, and the rough circle has followed them.
        typical = replace(rays, radius=LIKELY_RADIUS)
        radii = typical.curve((steps + deep_steps).clip(-0.4, 0.6), 0.05 + covered)
    beyond = rays.radii - radii[:, None]
    inner, outer = ridge[beyond < -0.1], ridge[(beyond > 0.1) & (beyond < 0.8)]
    is_open = inner.size and outer.size and inner.mean() < (1 - MIN_GAP) * outer.mean()
    return rays.edge(radii) if is_open else None, float(contrast)


def hole_in(rays: Rays, membrane: Array) -> Array | None:
    """Find the edge of the hole that a device has left in its membrane at the disc, if it has."""
    present = rays.sample(np.isfinite(membrane).astype(float))
    if present[:, 0].mean() > 0.5 or present[:, -1].mean() < 0.5:
        return None
    return rays.edge(rays.curve(rays.steps(present, 0.03)))
