"""Our classifiers in scikit-learn's tools, and its classifiers in ours."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import onh_toolkit as onh
from onh_toolkit.classifiers.base import TableClassifier

# These need classes such as 2 or "one", or an error's exact words. Ours are always 1, 0 and -1.
CANNOT_APPLY = {
    "check_classifier_data_not_an_array",
    "check_classifier_not_supporting_multiclass",
    "check_classifiers_classes",
    "check_classifiers_regression_target",
    "check_estimators_dtypes",
    "check_fit2d_1feature",
}


def simulated(share, eyes=1200):
    rng = np.random.default_rng(0)
    label = (np.arange(eyes) < share * eyes).astype(int)
    table = {"patient": range(eyes), "label": label, "cup_area": rng.normal(size=eyes) + label}
    return onh.Cohort(pd.DataFrame(table))


def rates(scores):
    return ((scores["score"] >= 0.5) == scores["label"]).groupby(scores["label"]).mean().to_numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [onh.BayesClassifier, onh.GPSClassifier, onh.StepwiseClassifier])
def test_the_estimator_checks(kind):
    results = check_estimator(kind(), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {name: failed[name] for name in failed.keys() - CANNOT_APPLY} == {}
    assert sum(result["status"] == "passed" for result in results) > 30


def test_a_failed_eye_does_not_blind_a_grid_search():
    eyes = simulated(0.5, 200).table.assign(noise=np.random.default_rng(1).normal(size=200))
    eyes.loc["3", ["cup_area", "noise"]] = np.nan
    grid = {"features": [["noise"], ["cup_area"]]}
    search = GridSearchCV(onh.BayesClassifier(), grid, scoring="roc_auc").fit(eyes, eyes["label"])
    assert search.best_params_ == {"features": ["cup_area"]} and search.best_score_ > 0.7
    assert search.decision_function(eyes.loc[["3"]]) == 0


def test_accuracy_leaves_out_the_undiagnosed():
    eyes = simulated(0.5, 200).table.sample(frac=1, random_state=0)
    eyes.loc[eyes.index[::2], "label"] = -1
    model = onh.BayesClassifier(["cup_area"])
    scores = cross_val_score(model, eyes, eyes["label"], groups=eyes["patient"], cv=GroupKFold(3))
    assert scores.mean() == approx(0.69, abs=0.1)


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        LogisticRegression(),
        GaussianNB(priors=[0.3, 0.7]),
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")),
    ],
    ids=str,
)
def test_any_classifier_calls_at_even_odds_whatever_the_cohorts_mix(model, share):
    """Two unit normals one SD apart, cut midway, have a sensitivity and specificity of 69%."""
    scores = onh.cross_validate(model, simulated(share), 3).scores
    assert rates(scores) == approx([0.69, 0.69], abs=0.06)


class Holder(TableClassifier):
    __module__ = "onh_toolkit.classifiers"
    title, default_features = "Holder", ("cup_area",)

    def __init__(self, features=None, any_device=False):
        self.features, self.any_device = features, any_device

    def _learn(self, values, labels):
        self.held_ = LogisticRegression().fit(values, labels)

    def _score(self, values):
        return self.held_.predict_proba(values)[:, 1]


def test_one_of_ours_may_hold_one_of_theirs(monkeypatch, tmp_path):
    monkeypatch.setattr(onh.classifiers, "Holder", Holder, raising=False)
    cohort = simulated(0.5)
    fresh, cached = (onh.cross_validate(Holder(), cohort, 3) for _ in range(2))
    pd.testing.assert_frame_equal(cached.scores, fresh.scores)
    assert rates(fresh.scores) == approx([0.69, 0.69], abs=0.06)
    with pytest.raises(onh.OnhError, match="Holder cannot be saved"):
        onh.save_model(fresh.models[0], tmp_path / "model.npz")
