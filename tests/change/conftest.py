import numpy as np
import pytest
from scipy import ndimage

from onh_toolkit import Scan
from onh_toolkit.datasets import synthetic_eye

PIXEL = 0.06
AXIS = (np.arange(64) - 31.5) * PIXEL
GRID = AXIS - 1j * AXIS[:, None]


@pytest.fixture(scope="session")
def photograph():
    """A scan of a synthetic eye whose every point p has moved to shift + p turned."""
    eyes = [synthetic_eye(seed, shape=(128, 128), field_mm=5.12)[0] for seed in (1, 2)]

    def take(
        seed, shift=0j, turn=0.0, plane=(0, 0, 0), loss=0.0, person=0, light=True, scale=1, **about
    ):
        whole, rng = eyes[person], np.random.default_rng(seed)
        points = (GRID - shift) * np.exp(-1j * np.radians(turn)) / scale
        pixels = np.array([whole.y[0] - points.imag, points.real - whole.x[0]]) / whole.pixel_mm
        depth, reflectance = (
            ndimage.map_coordinates(image, pixels, mode="nearest")
            for image in (whole.depth, whole.reflectance)
        )
        depth += loss * np.exp(-(np.abs(points + 0.3 + 0.6j) ** 2) / (2 * 0.22**2))
        depth += plane[0] + plane[1] * points.real + plane[2] * points.imag
        depth += rng.normal(0, 0.012, depth.shape)
        images = {"reflectance": reflectance * rng.normal(1, 0.05, depth.shape)} if light else {}
        about = {"spacing": (PIXEL, PIXEL), "eye": "OD", "modality": "hrt"} | about
        return Scan(depth, images=images, **about)

    return take


@pytest.fixture(scope="session")
def years():
    return lambda count: [f"{2015 + year}-03-01" for year in range(count)]


@pytest.fixture(scope="session")
def worsening(photograph):
    """Six yearly scans of a notch at -0.3, -0.6 mm that deepens by 0.03 mm a year."""
    shifts = [0, 0.1j, -0.15, 0.1 + 0.1j, -0.2j, 0.05]
    return [
        photograph(year, shift, turn=year * (-1) ** year, loss=0.03 * year)
        for year, shift in enumerate(shifts)
    ]
