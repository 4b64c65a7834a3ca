from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onh_toolkit import Scan, find_centre
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.errors import ScanError


@given(st.integers(0, 1000), st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))
def test_it_finds_a_disc_anywhere_in_a_wide_field(seed, x, y):
    scan, _ = synthetic_eye(seed, centre=(x, y), field_mm=6, shape=(100, 160), loss=0.4)
    assert find_centre(scan) == pytest.approx((x, y), abs=0.08)


@pytest.mark.parametrize("disc", [-0.2, 0.2])
def test_it_is_the_centre_of_the_disc_and_not_of_a_brighter_cup(disc):
    x, y = np.meshgrid(np.linspace(-1.5, 1.5, 150), np.linspace(1.5, -1.5, 150))
    cup = 1 / (1 + np.exp((np.hypot(x + 0.2, y + 0.1) - 0.5) / 0.06))
    light = 0.4 + disc * (np.hypot(x - 0.1, y) < 0.95) + 0.4 * cup
    scan = Scan.from_arrays(0.7 * cup, (3 / 149, 3 / 149), "OD", "hrt", light)
    assert find_centre(scan) == pytest.approx((0.1, 0), abs=0.03)


def test_the_acquisition_does_not_move_it():
    scan, _ = synthetic_eye(2, centre=(0.3, 0.2))
    scan = replace(scan, outline=None)
    centre, rng = find_centre(scan), np.random.default_rng(0)

    def moved(depth, light):
        changed = replace(scan, depth=depth, images={"reflectance": light})
        return np.hypot(*np.subtract(find_centre(changed), centre))

    assert moved(scan.depth + 1 + 0.2 * scan.x, 255 * scan.reflectance) < 1e-4
    holes = np.where(rng.random(scan.depth.shape) < 0.05, np.nan, 1)
    assert moved(scan.depth * holes, scan.reflectance * holes) < 0.01
    assert moved(scan.depth, scan.reflectance + rng.normal(0, 0.05, holes.shape)) < 0.02
    left, _ = synthetic_eye(2, centre=(0.3, 0.2), eye="OS")
    assert find_centre(replace(left, outline=None)) == centre


@pytest.mark.parametrize(
    "light",
    [
        None,
        np.zeros((128, 128)),
        np.full((128, 128), 0.7),
        np.full((128, 128), np.nan),
        np.tile(np.arange(128), (128, 1)),
        np.random.default_rng(0).random((128, 128)),
    ],
)
def test_it_says_when_no_disc_shows(light):
    eye, _ = synthetic_eye()
    with pytest.raises(ScanError, match="no disc found"):
        find_centre(Scan.from_arrays(eye.depth, eye.spacing, "OD", "hrt", light))
