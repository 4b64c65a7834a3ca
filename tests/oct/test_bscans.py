import numpy as np
import pytest

import onh_toolkit as onh
from onh_toolkit.errors import ScanError
from onh_toolkit.oct.opening import RAYS


def from_ilm(phantom, lines, shifts=0.0, eye="OD", **options):
    ilm = phantom.ilm(phantom.points(lines)) + shifts
    return onh.Scan.from_bscans(None, lines, 0.004, eye, layers={"ilm": ilm}, **options)


def error_of(phantom, scan):
    error = scan.depth - phantom.ilm(scan.x + 1j * scan.y[:, None])
    return error - np.nanmean(error)


def test_spokes_are_aligned_where_they_cross(phantom):
    lines = phantom.spokes()
    drift = 0.07 * np.cos(np.arange(24) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.04, 24)
    moved = from_ilm(phantom, lines, drift[:, None])
    np.testing.assert_allclose(
        error_of(phantom, moved), error_of(phantom, from_ilm(phantom, lines)), atol=1e-9
    )
    assert np.nanstd(error_of(phantom, moved)) < 0.003


def test_spokes_with_no_centre_are_aligned_too(phantom):
    lines, rng = phantom.spokes(), np.random.default_rng(0)
    shifts = rng.normal(0, 0.05, (24, 1)) + np.zeros(160)
    shifts[:, 77:83] = shifts[5, 60:100] = np.nan
    assert np.nanstd(error_of(phantom, from_ilm(phantom, lines, shifts))) < 0.008


def test_a_raster_is_destriped_only_if_it_has_stripes(phantom):
    lines = phantom.raster(np.linspace(-2, 2, 73))
    assert np.abs(error_of(phantom, from_ilm(phantom, lines))).max() < 1e-9
    stripes = np.random.default_rng(0).normal(0, 0.045, (73, 1))
    assert error_of(phantom, from_ilm(phantom, lines, stripes)).std() < 0.012


def test_circles_among_spokes_are_left_out(phantom):
    spokes = phantom.spokes()
    lines = np.concatenate([spokes, [[(-r, 0), (0, 0)] for r in (1.75, 2.05, 2.35)]])
    ilm = np.vstack([phantom.ilm(phantom.points(spokes)), np.full((3, 160), 0.1)])
    scan = onh.Scan.from_bscans(None, lines + 4, 0.004, "OD", layers={"ilm": ilm})
    np.testing.assert_allclose(scan.depth, from_ilm(phantom, spokes).depth, atol=1e-6)


def test_a_wide_gap_is_not_interpolated(phantom):
    rows = np.r_[np.linspace(-2, -0.5, 30), np.linspace(0.5, 2, 30)]
    scan = from_ilm(phantom, phantom.raster(rows))
    assert np.isnan(scan.depth[np.abs(scan.y) < 0.45]).all()
    assert np.isfinite(scan.depth[np.abs(scan.y) > 0.5]).all()
    assert onh.measure(scan)["status"].item() == "failed"
    scan = from_ilm(phantom, phantom.spokes()[:16])
    assert np.isnan(scan.depth[np.abs(scan.y - 0.6).argmin(), np.abs(scan.x + 1.04).argmin()])


@pytest.mark.parametrize("degrees", [0, 7, 90, 180])
@pytest.mark.parametrize("pattern", ["raster", "spokes"])
def test_direction_order_and_side_change_nothing(phantom, pattern, degrees):
    lines = phantom.raster(np.linspace(-2, 2, 61)) if pattern == "raster" else phantom.spokes()
    turned = lines @ [1, 1j] * np.exp(1j * np.radians(degrees))
    turned[1::3] = turned[1::3, ::-1]
    lines = np.random.default_rng(0).permutation(np.dstack([turned.real, turned.imag]))
    right = from_ilm(phantom, lines, reflectance=lambda x, y: x + 10 * y)
    assert np.nanstd(error_of(phantom, right)) < 0.004
    np.testing.assert_allclose(right.reflectance, right.x + 10 * right.y[:, None], atol=1e-9)
    layers = {"ilm": phantom.ilm(phantom.points(lines))}
    left = onh.Scan.from_bscans(None, lines * (-1, 1), 0.004, "OS", layers=layers)
    np.testing.assert_array_equal(left.depth, right.depth)


