import numpy as np
import pytest

import onh_toolkit as onh
from onh_toolkit.errors import ScanError
from onh_toolkit.oct.faults import check_volume, volume_doubt

MM = 0.09375


@pytest.fixture(scope="module")
def cubes(real_data):
    return [np.load(path) for path in sorted((real_data / "nyu-oct").glob("*OD.npy"))[::25]]


def noisy(cube, sd):
    return np.clip(cube + np.random.default_rng(0).normal(0, sd, cube.shape), 0, 255)


def test_real_volumes_pass_also_with_some_noise(cubes, radial_scan):
    assert check_volume(radial_scan) is None
    for cube in cubes:
        scan, worse = (onh.Scan.from_volume(c, (MM,) * 3, "OD") for c in (cube, noisy(cube, 12)))
        assert check_volume(scan) is check_volume(worse) is None
        assert worse.signal.quality < scan.signal.quality - 2


@pytest.mark.parametrize(
    ("slip", "depth_mm", "cause", "remedy"),
    [
        (lambda cube: cube[::-1], MM, "inverted", "`flip`"),
        (lambda cube: cube, MM / 2, "scale", "`depth_mm`"),
        (lambda cube: cube, MM * 2, "scale", "`depth_mm`"),
        (lambda cube: noisy(cube, 28), MM, "quality", "too noisy"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(cubes, slip, depth_mm, cause, remedy):
    table = onh.measure_layers(
        [onh.Scan.from_volume(slip(cube), (MM, MM, depth_mm), "OD") for cube in cubes]
    )
    named = (table["cause"] == cause) & table["reason"].str.contains(remedy) & table["mrw"].isna()
    assert named.mean() > 0.85


def test_fine_bscans_are_judged_too(phantom):
    lines = phantom.spokes()
    images = phantom.images(lines)
    for stack, dz, remedy in [(images[:, ::-1], 2, "flip"), (images, 1, "depth_mm")]:
        with pytest.raises(ScanError, match=remedy):
            check_volume(onh.Scan.from_bscans(stack, lines, dz / 128, "OD"))


def test_a_retina_that_leaves_the_cube_is_named(real_data, phantom):
    cube = np.load(real_data / "nyu-oct" / "Normal-003100-2009-10-20-OS.npy")
    row = onh.measure_layers(onh.Scan.from_volume(cube, (MM,) * 3, "OS")).iloc[0]
    assert row["cause"] == "out_of_volume"
    assert "leaves the top of the volume" in row["reason"]
    assert volume_doubt(phantom.scan()).reason == ""
    lifted = onh.Scan.from_volume(phantom.cube(128, shifts=-0.72), (MM, MM, 2 / 128), "OD")
    with pytest.raises(ScanError, match="leaves the top"):
        check_volume(lifted)


def test_noise_does_not_fill_the_cup(cubes):
    def cup_floor(cube):
        return np.nanmean(onh.Scan.from_volume(cube, (MM,) * 3, "OD").depth[27:37, 27:37])

    lost = [cup_floor(cube) - cup_floor(noisy(cube, 17)) for cube in cubes]
    assert max(lost) < 0.05


def test_dim_layers_and_a_bright_sclera_are_not_noise():
    z = np.arange(128)[:, None, None] / 64 + np.zeros((32, 32))
    grey = np.select([z < 0.5, z < 0.56, z < 0.77, z < 0.8], [20, 200, 60, 220], 45)
    cube = np.random.default_rng(0).normal(grey, 6)
    assert onh.Scan.from_volume(cube, (0.15, 0.15, 1 / 64), "OD").signal.quality > 12
