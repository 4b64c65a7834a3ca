import numpy as np
from scipy import ndimage

from onh_toolkit import Scan
from onh_toolkit.eye.images import block_means, fill_holes, fit_parabola, resample, sample

RNG = np.random.default_rng(0)
IMAGE = ndimage.gaussian_filter(RNG.normal(size=(90, 120)), 4)
SCAN = Scan.from_arrays(IMAGE, (0.025, 0.04), "OD")


def test_resampling_agrees_with_scipy():
    x, y = np.linspace(-1, 1, 37), np.linspace(1.2, -1.2, 41)
    smooth = ndimage.gaussian_filter(IMAGE, (0.05 / 0.04, 0.05 / 0.025))
    pixels = np.meshgrid((SCAN.y[0] - y) / 0.04, (x - SCAN.x[0]) / 0.025, indexing="ij")
    ours, measured = resample(SCAN, IMAGE, x, y, 0.05)
    np.testing.assert_allclose(ours, ndimage.map_coordinates(smooth, pixels), atol=2e-4)
    assert measured.all()
    assert not resample(SCAN, IMAGE, x + 5, y, 0.05)[1].any()


def test_holes_are_filled_from_their_surroundings_and_nothing_else_changes():
    holes = RNG.random(IMAGE.shape) < 0.1
    filled = fill_holes(np.where(holes, np.nan, IMAGE))
    np.testing.assert_array_equal(filled[~holes], IMAGE[~holes])
    assert np.std((filled - IMAGE)[holes]) < 0.06 * IMAGE.std()


def test_blocks_and_the_parabola_leave_missing_pixels_out():
    use = RNG.random(IMAGE.shape) < 0.9
    holed = np.where(use, IMAGE, np.nan)
    expected = np.nanmean(holed.reshape(30, 3, 30, 4), axis=(1, 3))
    expected[use.reshape(30, 3, 30, 4).mean(axis=(1, 3)) <= 0.5] = np.nan
    np.testing.assert_allclose(block_means(holed, 3, 4), expected)
    x, y = (grid[use] for grid in np.meshgrid(SCAN.x, SCAN.y))
    terms = np.linalg.lstsq(np.column_stack([x, y, x * x, y * y, x**0]), IMAGE[use])[0]
    np.testing.assert_allclose(fit_parabola(SCAN.x, SCAN.y, holed, use)[0], terms, atol=1e-10)


def test_sample_agrees_with_scipy_inside_the_image_and_past_its_edges():
    rng = np.random.default_rng(0)
    image, x, y = rng.random((9, 14)), 0.1 * np.arange(14) - 0.3, 1 - 0.2 * np.arange(9)
    rows, columns = rng.uniform(-3, 17, (2, 500))
    points = 0.1 * columns - 0.3 + 1j * (1 - 0.2 * rows)
    expected = ndimage.map_coordinates(image, [rows, columns], order=1, mode="nearest")
    np.testing.assert_allclose(sample(x, y, image, points), expected, atol=1e-12)
