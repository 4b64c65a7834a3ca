import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import onh_toolkit as onh
from onh_toolkit.eye.finder import find_centre, find_oval
from onh_toolkit.eye.topography import sector_masks
from onh_toolkit.oct.layers import best_paths
from onh_toolkit.oct.measures import LAYER_MEASURES, layer_profiles
from onh_toolkit.oct.opening import RAYS


@pytest.mark.parametrize(
    ("samples", "side", "limit"), [(22, 64, 0.04), (128, 64, 0.015), (512, 110, 0.01)]
)
def test_a_cubes_measures_match_its_geometry(phantom, samples, side, limit):
    scan = phantom.scan(samples, side)
    row, widths = onh.measure_layers(scan).iloc[0], phantom.rim_widths(RAYS)
    circle = phantom.centre + 1.75 * RAYS
    assert row["mrw"] == pytest.approx(widths.mean(), abs=limit)
    for sector, rays in sector_masks(RAYS.real, RAYS.imag).items():
        assert row[f"mrw_{sector}"] == pytest.approx(widths[rays].mean(), abs=2 * limit)
    assert np.sqrt(row["bmo_area"] / np.pi) == pytest.approx(phantom.radius, abs=2 * limit)
    assert abs(complex(*onh.find_centre(scan)) - phantom.centre) < 2 * limit
    retina = phantom.bm(circle) - phantom.ilm(circle)
    assert row["retina"] == pytest.approx(retina.mean(), abs=limit)
    if samples > 22:
        assert (row["status"], row["reason"]) == ("ok", "")
        assert np.abs(layer_profiles(scan)["rnfl"] - phantom.rnfl(circle)).mean() < limit
    else:
        assert row.filter(like="rnfl").isna().all()
        assert (row["status"], row["cause"]) == ("ok", "unresolved_layer")


@pytest.mark.parametrize(
    "anatomy", [{"radius": 1.2, "cup": 0.9, "fibres": 0.05}, {"radius": 0.6, "cup_depth": 0}]
)
def test_large_and_cupless_discs_keep_their_size(phantom, anatomy):
    eye, lines = replace(phantom, **anatomy), phantom.spokes()
    scan = onh.Scan.from_bscans(eye.images(lines, width=200), lines, 2 / 128, "OD")
    row = onh.measure_layers(scan).iloc[0]
    assert row["bmo_area"] == pytest.approx(np.pi * eye.radius**2, rel=0.04)
    assert row["mrw"] == pytest.approx(eye.rim_widths(RAYS).mean(), abs=0.012)


def test_vessel_shadows_on_the_membranes_end_do_not_widen_the_opening(phantom):
    lines = phantom.spokes()
    points, images = phantom.points(lines, 400), phantom.images(lines, width=400)
    offset = points - phantom.centre
    beyond = np.abs(offset) - phantom.edge(np.sign(offset))
    vessel = (np.abs(beyond - 0.07) < 0.1) & (np.abs(np.arange(24) - 12) < 3)[:, None]
    shadow = vessel[:, None] & (np.arange(128)[:, None] / 64 > phantom.ilm(points)[:, None] + 0.1)
    shaded = np.where(shadow, 26 + 0.45 * (images - 26.0), images)
    table = onh.measure_layers(
        [onh.Scan.from_bscans(each, lines, 2 / 128, "OD") for each in (images, shaded)]
    )
    assert table["bmo_area"].tolist() == pytest.approx([np.pi * phantom.radius**2] * 2, abs=0.05)
    assert table.filter(like="mrw").diff().abs().max(axis=None) < 0.01


@pytest.mark.parametrize(("eye", "fovea_angle"), [("OD", None), ("OD", -7), ("OS", -7)])
def test_garway_heaths_sectors_turn_with_the_fovea(phantom, tmp_path, eye, fovea_angle):
    np.save(tmp_path / "eye.npy", phantom.cube(128)[..., :: 1 if eye == "OD" else -1])
    (tmp_path / "eyes.csv").write_text(f"file,eye,fovea_angle\neye.npy,{eye},{fovea_angle or ''}")
    manifest = tmp_path / "manifest.yaml"
    scales = {"pixel_mm": 6 / 64, "depth_mm": 2 / 128}
    manifest.write_text(f"version: 1\ncohorts: {{one: {{table: eyes.csv, scan: {scales}}}}}")
    scan = onh.read_scan(tmp_path / "eye.npy", eye, fovea_angle=fovea_angle, **scales)
    by_degree = np.repeat(layer_profiles(scan)["rnfl"].to_numpy(), 15)  # in halves of a degree
    edges = {"T": -45, "TS": 45, "NS": 85, "N": 125, "NI": 235, "TI": 275, "": 315}
    for scans in (scan, onh.load_cohort("one", manifest=manifest)):
        row = onh.measure_layers(scans, sectors="garway-heath").iloc[0]
        for (name, low), (_, high) in itertools.pairwise(edges.items()):
            arc = np.arange(2 * low, 2 * high) + 2 * (fovea_angle or 0)
            assert row[f"rnfl_{name}"] == pytest.approx(by_degree[arc].mean())
    usual = onh.measure_layers(scan).iloc[0]
    assert usual["rnfl_TS"] == pytest.approx(by_degree[90:180].mean())
    assert usual["rnfl"] == pytest.approx(row["rnfl"])


def test_unknown_sectors_are_named(phantom):
    with pytest.raises(onh.OnhError, match="hrt or garway-heath"):
        onh.measure_layers(phantom.scan(), sectors="clock")


