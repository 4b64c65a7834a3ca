"""Follow-up series SIMULATED from one real scan: no real series could be had.

Only the toolkit's public names are used, so that any version can be run on the same series.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

import onh_toolkit as onh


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
    course: tuple | None = None  # the share of the loss at each visit, if it is not steady
    membrane: bool = True  # Bruch's, with noise of its own, two thirds of the surface's
    drift: float = 0.0  # the SD of the eye's depth from B-scan to B-scan
    bend: float = 0.0  # of the middle backwards, like a loss, in the later half of the visits
    magnified: float = 0.0  # likewise, as a share
    ageing: float = 0.0  # a year, all round the rim
    thinning: float = 0.0  # by the last visit, the same everywhere


def filled(image):
    """Give each hole the nearest value."""
    nearest = ndimage.distance_transform_edt(
        np.isnan(image), return_distances=False, return_indices=True
    )
    return image[tuple(nearest)]


def drift(rng, rows, pixel):
    """Draw the eye's slow wander in depth during a raster, with an SD of 1."""
    wander = ndimage.gaussian_filter1d(rng.normal(size=rows), 0.3 / pixel, mode="wrap")
    return ((wander - wander.mean()) / wander.std())[:, None]


def planted_loss(points, centre, rng):
    """1 at the height of the loss and 0 away from it."""
    half_width = rng.choice([22, 90])
    middle = np.radians(rng.choice([110, 250]) + rng.normal(0, 20))
    offsets = points - centre
    aside = np.degrees(np.abs(np.angle(offsets * np.exp(-1j * middle))))
    rim = np.exp(-(((np.abs(offsets) - rng.uniform(0.55, 0.8)) / 0.2) ** 2) / 2)
    return rim * np.clip((half_width - aside) / 10 + 0.5, 0, 1)


def simulate(eye, centre, design, seed):
    """Make scans and dates, with the truth: each scan's motion, and the loss at any points."""
    rng = np.random.default_rng(seed)
    count, field = design.grid or (len(eye.x), eye.width_mm)
    pixel = field / count
    axis = (np.arange(count) - (count - 1) / 2) * pixel
    grid = axis - 1j * axis[:, None]
    depth, light = filled(eye.depth), filled(eye.reflectance)
    membrane = filled(eye.layers["bm"])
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
        of_the_day, under_it = smooth_noise(), smooth_noise()
        is_later = visit >= len(design.years) / 2
        share = design.course[visit] if design.course else year / max(design.years[-1], 1)
        for _ in range(design.repeats):
            shift, turn = complex(*rng.normal(0, 0.12, 2)), rng.normal(0, 2)
            factor = np.exp(1j * np.radians(turn)) * (1 + is_later * design.magnified)
            points = (grid - shift) / factor
            at = np.array([eye.y[0] - points.imag, points.real - eye.x[0]]) / eye.pixel_mm

            def seen(image, order=3, at=at):
                return ndimage.map_coordinates(image, at, order=order, mode="nearest")

            noise, deep_noise = (
                size * (design.smooth * seen(each) + design.white * rng.normal(size=grid.shape))
                for each in (of_the_day, under_it)
            )
            camera = rng.normal(0, 0.1) + (complex(*rng.normal(0, 0.02, 2)) * grid).real
            camera += design.drift * drift(rng, count, pixel)
            camera -= is_later * design.bend * np.abs(grid / (field / 2)) ** 2
            surface = seen(depth) + camera + noise * (1 + design.growth * seen(slope, 1))
            surface += (loss(points) + design.thinning) * share
            rim = np.exp(-(((np.abs(points - centre) - 0.8) / 0.45) ** 2))
            surface += design.ageing * year * rim
            surface[ndimage.map_coordinates(holes, at, order=1, cval=1) > 0.5] = np.nan
            speckle = size * light.std() * rng.normal(size=grid.shape)
            image = (seen(light) + speckle) * rng.uniform(0.7, 1.3) if design.reflectance else None
            scan = onh.Scan.from_arrays(surface, (pixel, pixel), "OD", "oct", image)
            if design.membrane:
                bm = np.where(np.isnan(surface), np.nan, seen(membrane) + camera + deep_noise / 1.5)
                edge = factor * (eye.opening[:, :2] @ [1, 1j]) + shift
                opening = np.column_stack([edge.real, edge.imag, eye.opening[:, 2]])
                scan = replace(scan, layers={"bm": bm}, opening=opening)
            scans.append(scan)
            dates.append(np.datetime64("2015-01-01") + round(year * 365.25))
            motions.append((shift, factor))
    return scans, dates, motions, loss
