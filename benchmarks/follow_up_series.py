"""Follow-up series SIMULATED from one real scan: no real series could be had."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import onh_toolkit as onh
from onh_toolkit.eye.images import fill_holes


@dataclass(frozen=True)
class Design:
    """Lengths are in mm. `loss` is reached at the last visit, in a wedge or half of the rim."""

    years: tuple = (0, 1, 2, 3, 4, 5)
    repeats: int = 1  # scans a visit; they share its smooth noise
    loss: float = 0.0
    smooth: float = 0.012
    smooth_mm: float = 0.2
    white: float = 0.018
    growth: float = 1.0  # the noise is 1 + growth * slope times its size on flat retina
    noise_by_visit: tuple | None = None
    noise_spread: float = 0.0  # the SD of the logarithm of a visit's noise
    heavy_tails: bool = False
    reflectance: bool = True
    grid: tuple | None = None  # pixels a side, and the field


def planted_loss(points, centre, rng):
    """1 at the height of the loss and 0 away from it."""
    half_width = rng.choice([22, 90])
    middle = np.radians(rng.choice([110, 250]) + rng.normal(0, 20))
    offsets = points - centre
    aside = np.degrees(np.abs(np.angle(offsets * np.exp(-1j * middle))))
    rim = np.exp(-(((np.abs(offsets) - rng.uniform(0.55, 0.8)) / 0.2) ** 2) / 2)
    return rim * np.clip((half_width - aside) / 10 + 0.5, 0, 1)


def simulate(eye, centre, design, seed):
    """Scans, dates, and the truth: each scan's shift and turn, and the loss at any points."""
    rng = np.random.default_rng(seed)
    count, field = design.grid or (len(eye.x), eye.width_mm)
    pixel = field / count
    axis = (np.arange(count) - (count - 1) / 2) * pixel
    grid = axis - 1j * axis[:, None]
    depth, light = fill_holes(eye.depth), fill_holes(eye.reflectance)
    slope = np.hypot(*np.gradient(depth, eye.pixel_mm))
    # The real scan's speckle would be a landmark that no second scan has.
    light = ndimage.gaussian_filter(light, 0.7)
    holes = np.isnan(eye.depth).astype(float)

    def loss(points):
        return design.loss * planted_loss(points, centre, np.random.default_rng([seed, 1]))

    def smooth_noise():
        coarse = ndimage.gaussian_filter(
            rng.normal(size=depth.shape), design.smooth_mm / eye.pixel_mm, mode="wrap"
        )
        noise = coarse * np.sqrt(4 * np.pi) * design.smooth_mm / eye.pixel_mm
        return noise * np.abs(noise) / np.sqrt(3) if design.heavy_tails else noise

    scans, dates, motions = [], [], []
    for visit, year in enumerate(design.years):
        size = np.exp(rng.normal(0, design.noise_spread))
        if design.noise_by_visit:
            size *= design.noise_by_visit[visit]
        of_the_day = smooth_noise()
        for _ in range(design.repeats):
            shift, turn = complex(*rng.normal(0, 0.12, 2)), rng.normal(0, 2)
            points = (grid - shift) * np.exp(-1j * np.radians(turn))
            at = np.array([eye.y[0] - points.imag, points.real - eye.x[0]]) / eye.pixel_mm

            def seen(image, order=3, at=at):
                return ndimage.map_coordinates(image, at, order=order, mode="nearest")

            noise = design.smooth * seen(of_the_day) + design.white * rng.normal(size=grid.shape)
            tilt = rng.normal(0, 0.1) + (complex(*rng.normal(0, 0.02, 2)) * grid).real
            surface = seen(depth) + tilt + size * noise * (1 + design.growth * seen(slope, 1))
            surface += loss(points) * year / max(design.years[-1], 1)
            surface[ndimage.map_coordinates(holes, at, order=1, cval=1) > 0.5] = np.nan
            speckle = size * light.std() * rng.normal(size=grid.shape)
            image = (seen(light) + speckle) * rng.uniform(0.7, 1.3) if design.reflectance else None
            scans.append(onh.Scan.from_arrays(surface, (pixel, pixel), "OD", "oct", image))
            dates.append(np.datetime64("2015-01-01") + round(year * 365.25))
            motions.append((shift, turn))
    return scans, dates, motions, loss
