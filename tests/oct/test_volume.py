import numpy as np
import pytest
from scipy.special import expit

import onh_toolkit as onh
from onh_toolkit.errors import ScanError
from onh_toolkit.volume import read_volume


def true_surface(side):
    x, y = np.meshgrid(*[np.linspace(-3, 3, side)] * 2)
    return 0.65 + 0.05 * x + 0.01 * y * y + 0.6 * expit((0.5 - np.hypot(x - 0.2, y)) / 0.12)


def cube_of(surface, samples, seed=0):
    """Speckled layers: bright fibres, a dim middle, and a pigment layer brighter than both."""
    dz = 2 / samples
    under = np.arange(samples, dtype="f4")[:, None, None] * dz - surface.astype("f4")
    steps = {0: 65, 0.1: -25, 0.27: 55, 0.34: -60, 0.6: -35}
    mean = 26 + sum(rise * np.clip((under - at) / dz + 0.5, 0, 1) for at, rise in steps.items())
    noise = np.random.default_rng(seed).standard_normal(mean.shape, "f4")
    return np.clip(mean + noise * (7 + 0.1 * mean), 0, 255).astype(np.uint8)


def scan_of(cube, eye="OD"):
    return onh.Scan.from_volume(cube, (6 / cube.shape[2], 6 / cube.shape[1], 2 / len(cube)), eye)


@pytest.mark.parametrize(
    ("samples", "side", "limit_mm"), [(22, 64, 0.025), (128, 64, 0.007), (1024, 100, 0.005)]
)
def test_the_surface_is_found_to_a_fraction_of_a_voxel(samples, side, limit_mm):
    truth = true_surface(side)
    error = scan_of(cube_of(truth, samples)).depth - truth
    assert np.isnan(error).mean() < 0.002
    assert np.sqrt(np.nanmean(error**2)) < limit_mm


@pytest.mark.parametrize("samples", [22, 128])
def test_row_stripes_are_removed(samples):
    truth, stripes = true_surface(64), np.random.default_rng(1).normal(0, 0.06, (64, 1))
    error = scan_of(cube_of(truth + stripes, samples)).depth - truth
    assert np.nanmean(error, axis=1).std() < 0.3 * stripes.std()


def test_blinks_and_a_surface_above_the_cube_are_missing():
    truth = true_surface(64)
    truth[:, :8] = -0.05
    truth[50] = 9
    depth = scan_of(cube_of(truth, 128)).depth
    assert np.isnan(depth[:, :8]).mean() > 0.95
    assert np.isnan(depth[50]).mean() > 0.95
    assert np.isnan(depth[:48, 10:]).mean() < 0.01


def test_a_thin_membrane_in_the_vitreous_is_not_the_surface():
    truth = true_surface(64)
    cube = cube_of(truth, 128)
    cube[15, 10:40] = 90
    assert np.nanpercentile(np.abs(scan_of(cube).depth - truth), 99) < 0.03


@pytest.mark.parametrize("noise", [0, 40])
def test_a_cube_with_no_tissue_has_no_surface(noise):
    cube = np.random.default_rng(0).uniform(0, noise, (22, 64, 64))
    assert np.isnan(scan_of(cube).depth).all()


def test_mirroring_and_gain_change_nothing():
    cube = cube_of(true_surface(64), 22)
    right = scan_of(cube)
    for other in (scan_of(cube[..., ::-1], "OS"), scan_of(cube * 4.0)):
        for name, image in right.channels.items():
            np.testing.assert_allclose(other.channels[name], image, atol=1e-5)


def test_slabs_follow_the_surface():
    images = scan_of(cube_of(true_surface(64), 128)).images
    means = {name: np.nanmean(image) for name, image in images.items()}
    assert means["slab_270"] > means["slab_0"] > means["slab_180"] > 0.3 > means["slab_630"]


def test_a_depth_step_in_micrometres_is_named():
    with pytest.raises(ScanError, match="step in mm"):
        onh.Scan.from_volume(np.zeros((22, 64, 64)), (0.09, 0.09, 94), "OD")


def layered(levels, gel=None):
    """Three flat layers under a cup, with little noise."""
    x = np.linspace(-2, 2, 48)
    top = 0.4 + 0.6 * expit((0.5 - np.hypot(x, x[:, None])) / 0.1)
    under = np.arange(128)[:, None, None] * 0.015 - top
    grey = np.select([under < 0, under < 0.25, under < 0.31], levels[:3], levels[3]).astype(float)
    if gel:
        grey[(under > -0.18) & (under < 0) & (x > 1)] = gel
    return top, grey + np.random.default_rng(0).normal(0, 5, grey.shape)


def error_of(top, cube):
    return np.abs(read_volume(cube, (4 / 47, 4 / 47, 0.015))[0] - top)


@pytest.mark.parametrize("linear", [lambda g: np.exp(g / 255 * 8.3), lambda g: (g / 255) ** 4])
def test_linear_brightness_gives_the_same_surface(linear):
    top, grey = layered([20, 110, 220, 50])
    assert np.percentile(error_of(top, linear(grey)), 95) < 0.012


@pytest.mark.parametrize("filler", [np.finfo("f4").max, np.nan, -np.inf, -9999, 65535])
def test_a_few_filler_voxels_change_nothing(filler):
    top, grey = layered([20, 110, 220, 50])
    grey[-1, :, 0] = grey[5, 10, 10:20] = filler
    assert error_of(top, grey.astype("f4")).max() < 0.03


@pytest.mark.parametrize("levels", [[20, 110, 220, 50], [20, 80, 230, 20], [5, 140, 140, 5]])
def test_a_retina_with_no_bright_fibres_is_not_taken_for_upside_down(levels):
    scan = onh.Scan.from_volume(layered(levels)[1], (4 / 47, 4 / 47, 0.015), "OD")
    assert onh.measure(scan)["status"].item() == "ok"


def test_the_vitreous_gel_is_not_the_surface():
    top, grey = layered([5, 140, 140, 5], gel=50)
    assert np.percentile(error_of(top, grey), 99) < 0.015
