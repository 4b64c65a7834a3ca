"""Bruch's membrane opening: the smooth closed curve on which the membrane ends."""

import numpy as np
from scipy import ndimage

from onh_toolkit.eye.finder import centroid, fit_to_edges, reach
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


def find_opening(
    tissue: Tissue, layout: Layout, ilm: Array, membrane: Array, start: Array, sharp: bool
) -> Array | None:
    """The opening's edge as complex points, or None if the membrane is unbroken.

    `start` is a rough disc's x, y and radius. A `sharp` membrane was traced, not pooled.
    """
    if tissue.resolved:
        bands = np.array([[-0.022, -0.008], [-0.11, -0.085], [0.015, 0.03]])
    else:
        bands = np.array([[-0.02, 0.02], [-0.12, -0.09], [0.09, 0.15]])
    samples = tissue.under(membrane, bands.ravel())
    band, over, under = samples.reshape(3, 2, *ilm.shape).mean(axis=1)
    # Where the cup's wall crosses the membrane's level, it is as bright a step as any.
    covered = np.interp(membrane - ilm, (0.02, 0.045) if tissue.resolved else (0.03, 0.13), (0, 1))
    ridge = (band - (over + under) / 2) * covered
    rays = _Rays(layout, start, sharp)
    # Deep voxels often miss the thin band, but never all the deep layers.
    deep = band if tissue.resolved else tissue.under(ilm, DEEP_LAYERS_MM).mean(axis=0)
    band, ridge, covered, deep = rays.sample(np.array([band, ridge, covered, deep]))
    width = 0.03 if sharp else 0.08
    steps = rays.steps(band, width, covered) + rays.steps(ridge, 0.08 if sharp else 0.1) / 2
    if not tissue.resolved:
        steps = 0.3 * steps + 0.8 * rays.steps(deep, width)
    radii = rays.curve(np.exp(GAIN * steps.clip(-0.4, 0.6)) * (0.05 + covered))
    beyond = rays.radii - radii[:, None]
    inner, outer = ridge[beyond < -0.1], ridge[(beyond > 0.1) & (beyond < 0.8)]
    if not (inner.size and outer.size and inner.mean() < (1 - MIN_GAP) * outer.mean()):
        return None
    return rays.edge(radii)


def hole_in(layout: Layout, membrane: Array, start: Array) -> Array | None:
    """The edge of the hole that a device has left in its membrane at the disc, if it has."""
    rays = _Rays(layout, start, sharp=True)
    present = rays.sample(np.isfinite(membrane).astype(float))
    if present[:, 0].mean() > 0.5 or present[:, -1].mean() < 0.5:
        return None
    return rays.edge(rays.curve(np.exp(GAIN * rays.steps(present, 0.03))))


def on_rays(points: Array) -> tuple[complex, Array]:
    """A closed curve's centroid, and its distance from there along each of `RAYS`."""
    centre, _ = centroid(points)
    return centre, reach(points - centre, RAYS)


class _Rays:
    """Samples along `RAYS` from a rough centre, as (rays, radii)."""

    def __init__(self, layout: Layout, start: Array, sharp: bool) -> None:
        self.layout, self.centre, self.radius = layout, complex(*start[:2]), start[2]
        self.sharp, self.step = sharp, 0.01 if sharp else 0.03
        self.radii = np.arange(*RADII_MM, self.step)

    def sample(self, values: Array) -> Array:
        """Past the scan's edge, the last value is held, so that the edge is no step."""
        samples = self.layout.at(values, self.centre + RAYS[:, None] * self.radii)
        last = np.maximum.accumulate(np.isfinite(samples) * np.arange(len(self.radii)), axis=-1)
        return np.nan_to_num(np.take_along_axis(samples, last, axis=-1))

    def steps(self, samples: Array, width_mm: float, weights: Array | float = 1.0) -> Array:
        """How much the samples rise outwards, over about this distance."""
        sigma = width_mm / self.step
        slope = np.gradient(samples, axis=-1) * weights
        return ndimage.gaussian_filter1d(slope, sigma) * sigma * np.sqrt(2 * np.pi)

    def curve(self, odds: Array) -> Array:
        """The radii of the smooth curve that the rays vote for, given the odds of an edge."""
        orders = np.arange(1, 9 if self.sharp else 3)
        waves = RAYS[:, None] ** orders
        terms = np.column_stack([np.ones(len(RAYS)), waves.real, waves.imag])
        # The rough circle counts as this many rays with a clear edge, against each term.
        stiffness = orders**2 / (6 if self.sharp else 0.3)
        prior = np.r_[stiffness[0], stiffness, stiffness]
        circle = np.r_[self.radius, np.zeros(2 * len(orders))]
        widths = np.geomspace(0.25, 0.04, 12) if self.sharp else np.full(8, 0.12)
        return terms @ fit_to_edges(odds, self.radii, terms, circle, prior, widths)

    def edge(self, radii: Array) -> Array | None:
        plausible = radii.min() > 0.1 and AREA_MM2[0] < np.pi * np.mean(radii**2) < AREA_MM2[1]
        return self.centre + RAYS * radii if plausible else None
