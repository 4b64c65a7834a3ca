"""Spectralis, Iowa and Cirrus files: made here from a known surface, and two real refusals."""

import struct
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from onh_toolkit import Scan, read_scan
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import centred_axis

AXIAL_MM, FUNDUS_MM, MIDDLE = 0.004, 0.05, np.array([4.0, 4.5])


def pack_vol(path, lines, layers, eye="OD", pattern=3, images=None):
    """`lines` are (start, end) in mm from the scan's middle with y up; `layers` are in mm."""
    count, width = layers[0].shape
    axial = AXIAL_MM if images is None else 0.02
    images = np.zeros((count, 4, width)) if images is None else images
    step = np.hypot(*np.subtract(*lines[0])) / (width - 1)
    header = struct.pack(
        "<12s3I3d2I2dId4sQiI",
        *(b"HSF-OCT-103", width, count, images.shape[1], step, 0, axial),
        *(180, 180, FUNDUS_MM, FUNDUS_MM, 30, 0, eye.encode(), 0, pattern, 256 + 12 * width),
    )
    private = bytes(36) + "Müller".encode("cp1252").ljust(24, b"\0") + struct.pack("<d", 2e4)
    content = (header + private).ljust(2048, b"\0")
    content += np.repeat(np.arange(180, dtype="u1"), 180).tobytes()  # brighter downwards
    for row, (start, end) in enumerate(np.array(lines)):
        line = np.array([start, end]) + np.outer([-0.5, 0.5], end - start) / (width - 1)
        ends = (MIDDLE + np.multiply(line, (1, -1))).ravel()
        bscan = struct.pack("<12sI4d2I", b"HSF-BS-103", 256 + 12 * width, *ends, len(layers), 256)
        pixels = np.nan_to_num([layer[row] / axial for layer in layers], nan=3.4e38)
        content += bscan.ljust(256, b"\0") + pixels.astype("<f4").tobytes().ljust(12 * width, b"\0")
        content += images[row].astype("<f4").tobytes()
    path.write_bytes(content)
    return path


def along(surface, lines, width=96):
    points = [np.linspace(start, end, width) for start, end in lines]
    return np.array([np.diag(surface(*line.T)) for line in points])


def raster(turn=0.0, count=73):
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    lines = np.array([[(-2.1, y), (2.1, y)] for y in np.linspace(-2, 2, count)])  # inferior first
    return lines @ [[cos, sin], [-sin, cos]]


SPOKES = [
    2.1 * np.array([[np.cos(a), np.sin(a)]]) * [[-1], [1]] for a in np.arange(24) * np.pi / 24
]
PATTERNS = {
    "raster": (raster(), 3, 1e-6),
    "shuffled": (np.random.default_rng(0).permutation(raster()), 3, 1e-6),
    "backwards": (raster(180), 4, 1e-6),
    "vertical": (raster(90), 3, 1e-6),
    "tilted": (raster(7), 3, 0.01),
    "radial": (np.roll(SPOKES, 5, axis=0), 5, 0.01),
}


@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("name", PATTERNS)
def test_spectralis_bscans_are_placed_by_their_coordinates(tmp_path, surface, name, eye):
    lines, pattern, tolerance = PATTERNS[name]
    sign = 1 if eye == "OD" else -1
    ilm = along(lambda x, y: surface(sign * x, y), lines)
    scan = read_scan(pack_vol(tmp_path / "a.vol", lines, [ilm], eye, pattern))
    inside = np.hypot(scan.x, scan.y[:, None]) < 1.9
    assert_allclose(scan.depth[inside], surface(scan.x, scan.y)[inside], atol=tolerance)
    assert_allclose(scan.reflectance[:, 9], (MIDDLE[1] - scan.y) / FUNDUS_MM)
    assert (scan.eye, scan.modality) == (eye, "oct")
    assert "ller" not in repr(vars(scan))


def test_spectralis_invalid_points_are_missing_and_no_others(tmp_path, surface):
    ilm = along(surface, raster())
    ilm[0, 5:9] = np.nan
    scan = read_scan(pack_vol(tmp_path / "a.vol", raster(), [ilm]))
    assert np.argwhere(np.isnan(scan.depth)).tolist() == [[72, column] for column in range(5, 9)]


