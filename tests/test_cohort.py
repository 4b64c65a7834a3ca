import json

import numpy as np
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.cohort.cache import digest


def test_the_demo_is_labelled_synthetic():
    cohort = onh.load_cohort("demo")
    assert "(synthetic)" in repr(cohort) and not cohort.cautions
    assert cohort.scans[0].modality == "synthetic"


def test_any_cohort_of_synthetic_scans_is_labelled_so(tmp_path):
    scan, _ = onh.datasets.synthetic_eye()
    assert "(synthetic)" in repr(onh.Cohort(pd.DataFrame({"label": [0]}), [scan]))
    np.save(tmp_path / "1-OD.npy", scan.depth)
    manifest = tmp_path / "data_manifest.yaml"
    for modality in ["Synthetic", "hrt"]:
        settings = {"modality": modality, "pixel_mm": scan.pixel_mm, "depth_mm": 1}
        entry = {"files": "{patient}-{eye}.npy", "scan": settings}
        manifest.write_text(json.dumps({"cohorts": {"saved": entry}}))
        assert onh.load_cohort("saved", manifest=manifest).synthetic == (modality != "hrt")


def test_the_real_cohort(real_data):
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    assert "748 eyes of 420 people; 165 normal, 583 glaucoma" in repr(cohort)
    assert "CC BY-NC" in cohort.credit
    id = "Normal-000221-2010-03-26-OS"
    cube = np.load(real_data / "nyu-oct" / f"{id}.npy")
    assert cohort.table.at[id, "patient"] == "000221"
    expected = onh.Scan.from_volume(cube, (0.09375,) * 3, "OS")
    np.testing.assert_array_equal(cohort.scan(id).depth, expected.depth)


def test_both_layouts_of_the_real_cohort_give_one_surface(tmp_path):
    depth = onh.datasets.synthetic_eye(1, shape=(64, 64), field_mm=6.0)[0].depth
    depth = depth + 0.5 - np.nanmedian(depth)
    below = np.arange(128)[:, None] * 0.015625 - depth[:, None]
    published = (20 + 150 / (1 + np.exp(-below / 0.03))).astype(np.uint8)
    np.save(tmp_path / "POAG-1-2010-01-01-OD.npy", published)
    np.save(tmp_path / "POAG-2-2010-01-01-OD.npy", published.transpose(1, 0, 2)[::6])
    np.save(tmp_path / "POAG-3-2010-01-01-OD.npy", published[:, :100])
    measures = onh.measure(onh.load_cohort("nyu-oct", root=tmp_path))
    np.testing.assert_allclose(*measures[["x0", "y0", "r0", "zm", "a"]].to_numpy()[:2], atol=0.03)
    assert "(64, 100, 64) is not (64, 128, 64) or (22, 64, 64)" in measures["reason"].iloc[2]


@pytest.mark.parametrize("heading", ["row", '""'])
def test_a_table_with_no_images(real_data, tmp_path, heading):
    text = (real_data / "GlaucomaM.csv").read_text("utf-8")
    (tmp_path / "GlaucomaM.csv").write_text(text.replace("row", heading, 1), "utf-8")
    cohort = onh.load_cohort("glaucoma-m", root=tmp_path)
    assert not cohort.has_images and cohort.table["label"].value_counts().tolist() == [98, 98]
    assert cohort.table.at["43", "ag"] == 2.681


def test_an_absent_public_table_says_how_to_get_it(tmp_path):
    with pytest.raises(onh.OnhError, match=r"file not found.*write\.csv"):
        onh.load_cohort("glaucoma-m", root=tmp_path)


def test_without_patients_fellow_eyes_stay_together_and_the_cohort_says_so():
    ids = ["007_OD", "007_os", "8R", "8L", "left-9", "right-9", "10_OD", "carl", "carr"]
    cohort = onh.Cohort(pd.DataFrame(index=ids))
    assert pd.factorize(cohort.table["patient"])[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 5]
    assert "No patient is given for 9 of 9 eyes" in repr(cohort)


def test_an_eye_with_a_blank_patient_joins_its_fellow():
    cohort = onh.Cohort(pd.DataFrame({"patient": [None, "Ann", None]}, ["1_OD", "1_OS", "2_OD"]))
    assert cohort.table["patient"].tolist() == ["Ann", "Ann", "2_OD"]


def test_visits_that_cannot_be_joined_for_want_of_a_side_are_named():
    dates = ["2020-01-01", "2021-01-01", "2021-01-01"]
    table = pd.DataFrame({"patient": list("AAB"), "date": dates}, list("abc"))
    assert "no side for a, b, so" in onh.Cohort(table).cautions[0]
    assert not onh.Cohort(table.assign(eye="OD")).cautions


def test_mends_are_kept_beside_the_manifest(tmp_path):
    manifest = tmp_path / "cohorts.yaml"
    manifest.write_text("cohorts: {few: {synthetic: {people: 2}}}", "utf-8")
    cohort = onh.load_cohort("few", manifest=manifest)
    id, key = cohort.table.index[0], digest(cohort)
    cohort.mend(id, start={"r0": 0.3})
    again = onh.load_cohort("few", manifest=manifest)
    assert (tmp_path / "onh-notes/few/mends.jsonl").exists()
    assert again.select([id]).mends == {id: {"start": {"r0": 0.3}}} and digest(again) != key
    again.mend(id)
    assert not cohort.mends and digest(cohort) == key


