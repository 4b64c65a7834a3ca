"""Adjusting a disc outline by hand. Outlines are (n, 2) points x, y in mm."""

import numpy as np

from onh_toolkit.eye.finder import reach
from onh_toolkit.eye.topography import RAYS, Array

PULL_RADIANS = 0.5  # the SD of the arc that follows a pull


def extent(outline: Array) -> tuple[float, float, float, float]:
    """Give the x and y of the outline's middle, its width and its height."""
    (x, y), (width, height) = (outline.min(axis=0) + outline.max(axis=0)) / 2, np.ptp(outline, 0)
    return x, y, width, height


def placed(outline: Array, x: float, y: float, width: float, height: float) -> Array:
    """Move and stretch the outline to this `extent`."""
    now = np.array(extent(outline))
    return (outline - now[:2]) / now[2:] * (width, height) + (x, y)


def pulled(outline: Array, x: float, y: float) -> Array:
    """Bend the outline smoothly to pass through a point. Its far side stays where it is."""
    centre = complex(*extent(outline)[:2])
    corners, target = outline @ np.array([1, 1j]) - centre, complex(x, y) - centre
    rays = RAYS * np.exp(1j * np.angle(target))  # the first runs through the point
    radii = reach(corners, rays)
    follows = np.exp(-((np.angle(RAYS) / PULL_RADIANS) ** 2) / 2)
    points = centre + rays * (radii + follows * (abs(target) - radii))
    return np.column_stack([points.real, points.imag])