def test_an_eye_and_its_mirror_image_give_the_same_measures(phantom):
    cube, spacing = phantom.cube(128), (6 / 64, 6 / 64, 2 / 128)
    right = onh.Scan.from_volume(cube, spacing, "OD")
    table = onh.measure_layers([right, onh.Scan.from_volume(cube[..., ::-1], spacing, "OS")])
    assert table[list(LAYER_MEASURES)].notna().all(axis=None)
    assert table.iloc[0].equals(table.iloc[1])


def test_the_opening_is_the_outline_unless_the_user_gives_one(phantom):
    scan = phantom.scan()
    np.testing.assert_array_equal(onh.find_outline(scan), scan.opening[:, :2])
    np.testing.assert_array_equal(onh.find_outline(scan, opening=False), find_oval(scan))
    assert onh.find_centre(scan) != find_centre(scan, opening=False)
    assert onh.measure_disc(scan)["disc_area"].item() == pytest.approx(
        onh.measure_layers(scan)["bmo_area"].item(), rel=0.01
    )
    circle = phantom.centre + 1.1 * RAYS
    own = replace(scan, outline=np.c_[circle.real, circle.imag])
    row = onh.measure_layers(own).iloc[0]
    assert row["outline_from"] == "user"
    assert row["bmo_area"] == pytest.approx(np.pi * 1.1**2, rel=0.01)
    assert onh.find_centre(own) == pytest.approx(own.outline.mean(axis=0), abs=0.01)


def test_what_cannot_be_measured_is_missing_with_the_reason(phantom):
    unbroken = replace(phantom, radius=1e-3, cup_depth=0.1, fibres=0.07).scan(128)
    assert unbroken.opening is None
    bare = onh.Scan.from_arrays(phantom.scan().depth, (6 / 64, 6 / 64), "OD")
    narrow = phantom.cube(128)[:, 16:48, 16:48]
    narrow = onh.Scan.from_volume(narrow, (6 / 64, 6 / 64, 2 / 128), "OD")
    table = onh.measure_layers([unbroken, bare, narrow])
    assert table["status"].tolist() == ["failed", "failed", "ok"]
    assert table["mrw"].isna().tolist() == [True, True, False]
    assert "no Bruch's membrane" in table["reason"].iloc[1]
    assert np.isnan(table["retina"].iloc[2])
    assert "3.5 mm circle" in table["reason"].iloc[2]


def test_the_layers_are_channels_and_a_scan_without_its_bscans_is_small(phantom):
    scan = phantom.scan(128)
    points = scan.x + 1j * scan.y[:, None]
    error = scan.channels["thickness"] - (phantom.bm(points) - phantom.ilm(points))
    assert np.nanpercentile(np.abs(error), 95) < 0.02
    assert np.nanmax(scan.channels["bm_depth"]) == pytest.approx(0.4, abs=0.04)
    assert np.isnan(scan.channels["rnfl"][np.abs(points - phantom.centre) < 0.7]).all()
    assert len(pickle.dumps(replace(scan, read_bscans=None))) < 300_000


@pytest.mark.parametrize("seed", range(3))
def test_the_best_path_is_that_of_brute_force(seed):
    evidence = np.random.default_rng(seed).random((4, 1, 6))

    def worth(path):
        moves = np.abs(np.diff(path))
        return evidence[path, 0, range(6)].sum() - 0.2 * moves.sum() if moves.max() <= 2 else -9

    best = max(itertools.product(range(4), repeat=6), key=worth)
    assert tuple(best_paths(evidence.copy(), 2, 0.2)[0]) == best


@pytest.mark.parametrize("name", ["im00001", "im0100", "im1111"])
def test_real_cirrus_bscans_match_their_authors_masks(real_data, name):
    folder, dz = real_data / "devices" / "cirrus-bscans", 2 / 1024
    image = np.array(Image.open(folder / f"{name}.png").convert("L"))
    mask = np.array(Image.open(folder / f"{name}-layers.png").convert("L"))
    top = (mask != 240).argmax(axis=0) - 0.5
    truth = [top, top + (mask == 0).sum(axis=0), top + (mask != 240).sum(axis=0)]
    scan = onh.Scan.from_volume(np.repeat(image[:, None], 8, axis=1), (0.03, 0.2, dz), "OD")
    found = [scan.depth, scan.layers["rnfl"], scan.layers["bm"]]
    errors = np.median(np.abs(np.array(found)[:, 4] - np.array(truth) * dz), axis=1)
    assert (errors < [0.01, 0.015, 0.015]).all()
    assert scan.opening is None


def test_the_real_radial_scan_has_a_healthy_rim(radial_scan):
    row = onh.measure_layers(radial_scan).iloc[0]
    assert (row["status"], row["reason"]) == ("ok", "")
    # Within one SD of healthy eyes (Araie et al. 2017), and thinnest temporally.
    assert row["mrw"] == pytest.approx(0.3055, abs=0.05)
    assert row["bmo_area"] == pytest.approx(2.06, abs=0.45)
    assert row["rnfl"] == pytest.approx(0.1018, abs=0.0096)
    assert row.filter(like="mrw_").astype(float).idxmin() == "mrw_T"


def test_the_real_opening_is_where_the_bright_band_ends_on_every_spoke(radial_scan):
    bscans, (x, y, z) = radial_scan.read_bscans(), radial_scan.opening.T
    for point, depth in zip(x + 1j * y, z, strict=True):
        steps = np.linspace(0.02, 0.1, 9)
        depths, image = bscans.section(point + np.sign(point) * np.r_[-steps, steps])
        band = image[(depths > depth - 0.045) & (depths < depth + 0.005)].max(axis=0)
        assert band[9:].mean() > band[:9].mean() + 8
