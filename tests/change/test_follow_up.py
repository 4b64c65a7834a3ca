from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import onh_toolkit as onh
from onh_toolkit.analysis.follow_up import FollowUp
from onh_toolkit.cli import app
from onh_toolkit.eye.topography import Signal
from onh_toolkit.gate.device import SettingError

HOSTILE = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def cohort(worsening, photograph, years):
    blank = replace(worsening[0], depth=worsening[0].depth * np.nan)
    eyes = {
        "stable": [photograph(seed + 20, person=1) for seed in range(4)] + [photograph(0)],
        "short": worsening[:2],
        "once": worsening[:1],
        "blank": [blank] * 2,
        "inverted": [replace(scan, depth=-scan.depth) for scan in worsening[:2]],
        HOSTILE: worsening,
    }
    rows = [
        {"patient": patient, "date": date, "md": -1.0 * year}
        for patient, scans in eyes.items()
        for year, date in enumerate(years(len(scans)))
    ]
    table = pd.DataFrame(rows).rename(lambda row: f"scan {row}")
    return onh.Cohort(table, [scan for scans in eyes.values() for scan in scans], synthetic=True)


def test_every_eye_keeps_a_row_and_the_report_says_why(cohort, tmp_path):
    report = onh.analyse_change(cohort, tmp_path)
    table = pd.read_csv(tmp_path / "change.csv", index_col="patient")
    assert table.index.tolist()[:3] == [f"'{HOSTILE}", "stable", "short"]
    assert table["flagged"].tolist()[:2] == [True, False]
    assert table.loc[["short", "once"], "cause"].eq("too_few").all()
    assert "too many holes" in table.loc["blank", "reason"]
    assert table.loc["stable", ["visits", "left_out"]].tolist() == [4, 1]
    assert table["synthetic"].all()
    assert len(pd.read_csv(tmp_path / "tables/scans.csv")) == len(cohort)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "1 of the 2 eyes tested deepened" in report.summary
    assert "<img src=x" not in page and "scan 4" in page and "Synthetic eyes" in page

    trends = report.tables["trends"]
    assert trends.loc[("md", "stable", "OD"), ["visits", "rate"]].tolist() == pytest.approx(
        [4, -1], 0.01
    )
    assert trends.loc[("deepening", HOSTILE, "OD"), "low"] > 0
    assert "inverted" not in trends.index.get_level_values("patient")


def test_any_measure_or_score_is_followed_within_one_outline(cohort):
    part = cohort.select(cohort.table["patient"] == HOSTILE)
    model = onh.BayesClassifier.published().set_params(any_device=True)
    values = FollowUp(part, model=model, measures=["disc_area", "r0"]).values
    assert values.columns.tolist() == ["disc_area", "r0", "log_odds"]
    assert values["disc_area"].std() < 0.005 and values["r0"].notna().all()
    scores = model.score_table(model.inputs(part))["score"]
    assert (1 / (1 + np.exp(-values["log_odds"]))).tolist() == pytest.approx(
        scores.tolist(), abs=1e-9, nan_ok=True
    )
    with pytest.raises(onh.OnhError, match="did you mean 'rim_area'"):
        FollowUp(part, measures=["rim_aera"])


def test_a_cohort_with_no_dates_or_no_images_gets_an_answer(cohort):
    undated = onh.Cohort(cohort.table.drop(columns="date")[5:8], cohort.scans[5:8])
    assert "add a `date` column" in onh.analyse_change(undated).html
    report = onh.analyse_change(onh.Cohort(cohort.table.assign(eye="OD")))
    assert "The cohort has no images" in report.html and "Who got worse" not in report.html
    assert report.tables["trends"]["rate"].dropna().tolist() == pytest.approx([-1] * 5, 0.01)


