"""Folders of B-scans and DICOM, of an eye that is lopsided both ways so that a flip shows."""

import contextlib
import json
import sys

import numpy as np
import pydicom.fileset
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pydicom import Dataset

import onh_toolkit as onh
from onh_toolkit.cohort.cache import digest
from onh_toolkit.errors import ScanError

PIXEL = 4 / 63
SCALES = {"pixel_x_mm": PIXEL, "pixel_y_mm": 0.1, "depth_mm": 0.02}
SPOKE_SCALES = {"pixel_mm": PIXEL, "depth_mm": 0.02}
RASTER = np.array([[(-2, y), (2, y)] for y in np.linspace(2, -2, 41)])
ANGLES = np.radians(90 - 7.5 * np.arange(24))
SPOKES = 2 * np.c_[np.cos(ANGLES), np.sin(ANGLES)][:, None] * [[-1], [1]]
CLOSE, FLIPPED = 0.015, 0.05


def on_fundus(lines):
    return np.array(lines) * (100, -100) + 300


def save(folder, images, name="oct_{}.png"):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / name.format(number))
    return folder


def test_a_raster_is_stacked_by_number_without_its_fundus_image(study, tmp_path, bscans, misfit):
    images = bscans(RASTER)
    folder = save(tmp_path / "p1_2021.03.25_OD", images)
    Image.new("L", (99, 99)).save(folder / "fundus_0.png")
    cohort = study(files="{patient}_{date}_{eye}/", scan=SCALES)
    assert cohort.table["date"].to_dict() == {"p1_2021.03.25_OD": "2021-03-25"}
    expected = onh.Scan.from_volume(images.transpose(1, 0, 2), (PIXEL, 0.1, 0.02), "OD")
    assert_array_equal(cohort.scans[0].depth, expected.depth)
    assert misfit(expected) < CLOSE
    save(folder, [images[0][::-1]])  # the cache must notice any one picture
    assert not np.array_equal(cohort.scans[0].depth, expected.depth, equal_nan=True)


def test_a_correction_follows_a_folders_bscans_and_no_other_file(study, tmp_path, bscans):
    def kept():
        return bool(study(files="{patient}_{eye}/", scan=SCALES).mends)

    images = bscans(RASTER)
    folder = save(tmp_path / "p1_OD", images)
    study(files="{patient}_{eye}/", scan=SCALES).mend("p1_OD", start={"r0": 0.3})
    (folder / "notes.txt").write_text("seen", "utf-8")
    save(folder, images[:3], "fundus_{}.png")
    assert kept()
    save(folder, [images[1]])
    assert not kept()


@pytest.mark.parametrize("by", ["angles", "json", "text", "stack"])
def test_spokes_are_placed_by_angles_or_by_positions(tmp_path, bscans, misfit, by):
    path, settings = save(tmp_path / "a", bscans(SPOKES)), {"spoke_angle": 90, "spoke_step": -7.5}
    if by == "json":
        save(path, [*bscans(SPOKES), bscans(RASTER)[0]])
        ends = [[{"x": x, "y": y} for x, y in line] for line in on_fundus(SPOKES).tolist()]
        places = [{"start": start, "end": end} for start, end in ends]
        circle = {"centre": {"x": 300, "y": 300}, "radius": 170}
        (path / "locations.json").write_text(json.dumps([*places, circle]), "utf-8")
        settings = {}
    if by == "text":
        settings = {"positions": tmp_path / "where.csv"}
        rows, header = on_fundus(SPOKES).reshape(-1, 4)[:, ::-1], "End Y,End X,Start Y,Start X"
        np.savetxt(settings["positions"], rows, "%.2f", ",", header=header, comments="")
    if by == "stack":
        np.save(path := tmp_path / "a.npy", bscans(SPOKES))
    assert misfit(onh.read_scan(path, "OD", **SPOKE_SCALES, **settings)) < CLOSE
    assert misfit(onh.read_scan(path, "OD", **SPOKE_SCALES, **settings, flip="rows")) > FLIPPED


