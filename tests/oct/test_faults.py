import numpy as np
import pytest
from scipy.ndimage import zoom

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


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda b: np.dstack([np.tile(np.linspace(70, 150, 90), (24, 128, 1)), b]), "fundus image"),
        (lambda b: np.dstack([b, np.tile(np.hanning(128)[:, None] * 60, (24, 1, 90))]), "fundus"),
        (lambda b: np.pad(b, [(0, 0), (0, 0), (0, 8)], constant_values=255), "border beside"),
        (lambda b: np.pad(b, [(0, 0), (0, 0), (40, 0)]), "border beside"),
        (lambda b: np.pad(b, [(0, 0), (5, 0), (0, 0)], constant_values=255), "bright border"),
        (lambda b: np.pad(b, [(0, 0), (0, 16), (0, 0)], constant_values=128), "bright border"),
        (lambda b: 255 - b, "greys are reversed"),
    ],
)
def test_what_a_viewer_adds_to_a_bscan_is_named(phantom, edit, message):
    lines = phantom.spokes()
    lines[:12] *= -1  # these run backwards, so whatever lies beside them changes sides
    with pytest.raises(ScanError, match=message):
        onh.Scan.from_bscans(edit(phantom.images(lines)), lines, 2 / 128, "OD")


@pytest.mark.parametrize("thickness", [0, 0.03, 0.06, 0.1])
def test_a_sheet_across_the_cup_is_passed_over_or_named(phantom, thickness):
    lines, z = phantom.spokes(), np.arange(128)[:, None] / 64
    over_cup = z < phantom.ilm(phantom.points(lines))[:, None]
    sheet = (z > 0.8) & (z < 0.8 + thickness) & over_cup
    scan = onh.Scan.from_bscans(phantom.images(lines) + 90.0 * sheet, lines, 2 / 128, "OD")
    is_misled = np.nanmax(scan.depth) < 1.2  # the floor lies 1.35 mm deep
    for row in (onh.measure(scan).iloc[0], onh.measure_layers(scan).iloc[0]):
        assert row["reason"].count("a sheet across the cup") == is_misled
        assert (row["cause"] == "segmentation") == is_misled
    assert is_misled == (thickness > 0.05)


def test_a_faint_real_opening_is_sought_again_and_doubted(real_data):
    paths = sorted((real_data / "nyu-oct").glob("Normal-000625-*.npy"))
    scans = [onh.Scan.from_volume(np.load(path), (MM,) * 3, path.stem[-2:]) for path in paths]
    table = onh.measure_layers(scans)
    assert np.ptp(table["bmo_area"].to_numpy()) < 0.5  # fellow eyes
    assert table["reason"].str.contains("edge is faint").tolist() == [True, False]


@pytest.mark.parametrize(
    ("export", "depth_mm"),
    [
        (lambda cube: np.round(cube**2.0 / 255).astype(np.uint8), MM),
        (lambda cube: cube**1.5, MM),
        (lambda cube: np.exp(cube / 30), MM),
        (lambda cube: cube - 60.0, MM),
        (lambda cube: zoom(cube, (127 / 22, 1, 1), order=1), MM / 6),
    ],
    ids=["squared", "gamma", "linear", "signed", "interpolated"],
)
def test_another_export_of_real_eyes_gives_their_rim_width(cubes, export, depth_mm):
    usual = onh.measure_layers([onh.Scan.from_volume(cube, (MM,) * 3, "OD") for cube in cubes])
    other = onh.measure_layers(
        [onh.Scan.from_volume(export(cube), (MM, MM, depth_mm), "OD") for cube in cubes]
    )
    assert other["mrw"].mean() == pytest.approx(usual["mrw"].mean(), abs=0.008)
    assert other["rnfl"].isna().all()