def test_the_report_of_another_analysis_is_not_overwritten(cohort, tmp_path):
    for name in ("report.html", "scores.csv"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(onh.OnhError, match="somewhere else"):
        onh.analyse_change(cohort, tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_the_command_reads_visits_from_files(worsening, tmp_path):
    for row, scan in enumerate(worsening[:4]):
        np.save(tmp_path / f"{row}.npy", scan.depth)
    dates = ["25/03/2020", "01/02/2021", "03/03/2022", "01/06/2023"]
    table = pd.DataFrame({"file": [f"{row}.npy" for row in range(4)], "date": dates})
    table.assign(patient="P1", eye="OD").to_csv(tmp_path / "eyes.csv", index=False)
    (manifest := tmp_path / "data_manifest.yaml").write_text(
        "version: 1\ncohorts: {clinic: {table: eyes.csv, "
        "scan: {modality: hrt, pixel_mm: 0.06, depth_mm: 1}}}"
    )
    command = ["change", "clinic", "--manifest", str(manifest), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "1 of the 1 eyes tested deepened" in result.output
    assert pd.read_csv(tmp_path / "out/change.csv")["years"].round(1).tolist() == [3.2]


def test_a_late_step_sorts_above_the_stable_eyes_and_is_named(photograph, years):
    scans = [photograph(seed, person=1) for seed in range(5)]
    scans += [photograph(seed, loss=0.3 * (seed == 2)) for seed in range(3)]
    table = pd.DataFrame({"patient": ["stable"] * 5 + ["late"] * 3, "date": years(5) + years(3)})
    report = onh.analyse_change(onh.Cohort(table, scans))
    assert report.table["last_step"].notna().to_dict() == {"late-OD": True, "stable-OD": False}
    assert report.table.index[0] == "late-OD" and "earlier ones, in late-OD" in report.summary
    assert "more than 3 µm a year" in report.summary


def test_scans_that_the_check_refuses_together_are_refused(photograph, years):
    scans = [photograph(seed) for seed in range(10)]
    scans[4:] = [replace(scan, depth=-scan.depth) for scan in scans[4:]]
    table = pd.DataFrame({"patient": ["sound"] * 4 + ["inverted"] * 6, "date": years(10)})
    with pytest.raises(SettingError, match="6 of 10 scans fail in one way"):
        onh.detect_change(scans, years(10))
    with pytest.raises(SettingError, match="6 of 10 scans fail in one way"):
        FollowUp(onh.Cohort(table, scans)).change("sound-OD")


def test_a_scan_that_its_batch_casts_doubt_on_is_left_out(photograph, years):
    def scan(seed, quality):
        return replace(photograph(seed), signal=Signal(quality, 0.3, 1.0, 0.0))

    scans = [scan(seed, quality) for seed, quality in enumerate([20, 20, 7.9, *[0] * 6])]
    table = pd.DataFrame({"patient": ["A"] * 3 + ["B"] * 6, "date": years(9)})
    follow_up = FollowUp(onh.Cohort(table, scans))
    assert follow_up.left_out.tolist() == [False] * 2 + [True] * 7
    assert "nearly so" in follow_up.change("A-OD").left_out.item()


def test_the_checks_doubts_reach_the_scan_the_eye_and_its_sentence(worsening, years):
    scans = [
        replace(scan, signal=Signal(20, 0.3, 1.0, 0.0, sheet=float(row < 3)))
        for row, scan in enumerate(worsening)
    ]
    table = pd.DataFrame({"patient": ["A"] * 6 + ["B"] * 2, "date": years(8)})
    report = onh.analyse_change(onh.Cohort(table, scans + scans[2:4]))
    rows, eye = report.tables["scans"], report.table.loc["A-OD"]
    assert np.flatnonzero(rows["reason"].str.contains("a sheet")).tolist() == [0, 1, 2, 6]
    assert eye["flagged"] and eye[["status", "cause"]].tolist() == ["ok", "segmentation"]
    assert eye["reason"].count("a sheet") == eye["reason"].count("under 8 eyes") == 1
    assert report.table.loc["B-OD", "cause"] == "too_few" and not report.table["left_out"].any()
    assert "in 4 of 8 scans: a sheet" in report.summary and "which needs 4." in report.summary
    assert "Doubt: a sheet" in onh.detect_change(scans, years(6)).summary


def test_the_report_says_which_columns_it_had_no_room_for(years):
    points = {f"point {n}": np.random.default_rng(n).normal(size=3) for n in range(13)}
    cohort = onh.Cohort(pd.DataFrame({"patient": "A", "eye": "OD", "date": years(3)} | points))
    summary = onh.analyse_change(cohort).summary
    assert "3 of the table’s columns, from “point 10” on" in summary and "--measure" in summary
    assert "Not followed" not in onh.analyse_change(cohort, measures=["point 12"]).summary