def test_a_folders_faults_are_named(tmp_path, bscans):
    def refused(cause, **settings):
        with pytest.raises(ScanError, match=cause):
            onh.read_scan(folder, "OD", **SPOKE_SCALES | settings)

    folder = save(tmp_path / "a", [])
    refused("holds no B-scan")
    images = bscans(SPOKES)
    save(folder, images)
    refused("give spoke_angle and spoke_step", spoke_step=7.5)
    refused("remove `spoke_step`", spoke_step=7.5, positions="where.txt")
    refused("cover 240°", spoke_angle=0, spoke_step=10)
    refused("give pixel_mm and depth_mm", spoke_angle=0, spoke_step=7.5, depth_mm=None)
    refused("can place a fundus image", spoke_angle=0, spoke_step=7.5, reflectance="slo.png")
    (where := tmp_path / "where.txt").write_text("1 2 3 4\n5 6 7 8", "utf-8")
    refused("no row is a header with start_x", positions=where)
    where.write_text("start_x start_y end_x end_y\n5 6 7 8", "utf-8")
    refused("for each of the 24 B-scans", positions=where)
    save(folder, images, "mask_{}.png")
    refused("pick them with a pattern")
    assert onh.read_scan(folder, "OD", **SCALES, bscans="OCT*").depth.shape == (24, 64)
    Image.fromarray(images[0][1:]).save(folder / "oct_7.png")
    refused(r"oct_7.png has \(119, 64\)", bscans="oct*")
    (folder / "oct_7.png").write_bytes(b"\x89PNG")
    refused("oct_7.png: the file is damaged", bscans="oct*")
    (folder / "oct_7.png").unlink()
    refused("absent or repeated between oct_6.png and oct_8.png", bscans="oct*")


def test_the_real_radial_scan_loads_from_a_manifest(study, real_data):
    scan = {"pixel_mm": 0.0057, "depth_mm": 0.0038, "reflectance": "{file}/SLO_IR-0_0.png"}
    scan = study(f"file,eye\n{real_data}/devices/radial-scan,OD", scan).scans[0]
    assert scan.width_mm == pytest.approx(767 * 0.0057, rel=0.001)
    radius = np.hypot(scan.x, scan.y[:, None])
    assert np.nanmean(scan.depth[radius < 0.2]) > np.nanmean(scan.depth[radius > 1]) + 0.5
    rim, retina = (radius > 0.5) & (radius < 0.7), (radius > 1) & (radius < 1.5)
    assert scan.reflectance[rim].mean() < scan.reflectance[retina].mean() / 2


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def dicom(path, images, groups, shared=(), **attributes):
    measures = item(PixelSpacing=[0.02, round(PIXEL, 8)], **dict(shared))
    dataset = item(
        SOPClassUID=pydicom.uid.OphthalmicTomographyImageStorage,
        PatientName="Müller^Eva",
        PatientBirthDate="19500102",
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[measures])],
        PerFrameFunctionalGroupsSequence=groups,
    )
    dataset.set_pixel_data(images[0] if len(images) == 1 else images, "MONOCHROME2", 8)
    dataset.update({"ImageLaterality": "R", **attributes})
    dataset.save_as(path, enforce_file_format=True)
    return path


def located(lines, orientation="LINEAR"):
    places = (
        item(
            ReferenceCoordinates=ends[:, ::-1].ravel().tolist(),
            OphthalmicImageOrientation=orientation,
        )
        for ends in on_fundus(lines)
    )
    return [item(OphthalmicFrameLocationSequence=[place]) for place in places]


def in_patient(lines):
    groups = []
    for start, end in lines:
        x, z = ((end - start) / 4).round(8).tolist()
        position = item(ImagePositionPatient=[round(start[0], 8), 0, round(start[1], 8)])
        direction = item(ImageOrientationPatient=[x, 0, z, 0, 1, 0])
        groups.append(item(PlanePositionSequence=[position], PlaneOrientationSequence=[direction]))
    return groups