def test_spectralis_can_be_flipped(tmp_path, surface):
    path = pack_vol(tmp_path / "a.vol", raster(), [along(surface, raster())])
    plain, turned = read_scan(path), read_scan(path, flip=["rows", "columns"])
    assert_allclose(turned.depth, plain.depth[::-1, ::-1], atol=1e-6)
    assert_allclose(turned.reflectance, plain.reflectance[::-1, ::-1])
    with pytest.raises(ScanError, match="remove depth from `flip`"):
        read_scan(path, flip="depth")


def test_spectralis_zeros_and_gaps_are_missing(tmp_path, surface):
    ilm = along(surface, raster())
    ilm[33:38] = 0
    scan = read_scan(pack_vol(tmp_path / "a.vol", raster(), [ilm]))
    assert np.flatnonzero(np.isnan(scan.depth).any(axis=1)).tolist() == list(range(35, 40))
    lines = np.delete(raster(), range(28, 45), axis=0)
    scan = read_scan(pack_vol(tmp_path / "a.vol", lines, [along(surface, lines)]))
    assert np.isnan(scan.depth[np.abs(scan.y) < 0.4]).all()


def test_spectralis_spokes_are_aligned_and_its_circles_left_out(tmp_path, surface, misfit):
    lines = [*SPOKES, *([(-radius, 0), (0, 0)] for radius in (1.75, 2.05, 2.35))]
    ilm = along(surface, lines) + np.random.default_rng(0).normal(0, 0.05, (27, 1))
    assert misfit(read_scan(pack_vol(tmp_path / "a.vol", lines, [ilm], pattern=0))) < 0.005


def test_spectralis_layers_and_bscans_are_kept(tmp_path, surface, bscans, misfit):
    ilm, images = along(surface, raster(), 64), bscans(raster()) / 255
    layers = [ilm - 0.4, ilm + 0.2, ilm - 0.3]
    scan = read_scan(pack_vol(tmp_path / "a.vol", raster(), layers, images=images))
    assert_allclose((scan.layers["bm"] - scan.depth)[0], 0.6, atol=1e-5)
    assert_allclose((scan.layers["rnfl"] - scan.depth)[0], 0.1, atol=1e-5)
    assert_allclose(scan.read_bscans().values[:, 0], images[-1], atol=1e-6)
    unsegmented = pack_vol(tmp_path / "b.vol", raster(), [0 * ilm], images=images)
    assert misfit(read_scan(unsegmented)) < 0.015


def test_spectralis_faults_are_named(tmp_path, surface, monkeypatch):
    path = pack_vol(tmp_path / "a.vol", raster(), [along(surface, raster())])
    with pytest.raises(ScanError, match="given as left, but the file says OD"):
        read_scan(path, "left")
    with monkeypatch.context() as patch, pytest.raises(ScanError, match=r"pip install .*devices"):
        patch.setitem(sys.modules, "eyepy.io.he.vol_reader", None)
        read_scan(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    with pytest.raises(ScanError, match="truncated"):
        read_scan(path)
    path.write_bytes(whole[:16] + struct.pack("<I", 10**9) + whole[20:])
    with pytest.raises(ScanError, match="past the limit"):
        read_scan(path)


def test_a_real_maculas_layers_in_a_vol_are_refused(tmp_path, real_data):
    from defusedxml import ElementTree

    surfaces = ElementTree.parse(real_data / "devices/macula_Surfaces_Iowa.xml").findall("surface")
    ilm, bruch = (
        np.array([[y.text for y in bscan] for bscan in surface.iter("bscan")], float) * 0.003872
        for surface in (surfaces[0], surfaces[-1])
    )
    lines = [[(-2.98, y), (2.98, y)] for y in centred_axis(19, 0.249175)]
    path = pack_vol(tmp_path / "a.vol", lines, [ilm, bruch])
    with pytest.raises(ScanError, match="scan of the macula"):
        read_scan(path)
    assert read_scan(path, centre="disc").depth.shape == (19, 512)


def test_a_disc_over_an_unbroken_membrane_is_no_macula(tmp_path, surface):
    ilm = along(surface, raster())
    for below in (0.3, 0.8):
        bruch = np.full_like(ilm, np.median(ilm) + below)
        assert read_scan(pack_vol(tmp_path / "a.vol", raster(), [ilm, bruch]))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("circle-scan.vol", "a circle scan"), ("macula_Surfaces_Iowa.xml", "scan of the macula")],
)
def test_real_exports_that_map_no_disc_are_refused(real_data, name, reason):
    with pytest.raises(ScanError, match=f"{name}: this is (a )?{reason}"):
        read_scan(real_data / "devices" / name)


