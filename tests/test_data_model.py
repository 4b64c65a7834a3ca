"""Meaning is carried by ids, declarations and causes, never by position or spelling."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onh_toolkit as onh
from onh_toolkit.cohort.cache import digests
from onh_toolkit.datasets import demo_cohort, synthetic_eye
from onh_toolkit.eye.measures import Family, describe
from onh_toolkit.stats.eyes import eye_table
from onh_toolkit.stats.groups import single_measures
from onh_toolkit.stats.roc import compare_methods

CIRCLE = np.column_stack([np.cos(np.arange(12) * np.pi / 6), np.sin(np.arange(12) * np.pi / 6)])


@pytest.fixture
def cohort():
    return onh.Cohort(*demo_cohort(people=40))


@pytest.fixture
def study(tmp_path):
    np.save(tmp_path / "a.npy", synthetic_eye(0)[0].depth)
    (tmp_path / "eyes.csv").write_text("file,eye,patient\na.npy,OD,1\n")
    entry = "{table: eyes.csv, scan: {pixel_mm: 0.02266, depth_mm: 1}}"
    (tmp_path / "m.yaml").write_text(f"cohorts: {{s: {entry}}}")
    return lambda: onh.load_cohort("s", manifest=tmp_path / "m.yaml")


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_sorting_the_table_in_place_changes_no_score(cohort):
    before = onh.cross_validate(onh.BayesClassifier(), cohort, 3).scores
    cohort.table.sort_values("age", inplace=True)
    assert list(cohort.scans.ids) == list(cohort.table.index)
    after = onh.cross_validate(onh.BayesClassifier(), cohort, 3).scores
    pd.testing.assert_frame_equal(after.sort_index(), before.sort_index())


def test_scans_with_ids_join_their_own_rows(cohort):
    part = cohort.select("patient < 'S004'")
    joined = onh.Cohort(part.table, list(part.scans)[::-1])
    assert digests(list(joined.scans)) == digests(list(part.scans))


def test_labels_in_another_order_train_the_same_model(cohort):
    X, y = onh.measure(cohort), cohort.table["label"]
    models = (onh.BayesClassifier().fit(X, labels) for labels in (y, y.sort_values()))
    np.testing.assert_array_equal(*(model.means_ for model in models))


@given(st.permutations(list("abcdefgh")))
def test_series_are_matched_by_id(order):
    labels = pd.Series([0, 0, 0, 0, 1, 1, 1, 1], list("abcdefgh"))
    scores = pd.Series(np.arange(8.0), labels.index)[order]
    assert onh.roc_analysis(labels, scores, n_boot=2).summary.at["auc", "estimate"] == 1
    assert compare_methods(labels, {"s": scores}, n_boot=2).table.at["s", "auc"] == 1
    with pytest.raises(onh.OnhError, match="match only some"):
        onh.roc_analysis(labels, scores.rename({"a": "z"}), n_boot=2)


def test_a_users_columns_are_kept_and_never_read_as_ours(cohort):
    cohort.table = cohort.table.assign(status="excluded", reason="referred", rim_area=9.0)
    eyes = eye_table(cohort, disc=True)
    theirs = eyes[["status (table)", "reason (table)", "rim_area (table)"]].drop_duplicates()
    assert theirs.to_numpy().tolist() == [["excluded", "referred", 9.0]]
    assert eyes["rim_area"].max() < 9
    table_only = onh.cross_validate(onh.StepwiseClassifier(["age"]), onh.Cohort(cohort.table), 3)
    assert table_only.scores["score"].notna().all()


@pytest.mark.parametrize(
    ("heading", "family", "direction"),
    [
        ("rim_area_TI", Family.SHAPE, -1),
        ("Rim Area (mm²) temporal", Family.SHAPE, -1),
        ("vari", Family.SHAPE, -1),
        ("abrg", Family.SHAPE, 1),
        ("Vertical C/D ratio", Family.SHAPE, 1),
        ("AvgRNFL", Family.LAYER, -1),
        ("BMO-MRW G (µm)", Family.LAYER, -1),
        ("VFMD", Family.VISUAL_FIELD, -1),
        ("clv", Family.VISUAL_FIELD, 1),
        ("GPS global", Family.DEVICE_SCORE, 1),
        ("StudyID", Family.UNKNOWN, 1),
        ("mr", Family.UNKNOWN, 1),
    ],
)
def test_a_heading_tells_its_family_and_direction(heading, family, direction):
    assert (describe(heading).family, describe(heading).direction) == (family, direction)


def test_real_hrt_parameters_run_their_known_way(real_data):
    eyes = eye_table(onh.load_cohort("glaucoma-m", root=real_data))
    areas = single_measures(eyes, n_boot=2)["auc"]
    assert len(areas) == 62 and areas.min() > 0.4
    assert areas["vari"] == pytest.approx(0.88, abs=0.01)


def test_only_known_or_declared_columns_train_a_classifier(cohort):
    rng, table = np.random.default_rng(0), cohort.table[["patient", "label"]]
    table = table.assign(StudyID=table["label"] * 100.0, own=rng.normal(size=len(table)))
    with pytest.raises(onh.OnhError, match="under `measures`"):
        onh.cross_validate(onh.StepwiseClassifier(), onh.Cohort(table))
    part = onh.Cohort(table, measures={"own": "lower"}).select("label >= 0")
    assert onh.cross_validate(onh.StepwiseClassifier(None, 0, 0), part).models[0].features_ == [
        "own"
    ]
    assert onh.Analysis(part).sign("own") == -1


def test_figure_and_table_modules_need_no_import_of_their_own():
    code = "import onh_toolkit as onh; onh.stats.groups.group_table; onh.plots.eye.plot_scan"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_explicit_manifest_is_not_moved_by_the_environment(study, monkeypatch):
    monkeypatch.setenv("ONH_ROOT", "elsewhere")
    assert study().scan("a").eye == "OD"


@pytest.mark.parametrize(
    ("id", "correction", "message"),
    [
        ("aa", {"start": {"r0": 0.3}}, "no scan 'aa'"),
        ("a", {"start": {"r00": 0.3}}, "'r00'"),
        ("a", {"outline": [[0, 1]]}, "three or more points"),
    ],
)
def test_a_mistyped_correction_is_refused(study, id, correction, message):
    with pytest.raises(onh.OnhError, match=message):
        study().mend(id, **correction)
    assert not study().mends


def test_a_correction_lapses_with_its_file(study, tmp_path):
    study().mend("a", outline=CIRCLE)
    assert onh.measure_disc(study()).at["a", "disc_area"] == pytest.approx(np.pi, abs=0.01)
    original = (tmp_path / "a.npy").read_bytes()
    np.save(tmp_path / "a.npy", synthetic_eye(1)[0].depth)
    assert study().scan("a").outline is None and "corrections of a are not used" in repr(study())
    (tmp_path / "a.npy").write_bytes(original)
    assert "outline" in study().mends["a"] and not study().cautions


def test_mends_of_format_1_still_apply(study, tmp_path):
    entry = {"version": 1, "time": "2026-01-01T00:00:00+00:00", "id": "a"}
    lines = [
        entry | {"mends": mend} for mend in ({"start": {"r0": 0.3}}, {"outline": CIRCLE.tolist()})
    ]
    (folder := tmp_path / "onh-notes" / "s").mkdir(parents=True)
    (folder / "mends.jsonl").write_text("".join(f"\n{json.dumps(line)}" for line in lines))
    assert onh.measure(study()).at["a", "manual"]
    np.testing.assert_array_equal(onh.find_outline(study().scan("a")), CIRCLE)


def test_eyes_and_visits_are_counted_apart():
    dates = ["2021-05-01", "2020-05-01 09:00", "2020-05-01 10:00"]
    table = pd.DataFrame({"patient": "A", "eye": np.repeat(["OD", "OS"], 3), "date": dates * 2})
    cohort = onh.Cohort(table)
    assert "6 scans of 2 eyes of 1 people" in repr(cohort)
    assert cohort.visits["visit"].tolist() == [2, 1, 1] * 2
    assert [list(rows.index) for rows in cohort.series()] == [list("120"), list("453")]
    assert list(cohort.select_visits("last").table.index) == ["0", "3"]
    assert len(cohort.select_visits("first")) == 4
    with pytest.raises(onh.OnhError, match="have no `date`"):
        onh.Cohort(table.drop(columns="date")).select_visits("first")
