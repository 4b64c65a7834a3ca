"""Rim width as a classifier, alone and with SAS, and the page that shows it. On real eyes."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from bs4 import BeautifulSoup
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import onh_toolkit as onh
from onh_toolkit.cli import app

FEATURES = ["mrw", "mrw_TI", "retina"]
VOXELS = "--set pixel_mm=0.09375 --set depth_mm=0.09375"


@pytest.fixture(scope="module")
def cohorts(real_data):
    """The eyes of 80 people to train on, and of 16 others."""
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    people = cohort.table.drop_duplicates("patient").groupby("label")["patient"]
    return [
        cohort.select(cohort.table["patient"].isin(p)) for p in (people.head(40), people.tail(8))
    ]


@pytest.fixture(scope="module")
def model_file(cohorts, tmp_path_factory):
    training, path = cohorts[0], tmp_path_factory.mktemp("rim") / "model.npz"
    labels, people = training.table["label"], training.table["patient"]
    onh.save_model(onh.ShapeRimClassifier().fit(training, labels, people), path)
    return path


@pytest.fixture(scope="module")
def model(model_file):
    return onh.load_model(model_file)


def text_of(html):
    return " ".join(BeautifulSoup(html, "html.parser").find(id="sheet").get_text(" ").split())


def test_the_score_is_the_mean_of_sass_log_odds_and_a_logistic_regressions(cohorts, model):
    training, test = cohorts
    labels, people = training.table["label"], training.table["patient"]
    shape = onh.SASClassifier().fit(training, labels, people).decision_function(test)
    known = onh.measure_layers(training)[FEATURES].dropna()
    line = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    new = onh.measure_layers(test)[FEATURES]
    both = new.notna().all(axis=1).to_numpy() & (shape != 0)
    rim = line.fit(known, labels[known.index]).decision_function(new[both])
    log_odds = logit(model.score_table(test)["score"])
    assert both.sum() > 20
    np.testing.assert_allclose(log_odds[both], (shape[both] + rim) / 2, atol=1e-4)
    np.testing.assert_allclose(model.explain(test).sum(axis=1)[both], log_odds[both], atol=1e-3)


def test_an_eye_that_only_one_half_can_score_says_so(cohorts, model):
    scans = list(cohorts[1].scans)
    scans[0] = replace(scans[0], opening=None, layers={})
    scans[1] = replace(scans[1], images={})
    shape, rim, whole = (row for _, row in model.score_table(scans)[:3].iterrows())
    assert (
        shape["score"] == pytest.approx(shape["shape_score"]) and "shape alone" in shape["reason"]
    )
    assert rim["score"] == pytest.approx(rim["rim_score"]) and "rim alone" in rim["reason"]
    assert "alone" not in whole["reason"]
    assert model.score_table(scans[1])["score"].item() == pytest.approx(rim["score"])


def test_an_analysis_builds_it_on_sass_folds_with_the_same_scores(cohorts):
    analysis = onh.Analysis(cohorts[0], folds=2)
    assert list(analysis.names.values())[-2:] == ["rim", "shape-rim"]
    alone = onh.cross_validate(onh.ShapeRimClassifier(), cohorts[0], 2).scores
    pd.testing.assert_frame_equal(analysis.scores("Shape and rim"), alone)
    assert "rim" not in onh.Analysis(onh.load_cohort("demo")).names.values()


def test_new_eyes_are_placed_among_the_training_cohorts_healthy_ones(cohorts, model):
    training, test = cohorts
    healthy = onh.measure_layers(training).join(training.table).query("label == 0")
    weights = 1 / healthy.groupby("patient")["mrw"].transform("count")
    line = sm.WLS(healthy["mrw"], sm.add_constant(healthy["bmo_area"]), weights).fit()
    new = onh.measure_layers(test).dropna(subset="mrw")
    distance = new["mrw"] - line.predict(sm.add_constant(new["bmo_area"]))
    saved = onh.Analysis(test, [], trained={"mine": model}).percentiles["mrw"]
    assert (
        saved.corr(distance, "spearman") > 0.99
        and ((saved[new.index] < 50) == (distance < 0)).all()
    )
    pd.testing.assert_series_equal(onh.Analysis(training, [], test=test).percentiles["mrw"], saved)


def test_an_eye_on_a_healthy_limit_is_at_its_percentile(model):
    eye = pd.DataFrame({"mrw": [0.3], "bmo_area": [2.0]})
    for percentile, width in model.limits_.limits(eye)["mrw"].items():
        assert model.limits_.percentiles(eye.assign(mrw=width))["mrw"].item() == pytest.approx(
            percentile
        )


def test_a_trained_model_is_used_as_it_is_and_its_own_people_are_not_judged(cohorts, model):
    training, test = cohorts
    mixed = onh.Cohort(
        pd.concat([training.table[:6], test.table]), [*training.scans[:6], *test.scans]
    )
    scores = onh.Analysis(mixed, [], trained={"mine": model}).scores("mine")
    np.testing.assert_array_equal(scores["score"], model.predict_proba(mixed)[:, 1])
    assert scores["trained_on"][:6].all() and scores["label"][:6].eq(-1).all()
    assert scores["label"][6:].equals(test.table["label"])
    with pytest.warns(UserWarning, match="will be trained again"):
        assert len(onh.Analysis(mixed, ["bayes", model]).cautions) == 1


def test_one_file_gets_a_page_with_no_manifest_or_model(real_data, model_file, tmp_path):
    path, out = real_data / "nyu-oct/POAG-000143-2008-10-27-OD.npy", tmp_path / "page.html"
    scan = onh.read_scan(path, "OD", pixel_mm=0.09375, depth_mm=0.09375)
    layers = onh.measure_layers(scan).iloc[0]

    def page(more=""):
        command = f"case {path} --eye OD {VOXELS} --out {out} {more}"
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        return text_of(out.read_text(encoding="utf-8"))

    with pytest.raises(onh.OnhError, match="not 'eye=OS'"):
        page("--set eye=OS")
    plain = page()
    assert f"Rim width {1000 * layers['mrw']:.0f} " in plain and "Left eye No scan" in plain
    assert f"{layers['bmo_area']:.2f} mm²" in plain and "threshold" not in plain
    assert "no percentiles: they need 10 healthy people" in plain
    assert plain == text_of(onh.person_page(scan).html)
    scored = page(f"--model {model_file}")
    assert f"Rim width {1000 * layers['mrw']:.0f} (<1)" in scored
    assert "More like glaucoma" in scored and "with under 8 eyes" in scored
    assert "green is from the 5th percentile" in scored and "no percentiles" not in scored


def test_both_eyes_share_each_colour_scale(cohorts, model):
    table = cohorts[1].table
    pair = cohorts[1].select(table["patient"] == table["patient"].mode()[0])
    html = onh.person_page(list(pair.scans), model=model).html
    figures = re.findall(r'<script type="application/json">(.*?)</script>', html)
    traces = [trace for figure in figures for trace in json.loads(figure)[0]["data"]]
    scales = [trace["zmax"] for trace in traces if trace.get("showscale")]
    assert len(scales) == 4 and scales[:2] == scales[2:]


def test_a_scan_that_the_gate_refuses_gets_its_reason_and_no_measure():
    page = onh.person_page(onh.Scan.from_arrays(np.zeros((64, 64)), (0.05, 0.05), "OS"))
    assert "shows no optic disc" in text_of(page.html) and "Cup radius" not in text_of(page.html)


def test_the_page_of_a_disc_with_no_cup_gives_no_size_of_cup(real_data):
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    text = text_of(onh.person_page(cohort.scan("Normal-000221-2010-03-26-OD")).html)
    assert "no cup" in text and "Rim area" in text and "Cup radius" not in text


def test_a_model_given_in_the_wrong_place_is_named(cohorts, model):
    with pytest.raises(onh.OnhError, match="model=model"):
        onh.person_page(cohorts[1].scans[0], model)
    for trained, advice in [(model, "by title"), ({"Mine": "model.npz"}, "load_model")]:
        with pytest.raises(onh.OnhError, match=advice):
            onh.Analysis(cohorts[1], [], trained=trained)
    with pytest.raises(onh.OnhError, match="made of a cohort"):
        onh.analyse(onh.Analysis(cohorts[1]))


def test_an_eye_that_lacks_only_its_retinas_thickness_is_scored_and_says_so(cohorts, model):
    table = model.rim_.inputs(cohorts[1])
    table.loc[table.index[0], "retina"] = np.nan
    first = model.rim_.score_table(table).iloc[0]
    assert 0 < first["score"] < 1 and "taken as the average" in first["reason"]