def test_the_real_iowa_file_parses_once_it_claims_to_be_a_disc(tmp_path, real_data):
    content = (real_data / "devices/macula_Surfaces_Iowa.xml").read_bytes()
    (path := tmp_path / "a.xml").write_bytes(content.replace(b">macula<", b">disc<"))
    scan = read_scan(path)
    assert (scan.eye, scan.spacing, scan.depth.shape) == ("OD", (0.01168, 0.249175), (19, 512))
    assert scan.depth[0, 0] == pytest.approx(173 * 0.003872)
    assert 0.02 < np.nanmedian(scan.layers["rnfl"] - scan.depth) < 0.05
    assert 0.27 < np.nanmedian(scan.layers["bm"] - scan.depth) < 0.33
    assert np.isnan(scan.depth).sum() == 84 and np.isnan(scan.depth[18, 498:]).all()


def iowa_xml(voxels, prologue=""):
    bscans = "".join(f"<bscan>{''.join(f'<y>{y}</y>' for y in row)}</bscan>" for row in voxels)
    return f"""{prologue}<surfaces><scan_characteristics>
        <size><x>64</x><y>999</y><z>48</z></size>
        <voxel_size><unit>mm</unit><x>0.05</x><y>0.002</y><z>0.06</z></voxel_size>
        <laterality>OS</laterality><center_type>disc</center_type></scan_characteristics>
        <surface><name>ILM (ILM)</name>{bscans}</surface>
        <undefined_region><ascan><x>3</x><z>1</z></ascan></undefined_region></surfaces>"""


def test_iowa_surface(tmp_path, microns):
    voxels = (microns // 2).astype(int)
    voxels[5, 6] = 0
    (path := tmp_path / "a.xml").write_text(iowa_xml(voxels), "utf-8")
    expected = voxels * 0.002
    expected[[5, 1], [6, 3]] = np.nan
    scan = read_scan(path, flip="rows")
    assert_allclose(scan.depth, expected[::-1, ::-1])
    assert_allclose(read_scan(path).depth, expected[:, ::-1])  # B-scan 0 is superior
    assert scan.spacing == (0.05, 0.06)
    with pytest.raises(ScanError, match="remove `pixel_mm` and `missing`, which cannot be applied"):
        read_scan(path, pixel_mm=0.04, missing=0)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (iowa_xml([["&a;"]], '<!DOCTYPE surfaces [<!ENTITY a "1">]>'), "never expanded"),
        (iowa_xml([[1, 2]]), "not 48 B-scans of 64 points"),
        (iowa_xml([[1, 2]])[:200], "truncated"),
        ("<HEDX><BODY/></HEDX>", r"export the scan as raw data \(.vol\)"),
    ],
    ids=["entity", "short", "cut", "heyex"],
)
def test_other_xml_is_refused(tmp_path, text, reason):
    (path := tmp_path / "a.xml").write_text(text, "utf-8")
    with pytest.raises(ScanError, match=reason):
        read_scan(path)


def test_cirrus_cube(tmp_path, surface):
    axis = centred_axis(200, 0.03)
    depth = np.minimum(surface(axis, -axis) - 0.4, 1.5)
    cube = np.where(np.arange(1024)[:, None, None] * 2 / 1024 > depth, np.uint8(160), np.uint8(20))
    path = tmp_path / "P1_Optic Disc Cube 200x200_1-2-2020_9-8-0_OS_sn1_cube_z.img"
    cube[::-1].transpose(1, 0, 2).tofile(path)
    expected = Scan.from_volume(cube, (0.03, 0.03, 2 / 1024), "OS")
    assert_allclose(read_scan(path, flip=["depth"]).depth, expected.depth)
    assert read_scan(path, flip="depth", pixel_y_mm=0.032).spacing == (0.03, 0.032)
    with pytest.raises(ScanError, match="remove `axes`"):
        read_scan(path, flip="depth", axes="rows columns depth")
    with pytest.raises(ScanError, match="give `flip`"):
        read_scan(path)
    for name, reason in [("P1_Macular Cube_OS.img", "macula"), ("P1_OS.img", "`centre: disc`")]:
        path = path.rename(tmp_path / name)
        with pytest.raises(ScanError, match=reason):
            read_scan(path, flip="none")


@pytest.mark.parametrize("name", ["a.e2e", "a.fda", "a.dcm"])
def test_formats_that_are_not_read_say_what_to_do(tmp_path, name):
    (tmp_path / name).write_bytes(b"x")
    with pytest.raises(ScanError, match=r"export the scan as|save the cube"):
        read_scan(tmp_path / name)