@pytest.mark.parametrize("groups", [located, in_patient])
@pytest.mark.parametrize(
    ("lines", "side"), [(RASTER[::-1], "R"), (RASTER[..., ::-1], "L"), (SPOKES, "L")]
)
def test_dicom_frames_lie_where_the_file_says(tmp_path, bscans, misfit, groups, lines, side):
    images = bscans(lines * (1 if side == "R" else -1, 1))
    scan = onh.read_scan(dicom(tmp_path / "IM0001", images, groups(lines), ImageLaterality=side))
    assert misfit(scan) < CLOSE
    assert (scan.eye, scan.modality) == ({"R": "OD", "L": "OS"}[side], "oct")
    assert "ller" not in repr(vars(scan)) and "1950" not in repr(scan)


def test_dicom_circles_are_left_out_and_a_stated_distance_is_kept(tmp_path, bscans, misfit):
    circle = located(
        [1.7 * np.c_[np.cos(turn := np.linspace(0, 6.2, 64)), np.sin(turn)]], "NONLINEAR"
    )
    path = dicom(tmp_path / "a.dcm", bscans([RASTER[0], *SPOKES]), circle + located(SPOKES))
    assert misfit(onh.read_scan(path)) < CLOSE
    dicom(path, bscans(RASTER), located(RASTER * (1, 0.5)), {"SpacingBetweenSlices": 0.1})
    assert misfit(onh.read_scan(path)) < CLOSE


def test_a_dicom_series_of_single_frames_is_read_from_its_folder(tmp_path, bscans, misfit):
    for number, (image, group) in enumerate(zip(bscans(SPOKES), located(SPOKES), strict=True)):
        dicom(tmp_path / f"{number * 7 % 24}.dcm", image[None], [group], SeriesInstanceUID="1.2")
    photograph = {"SOPClassUID": pydicom.uid.OphthalmicPhotography8BitImageStorage}
    dicom(tmp_path / "fundus.dcm", np.ones((1, 9, 9), "u1"), [], **photograph)
    assert misfit(onh.read_scan(tmp_path)) < CLOSE


def test_dicom_faults_are_named(tmp_path, bscans, misfit, monkeypatch):
    images, path = bscans(RASTER), tmp_path / "a.dcm"
    dicom(path, images, [], {"SliceThickness": 0.1})
    with pytest.raises(ScanError, match="give `flip`"):
        onh.read_scan(path)
    assert misfit(onh.read_scan(path, flip="none")) < CLOSE
    faults = {
        "scan of the macula": {"SeriesDescription": "Macular Cube, Müller"},
        "no OCT B-scans": {"SOPClassUID": pydicom.uid.CTImageStorage},
        "eye is blank": {"ImageLaterality": "B"},
        "past the limit": {"Rows": 60_000},
        "Pixel Spacing": {"SharedFunctionalGroupsSequence": []},
        "truncated": {"Rows": 121},
    }
    for cause, attributes in faults.items():
        with pytest.raises(ScanError, match=cause) as refusal:
            onh.read_scan(dicom(path, images, located(RASTER), **attributes))
        assert "ller" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ScanError, match=r"pip install .*devices"):
        onh.read_scan(path)


def converted(path, images, step=0.1, **attributes):
    """As converters write it: frame i is at (0, 0, i * step), though the first is superior."""
    lines = np.array([[(0, step * i), (4, step * i)] for i in range(len(images))])
    return dicom(path, images, in_patient(lines), {"SliceThickness": step}, **attributes)


def test_positions_that_only_count_frames_need_a_flip(tmp_path, bscans, misfit):
    path = converted(tmp_path / "a.dcm", bscans(RASTER))
    with pytest.raises(ScanError, match="give `flip` as rows if the first is superior"):
        onh.read_scan(path)
    assert misfit(onh.read_scan(path, flip="rows")) < CLOSE
    assert misfit(onh.read_scan(converted(path, bscans(RASTER[::-1])), flip="none")) < CLOSE


@pytest.mark.parametrize("spacing", [[0.002, 0.002], None])
@pytest.mark.parametrize(("lines", "groups"), [(RASTER, located), (SPOKES, located), (RASTER, 0)])
def test_the_users_scales_win_over_a_dicoms(tmp_path, bscans, misfit, lines, groups, spacing):
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=spacing)])]
    path, stand_ins = tmp_path / "a.dcm", {"SharedFunctionalGroupsSequence": shared}
    if groups:
        dicom(path, bscans(lines), groups(lines), **stand_ins)
    else:
        converted(path, bscans(lines[::-1]), 0.004, **stand_ins)
    scan = onh.read_scan(path, flip="none", **(SCALES if lines is RASTER else SPOKE_SCALES))
    assert misfit(scan) < CLOSE and scan.width_mm == pytest.approx(4, abs=0.1)