def test_a_cohort_knows_how_to_open_itself_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "data_manifest.yaml").write_text("cohorts: {s: {table: s.csv}}", "utf-8")
    (tmp_path / "s.csv").write_text("patient,label\na,0\n", "utf-8")
    monkeypatch.chdir(tmp_path)
    cohort = onh.load_cohort("s")
    monkeypatch.chdir(tmp_path.parent)
    assert onh.load_cohort(**cohort.origin).table.equals(cohort.table)
    assert onh.load_cohort("demo").origin == {"name": "demo"}


def test_a_correction_that_the_last_release_stored_still_applies(tmp_path):
    (manifest := tmp_path / "m.yaml").write_text("cohorts: {few: {synthetic: {people: 2}}}")
    cohort = onh.load_cohort("few", manifest=manifest)
    content = "34f45631340eb88ceaa72972e43b4c5225b28ecbcca6f8c20d51e691bfff81a8"
    entry = {"version": 1, "id": "S001-OD", "mends": {"start": {"r0": 0.3}}, "content": content}
    (tmp_path / "onh-notes/few").mkdir(parents=True)
    (tmp_path / "onh-notes/few/mends.jsonl").write_text(json.dumps(entry))
    assert cohort.scan("S001-OD").start == {"r0": 0.3}


@pytest.fixture
def load_pair(tmp_path):
    """Loads two eyes and a row with no file, at a given scale."""
    np.save(tmp_path / "a.npy", onh.datasets.synthetic_eye(0)[0].depth)
    (tmp_path / "t.csv").write_text(
        "id,file,eye,patient,flip,Centre\na,a.npy,OD,1,,Leeds\nb,a.npy,OS,1,rows,Hull\nc,,OD,2,rows,"
    )

    def load(pixel_mm=0.02):
        scan = f"{{pixel_mm: {pixel_mm}, depth_mm: 1}}"
        (tmp_path / "m.yaml").write_text(f"cohorts: {{c: {{table: t.csv, scan: {scan}}}}}")
        return onh.load_cohort("c", manifest=tmp_path / "m.yaml")

    return load


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"flip": "rows"}, "`flip` was edited to rows for a, but was blank"),
        ({"flip": None}, "`flip` was edited to blank for b, but was rows"),
        ({"pixel_mm": 0.05}, "`pixel_mm` was edited to 0.05 for a, but was 0.02"),
        ({"eye": "OS"}, "`eye` was edited to OS for a, but was OD"),
    ],
)
def test_a_setting_in_the_table_alone_is_refused(load_pair, edit, message):
    cohort = load_pair()
    rebuilt = onh.Cohort(cohort.table.assign(**edit), cohort.scans)
    cohort.table = rebuilt.table
    for edited in (cohort, rebuilt):
        with pytest.raises(onh.OnhError, match=message):
            edited.scan("a")


def test_a_table_that_agrees_with_its_scans_is_no_edit(load_pair):
    cohort = load_pair()
    table = cohort.table[::-1].assign(pixel_mm=0.02, Centre="York", eye=["R", None, "Right"])
    assert onh.Cohort(table, cohort.scans).scan("a").eye == "OD"
    joined = cohort.table.join(onh.measure(cohort)).assign(centre="York", shape="oval")
    assert onh.Cohort(joined, cohort.scans).scan("a").eye == "OD"


def test_a_table_cannot_give_a_scan_in_memory_the_other_side(load_pair):
    cohort = onh.Cohort(pd.DataFrame({"eye": "left"}, ["a"]), [load_pair().scan("a")])
    with pytest.raises(onh.OnhError, match="`eye` was edited to OS for a, but was OD"):
        cohort.scan("a")


def test_a_correction_with_no_frame_is_named_until_it_is_kept_again(load_pair):
    cohort, outline = load_pair(), [[0.8, 0], [0, 0.8], [-0.8, 0], [0, -0.8]]
    cohort.notes.mkdir(parents=True)
    entry = {"version": 1, "id": "a", "mends": {"outline": outline}}
    (cohort.notes / "mends.jsonl").write_text(json.dumps(entry))
    assert cohort.mends == {"a": {"outline": outline}}
    assert "corrections of a do not record" in cohort.cautions[-1]
    assert not cohort.select(["b"]).cautions
    cohort.mend("a", start={"r0": 0.3})
    assert "corrections of a do not record" in cohort.cautions[-1]
    cohort.mend("a", **cohort.mends["a"])
    assert not cohort.cautions
    rescaled = load_pair(0.025)
    assert not rescaled.mends and "corrections of a are not used" in rescaled.cautions[-1]


@pytest.mark.parametrize("name", ["demo", "demo-follow-up"])
def test_a_cohort_made_from_the_demos_scans_keeps_their_label_and_sides(name):
    demo = onh.load_cohort(name)
    again = onh.Cohort(demo.table, demo.scans)
    assert "(synthetic)" in repr(again)
    assert again.scans[0].eye == demo.table["eye"].iloc[0]
    with pytest.raises(onh.OnhError, match=r"`eye` was edited to OD for .*, but was OS"):
        onh.Cohort(demo.table.assign(eye="OD"), demo.scans).scans[0]
