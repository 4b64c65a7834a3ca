from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import onh_toolkit as onh
from onh_toolkit.classifiers.mra import REGIONS, RIM_FLOOR
from onh_toolkit.datasets.synthetic import synthetic_eye


def normal_eyes(count, seed=0, widening=0.0):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(1.4, 3.4, (count, 1)), rng.uniform(30, 80, (count, 1))
    noise = rng.normal(size=(count, 7)) * (0.12 + widening * (area - 1.4))
    rims = pd.DataFrame(np.exp(0.3 * area - 0.006 * age + noise), columns=list(REGIONS.values()))
    return rims.assign(disc_area=area, age=age)


def trained(eyes, **settings):
    return onh.MRAClassifier(**settings).fit(eyes, np.zeros(len(eyes)))


@pytest.mark.parametrize("covariates", [["disc_area"], ["disc_area", "age"]])
@pytest.mark.parametrize(("share", "score", "grade"), [(0.05, 0.5, 1), (0.001, 0.9, 2)])
def test_the_limits_are_those_of_statsmodels(covariates, share, score, grade):
    eyes, new = normal_eyes(40), normal_eyes(5, 1)[covariates]
    line = sm.OLS(np.log(eyes["rim_area_TI"] + RIM_FLOOR), sm.add_constant(eyes[covariates])).fit()
    low = line.get_prediction(sm.add_constant(new)).conf_int(obs=True, alpha=2 * share)[:, 0]
    new = new.assign(**dict.fromkeys(REGIONS.values(), 9))
    below, above = (
        trained(eyes).score_table(new.assign(rim_area_TI=np.exp(low + nudge) - RIM_FLOOR))
        for nudge in (-1e-7, 1e-7)
    )
    np.testing.assert_allclose(below["score"], score, atol=1e-5)
    assert (below[["grade", "grade_TI"]] == grade).all(axis=None)
    assert (above["grade"] == grade - 1).all() and (below["grade_disc"] == 0).all()


def test_quantile_limits_do_not_pick_on_large_discs():
    eyes, new = normal_eyes(800, widening=0.2), normal_eyes(6000, 1, widening=0.2)

    def flagged(regression):
        beyond = trained(eyes, regression=regression).explain(new) > 0
        return beyond.groupby(pd.qcut(new["disc_area"], 4), observed=True).mean().mean(axis=1)

    assert flagged("linear").iloc[-1] > 10 * flagged("linear").iloc[0]
    assert flagged("quantile").between(0.03, 0.07).all()


def test_only_normal_eyes_set_the_limits():
    eyes = normal_eyes(50)
    mixed = onh.MRAClassifier().fit(pd.concat([eyes, eyes / 3]), [0] * 50 + [1, -1] * 25)
    pd.testing.assert_frame_equal(mixed.score_table(eyes), trained(eyes).score_table(eyes))


def test_a_few_known_ages_are_not_used():
    eyes = normal_eyes(50)
    ageless = trained(eyes.drop(columns="age"))
    few = trained(eyes.assign(age=eyes["age"][:12]))
    np.testing.assert_array_equal(few.predict_proba(eyes), ageless.predict_proba(eyes))


@pytest.mark.parametrize("regression", ["linear", "quantile"])
def test_saving_keeps_the_scores_even_with_one_disc_area(tmp_path, regression):
    eyes = normal_eyes(30).assign(disc_area=2.27)
    model = trained(eyes, regression=regression, circle_mm=0.85)
    onh.save_model(model, tmp_path / "mra.npz")
    loaded = onh.load_model(tmp_path / "mra.npz")
    pd.testing.assert_frame_equal(loaded.score_table(eyes), model.score_table(eyes))
    assert loaded.circle_mm == 0.85
    assert loaded.predict(eyes.assign(rim_area_N=0.0)).all()


def test_bad_input_is_named():
    with pytest.raises(onh.OnhError, match=r"too few normal eyes.*there are 9"):
        trained(normal_eyes(9))
    with pytest.raises(onh.OnhError, match="linear or quantile"):
        trained(normal_eyes(20), regression="robust")
    with pytest.raises(onh.OnhError, match="negative area"):
        trained(normal_eyes(20).assign(rim_area=-1))


def test_from_scans_to_grades():
    cohort = onh.Cohort(*onh.datasets.demo_cohort(people=70))
    validation = onh.cross_validate(onh.MRAClassifier(), cohort, folds=3)
    assert validation.roc(n_boot=100).summary.at["auc", "estimate"] > 0.8
    model = validation.models[0]
    notched, twin = synthetic_eye(1, eye="OS", notch=(292, 0.22, 0.7))
    discs = onh.measure_disc([notched, twin, replace(twin, outline=None, images={})])
    scores = model.score_table(discs)
    assert scores["grade_TI"][:2].tolist() == [2, 0]
    assert model.explain(discs).iloc[0].idxmax() == "rim_area_TI"
    assert scores.iloc[2][["score", "grade"]].isna().all()
    assert scores["status"].iloc[2] == "failed" and "no disc" in scores["reason"].iloc[2]