def test_a_dicom_series_of_both_eyes_is_refused(tmp_path, bscans):
    for number, (image, group) in enumerate(zip(bscans(SPOKES), located(SPOKES), strict=True)):
        dicom(tmp_path / f"{number}.dcm", image[None], [group], ImageLaterality="RL"[number // 12])
    with pytest.raises(ScanError, match="holds both eyes"):
        onh.read_scan(tmp_path, "OD")


def test_a_deflated_dicom_is_read_beside_its_report(tmp_path, bscans, misfit):
    scan = pydicom.dcmread(dicom(tmp_path / "scan", bscans(RASTER), located(RASTER)))
    scan.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    scan.save_as(tmp_path / "scan")
    report = item(SOPClassUID=pydicom.uid.EncapsulatedPDFStorage, SOPInstanceUID="1.2")
    report.update({"Modality": "OPT", "SeriesInstanceUID": "1.3"})
    report.save_as(tmp_path / "report", implicit_vr=True, enforce_file_format=True)
    assert misfit(onh.read_scan(tmp_path)) < CLOSE
    with pytest.raises(ScanError, match="no OCT B-scans"):
        onh.read_scan(tmp_path / "report")


def test_a_dicomdir_is_called_an_index(tmp_path):
    pydicom.fileset.FileSet().write(tmp_path)
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        with pytest.raises(ScanError, match="DICOMDIR is only an index"):
            onh.read_scan(path)


@pytest.mark.parametrize(("maker", "cause"), [("Carl Zeiss", r"as \.img"), ("Other", "damaged")])
def test_frames_that_no_decoder_reads_get_their_cause(tmp_path, bscans, maker, cause):
    path = dicom(tmp_path / "a.dcm", bscans(RASTER), located(RASTER), Manufacturer=maker)
    scan = pydicom.dcmread(path)
    scan.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000
    scan.PixelData = pydicom.encaps.encapsulate([b"scrambled!"] * len(RASTER))
    scan.save_as(path)
    with pytest.raises(ScanError, match=cause):
        onh.read_scan(path)


CHANGES = {
    **{"pixel_mm": 0.07, "pixel_x_mm": 0.07, "pixel_y_mm": 0.08, "depth_mm": 0.015},
    **{"missing": 1000, "flip": "columns", "axes": "columns depth rows", "shape": "9 9"},
    **{"dtype": "int32", "array": "other", "bscans": "*.tif", "positions": "absent.csv"},
    **{"spoke_angle": 10, "spoke_step": 7.5, "reflectance": "absent.png"},
    "layouts": [{"shape": "9 9 9", "axes": "rows depth columns", "depth_mm": 1}],
}


@pytest.mark.parametrize("kind", ["map", "volume", "raster", "spokes", "stack", "dicom", "radial"])
def test_every_setting_is_applied_or_refused(tmp_path, bscans, microns, kind):
    path, given = tmp_path / "a.npy", dict(SPOKE_SCALES)
    if kind in ("spokes", "stack"):
        given |= {"spoke_angle": 90, "spoke_step": -7.5}
    lines = SPOKES if kind in ("spokes", "stack", "radial") else RASTER
    if kind == "map":
        np.save(path, (microns - microns[5, 5]) / 20 + 1000)
    elif kind in ("volume", "stack"):
        np.save(path, bscans(lines).swapaxes(0, kind == "volume"))
    elif kind in ("raster", "spokes"):
        path = save(tmp_path / "a", bscans(lines))
    else:
        path, given = dicom(tmp_path / "a.dcm", bscans(lines), located(lines)), {}
    plain = digest(onh.read_scan(path, "OD", **given))
    assert plain == digest(onh.read_scan(path, "OD", **given))
    for name, value in CHANGES.items():
        with contextlib.suppress(ScanError):
            assert digest(onh.read_scan(path, "OD", **given | {name: value})) != plain, name
