"""From a folder to measures: the faults that similar tools have had."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onh_toolkit as onh
from onh_toolkit.cohort.measuring import MEASURES
from onh_toolkit.eye.topography import centred_axis
from onh_toolkit.io import readers


@pytest.fixture
def folder(tmp_path, microns):
    np.save(tmp_path / "right.npy", microns)
    np.save(tmp_path / "left.npy", microns[:, ::-1])
    return tmp_path


def test_an_eye_and_its_mirror_image_give_the_same_measures_and_score(study, folder):
    measures = onh.measure(study("file,eye\nright.npy,od\nleft.npy,Left", {"modality": "HRT"}))
    assert measures["status"].eq("ok").all()
    assert_array_equal(*measures[list(MEASURES)].to_numpy())
    assert measures.at["left", "x0"] == pytest.approx(0.15, abs=0.01)
    published = onh.BayesClassifier.published().set_params(any_device=True)
    assert_allclose(*published.predict_proba(measures))


def test_a_fault_of_one_row_fails_only_that_row(study, folder):
    rows = {
        "right.npy,R,,": "",
        "right.npy,,,": "eye is blank",
        "right.npy,OU,,": "the eye is 'OU'",
        "absent.npy,R,,": "absent.npy: file not found",
        ",R,,": "names no file",
        "right.npy,R,wide,": "pixel_mm: .*'wide'",
        "right.npy,R,50,": "in µm",
        "right.npy,R,,62": "MPHSD is 62 µm",
    }
    lines = (f"{number},{row}" for number, row in enumerate(rows))
    measures = onh.measure(study("\n".join(["id,file,eye,pixel_mm,MPHSD (µm)", *lines])))
    assert measures["status"].tolist() == ["ok", *["failed"] * 6, "excluded"]
    for number, cause in enumerate(rows.values()):
        assert measures["reason"].str.contains(cause).iloc[number]


@pytest.mark.parametrize(("depth_mm", "cause"), [(1, "µm"), (-0.001, "inverted")])
def test_a_wrong_depth_scale_is_named(study, folder, depth_mm, cause):
    eye = onh.measure(study("file,eye\nright.npy,R", {"depth_mm": depth_mm})).iloc[0]
    assert eye["status"] == "failed" and cause in eye["reason"]


def test_square_wide_and_anisotropic_grids_give_the_same_millimetres(study, tmp_path, surface):
    table = "file,eye,pixel_mm,pixel_x_mm,pixel_y_mm\na.npy,R,0.02\nb.npy,R,0.025\nc.npy,R,,.01,.04"
    grids = {"a": (145, 0.02, 145, 0.02), "b": (200, 0.025, 120, 0.025), "c": (300, 0.01, 73, 0.04)}
    for name, (columns, dx, rows, dy) in grids.items():
        np.save(tmp_path / name, 1000 * surface(centred_axis(columns, dx), -centred_axis(rows, dy)))
    measures = onh.measure(study(table, {"pixel_x_mm": 9, "pixel_y_mm": 9}))
    assert_allclose(measures[["x0", "y0", "r0", "zm"]], [[0.15, 0.1, 0.444, 0.621]] * 3, atol=0.003)


def test_ten_files_with_two_broken_give_eight_results_and_two_names(study, tmp_path, microns):
    for number in range(10):
        np.save(tmp_path / f"p{number}_OD.npy", microns + number)
    (tmp_path / "p3_OD.npy").write_bytes(b"")
    (tmp_path / "p6_OD.npy").write_bytes((tmp_path / "p6_OD.npy").read_bytes()[:999])
    measures = onh.measure(study(files="{patient}_{eye}.npy"))
    assert measures["r0"].count() == 8
    assert measures.at["p3_OD", "reason"] == "p3_OD.npy: the file is empty"
    assert measures.at["p6_OD", "reason"].startswith("p6_OD.npy: the file is truncated")


def test_results_are_cached_by_content_and_settings(study, folder, microns, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(folder / "cache"))
    read, real = [], readers._read
    monkeypatch.setattr(readers, "_read", lambda path, s: read.append(path.stem) or real(path, s))
    table = "file,eye\nright.npy,R\nleft.npy,L"
    first = onh.measure(study(table))
    pd.testing.assert_frame_equal(onh.measure(study(table)), first)
    assert read == ["right", "left"]
    np.save(folder / "left.npy", 1.5 * microns[:, ::-1])
    assert_allclose(onh.measure(study(table))["zm"], first["zm"] * [1, 1.5], rtol=1e-3)
    assert read == ["right", "left", "left"]
    halved = onh.measure(study(table, {"depth_mm": 0.0005}))
    assert_allclose(halved["zm"], first["zm"] * [0.5, 0.75], rtol=1e-3)


def test_an_interrupted_run_resumes(study, folder, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(folder / "cache"))
    read, real = [], readers._read

    def interrupted_once(path, settings):
        read.append(path.stem)
        if len(read) == 2:
            raise KeyboardInterrupt
        return real(path, settings)

    monkeypatch.setattr(readers, "_read", interrupted_once)
    cohort = study("file,eye\nright.npy,R\nleft.npy,L")
    with pytest.raises(KeyboardInterrupt):
        onh.measure(cohort)
    assert onh.measure(cohort)["r0"].count() == 2
    assert read == ["right", "left", "left"]


def test_paths_from_another_computer(study, tmp_path, microns):
    (scans := tmp_path / unicodedata.normalize("NFD", "Données")).mkdir()
    np.save(scans / "a.npy", microns)
    assert_allclose(study("file,eye\ndonnées\\A.NPY,R").scans[0].depth, microns / 1000)


def test_a_pattern_gives_columns_and_names_the_files_that_it_leaves(study, tmp_path, microns):
    (tmp_path / "POAG").mkdir()
    for name in ("AB-01-2020-03-04-OS", "notes", "._AB-01-2020-03-04-OS"):
        np.save(tmp_path / "POAG" / name, microns)
    np.savez(tmp_path / "AB-01.npz", microns % 5)
    pattern = "{label}/{patient}-{date}-{eye}.npy"
    cohort = study(files=pattern, scan={"reflectance": "{patient}.npz"})
    columns = ["label", "patient", "date", "eye"]
    assert cohort.table[columns].to_numpy().tolist() == [[1, "AB-01", "2020-03-04", "OS"]]
    assert cohort.cautions == (
        f"Files left out because they do not fit {pattern}: POAG/notes.npy.",
    )
    assert_array_equal(cohort.scans[0].reflectance, microns[:, ::-1] % 5)
    with pytest.raises(onh.OnhError, match=r"reads as .* or as"):
        study(files="POAG/{patient}-{visit}.npy")


def test_a_pattern_with_a_folder_for_each_patient(study, tmp_path, microns):
    for patient in ("007", "008"):
        (tmp_path / patient).mkdir()
        np.save(tmp_path / patient / "visit1OS.npy", microns)
    table = study(files="{patient}/{visit}{eye}.npy").table
    assert table.loc["008/visit1OS", ["patient", "visit", "eye"]].tolist() == [
        "008",
        "visit1",
        "OS",
    ]


def test_a_pattern_may_be_an_absolute_path(study, tmp_path_factory, microns):
    (elsewhere := tmp_path_factory.mktemp("drive") / "scans [2024]" / "007").mkdir(parents=True)
    np.save(elsewhere / "a_OD.npy", microns)
    cohort = study(files=str(elsewhere.parent / "{patient}" / "*_{eye}.npy"))
    assert cohort.table.loc["a_OD", ["patient", "eye"]].tolist() == ["007", "OD"]
    assert_allclose(cohort.scans[0].depth, microns / 1000)


def test_outlines_reach_the_scan_in_the_right_eye_frame(study, folder):
    (folder / "points.csv").write_text("y,x\n0,1\n0.9,0\n0,-0.5\n", "utf-8")
    cohort = study(
        "id,file,eye,outline,outline_x_mm,outline_y_mm,outline_width_mm,outline_height_mm,"
        "outline_angle\n"
        "a,left.npy,L,points.csv\n"
        "b,left.npy,L,1 0; 0 0.9; -0.5 0\n"
        'c,left.npy,L,"[[1, 0], [0, 0.9], [-0.5, 0]]"\n'
        "d,left.npy,L,,0.2,0.1,2,1,30\n"
        "e,left.npy,L\n"
    )
    for id in "abc":
        assert_array_equal(cohort.scan(id).outline, [[-1, 0], [0, 0.9], [0.5, 0]])
    ellipse = cohort.scan("d").outline
    assert_allclose(ellipse.mean(axis=0), [-0.2, 0.1])
    assert_allclose(ellipse[0], [-0.2 - np.sqrt(3) / 2, 0.6])
    assert cohort.scan("e").outline is None