def test_a_cube_given_as_bscans_is_the_same_scan(phantom):
    cube, half = phantom.cube(), 3 - 3 / 64
    lines = [[(-half, y), (half, y)] for y in np.linspace(half, -half, 64)]
    scan = onh.Scan.from_bscans(cube.transpose(1, 0, 2), lines, 2 / 22, "OD")
    np.testing.assert_allclose(scan.depth, phantom.scan().depth, atol=1e-5)
    np.testing.assert_allclose(scan.opening, phantom.scan().opening, atol=1e-3)


@pytest.mark.parametrize("with_images", [True, False])
def test_a_devices_layers_are_kept_and_preferred(phantom, with_images):
    lines = phantom.spokes()
    points = phantom.points(lines, 300)
    ilm = phantom.ilm(points) - 0.03
    bm = np.where(phantom.outside(points), phantom.bm(points), 3.4e38)
    images = phantom.images(lines, width=300) if with_images else np.zeros((24, 4, 300))
    layers = {"ilm": ilm, "bm": bm, "rnfl": ilm + 0.055}
    row = onh.measure_layers(onh.Scan.from_bscans(images, lines, 2 / 128, "OD", layers=layers))
    circle = phantom.centre + 1.75 * RAYS
    retina = np.mean(phantom.bm(circle) - phantom.ilm(circle)) + 0.03
    assert row["rnfl"].item() == pytest.approx(0.055, abs=1e-4)
    assert row["retina"].item() == pytest.approx(retina, abs=0.002)
    assert row["bmo_area"].item() == pytest.approx(np.pi * phantom.radius**2, rel=0.02)


def test_a_layer_that_the_device_lacks_is_found_in_the_images(phantom):
    lines = phantom.spokes()
    layers = {"ilm": phantom.ilm(phantom.points(lines)), "bm": np.full((24, 160), np.nan)}
    scan = onh.Scan.from_bscans(phantom.images(lines), lines, 2 / 128, "OD", layers=layers)
    assert onh.measure_layers(scan)["mrw"].item() == pytest.approx(
        phantom.rim_widths(RAYS).mean(), abs=0.012
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"lines": a["lines"][:, 0]}, r"\(n, 2, 2\)"),
        (lambda a: {"lines": a["lines"] * np.nan}, r"\(n, 2, 2\)"),
        (lambda a: {"lines": a["lines"] * 0}, "starts where it ends"),
        (lambda a: {"lines": a["lines"] * 1000}, "µm"),
        (lambda a: {"lines": a["lines"] + np.arange(24)[:, None, None] / 9}, "neither a raster"),
        (lambda a: {"lines": a["lines"][:3], "images": a["images"][:3]}, "6 or more"),
        (lambda a: {"images": a["images"][:20]}, "24 lines need 24"),
        (lambda a: {"images": a["images"][..., None]}, "grey images"),
        (lambda a: {"images": None}, "no images"),
        (lambda a: {"depth_mm": 3.8}, "step in mm"),
        (lambda a: {"layers": {"rpe": np.ones((24, 16))}}, "none of ilm"),
        (lambda a: {"layers": {"ilm": np.ones((24, 9))}}, "shape"),
        (lambda a: {"layers": {"ilm": np.full((24, 16), 30.0)}}, "in pixels"),
    ],
)
def test_bad_input_is_named(phantom, change, message):
    given = {"images": np.ones((24, 64, 16)), "lines": phantom.spokes(), "depth_mm": 0.03}
    with pytest.raises(ScanError, match=message):
        onh.Scan.from_bscans(**given | change(given), eye="OD")


def test_images_of_one_grey_take_nothing_from_a_devices_surface(phantom):
    lines = phantom.spokes()
    layers = {"ilm": phantom.ilm(phantom.points(lines))}
    scan = onh.Scan.from_bscans(np.ones((24, 128, 160)), lines, 2 / 128, "OD", layers=layers)
    assert scan.signal is None
    np.testing.assert_array_equal(scan.depth, from_ilm(phantom, lines).depth)
