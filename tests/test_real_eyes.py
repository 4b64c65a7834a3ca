"""The headline figures hold on the real cohort, by patient-level cross-validation."""

import pytest

import onh_toolkit as onh


@pytest.fixture(scope="module")
def cohort(real_data):
    return onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")


@pytest.mark.parametrize(
    ("model", "least_area"),
    [
        (onh.BayesClassifier(), 0.86),
        (onh.SASClassifier(channels=["depth", "reflectance"]), 0.90),
        (onh.SASClassifier(), 0.925),
    ],
    ids=["bayes", "sas-paper", "sas"],
)
def test_nearly_every_eye_is_scored_and_well(cohort, model, least_area):
    result = onh.cross_validate(model, cohort, folds=5)
    unscored = result.scores[result.scores["score"].isna()]
    assert len(unscored) <= 0.01 * len(cohort)
    assert unscored["reason"].str.len().gt(0).all()
    assert result.roc(n_boot=200).summary.loc["auc", "estimate"] >= least_area
