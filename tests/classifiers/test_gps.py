import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit import published
from onh_toolkit.classifiers.rvm import sparse_logistic

PAPER = published.MEASURES.loc[list(onh.GPSClassifier.default_features)]
MEANS, SDS = (PAPER.filter(like=part).to_numpy().T for part in ("_mean", "_sd"))


def drawn(count, seed=0, glaucoma=0.5):
    rng = np.random.default_rng(seed)
    y = (rng.random(count) < glaucoma).astype(int)
    return pd.DataFrame(rng.normal(MEANS[y], SDS[y]), columns=PAPER.index), y


def test_the_engine_ends_at_the_fixed_point_of_the_evidence():
    rng = np.random.default_rng(0)
    basis = np.insert(rng.normal(size=(400, 12)), 0, 1, axis=1)
    labels = rng.random(400) < expit(2 * basis[:, 1] - basis[:, 2])
    weights, precision = sparse_logistic(basis, labels)
    kept = np.isfinite(precision)
    assert kept[:3].all() and kept.sum() < 9 and not weights[~kept].any()
    # Given the precisions, the weights are those of a ridge logistic regression.
    scale = precision[kept] ** -0.5
    ridge = LogisticRegression(fit_intercept=False, tol=1e-10).fit(basis[:, kept] * scale, labels)
    np.testing.assert_allclose(weights[kept], ridge.coef_[0] * scale, atol=1e-4)
    # And each precision is Tipping's (2001) re-estimate of itself.
    p, design = expit(basis @ weights), basis[:, kept]
    variance = np.diag(np.linalg.inv((design.T * p * (1 - p)) @ design + np.diag(precision[kept])))
    again = (1 - precision[kept] * variance) / weights[kept] ** 2
    np.testing.assert_allclose(again[1:3], precision[1:3], rtol=0.1)


def test_it_is_sparse_and_near_the_best_possible():
    model, (X, y) = onh.GPSClassifier().fit(*drawn(1200)), drawn(4000, 1)
    density = -(((X.to_numpy()[:, None] - MEANS) / SDS) ** 2) / 2 - np.log(SDS)
    truth = expit((density[:, 1] - density[:, 0]).sum(axis=1))
    score = model.predict_proba(X)[:, 1]
    assert len(model.relevance_vectors_) < 25
    assert roc_auc_score(y, score) > roc_auc_score(y, truth) - 0.01
    assert np.abs(score - truth).mean() < 0.04


def test_it_learns_a_curved_boundary():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["u", "v"])
    y = (X["v"] > X["u"] ** 2 - 1).astype(int)
    model = onh.GPSClassifier(["u", "v"]).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.85


def test_extreme_eyes_fall_on_their_own_side():
    model = onh.GPSClassifier().fit(*drawn(200))
    beyond = np.random.default_rng(0).exponential(3, (500, 5)) * (MEANS[1] - MEANS[0])
    assert model.predict(MEANS[1] + beyond).all()
    assert not model.predict(MEANS[0] - beyond).any()


def test_the_prior_counts_and_the_training_mix_does_not():
    X, y = drawn(2000, 1)
    even = onh.GPSClassifier().fit(*drawn(600, glaucoma=0.85))
    score = even.predict_proba(X)[:, 1]
    assert score.mean() == pytest.approx(y.mean(), abs=0.04)
    screening = even.set_params(prior=0.02).predict_proba(X)[:, 1]
    np.testing.assert_allclose(screening, expit(logit(score) + logit(0.02)))


def test_reordering_and_saving_keep_the_scores(tmp_path):
    X, y = drawn(150)
    model = onh.GPSClassifier().fit(X, y)
    onh.save_model(model, tmp_path / "gps.npz")
    for other in onh.load_model(tmp_path / "gps.npz"), onh.GPSClassifier().fit(X[::-1], y[::-1]):
        np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_tiny_separable_and_uninformative_cohorts():
    X, y = pd.DataFrame(np.repeat(MEANS, 3, axis=0), columns=PAPER.index), [0, 0, 0, 1, 1, 1]
    assert onh.GPSClassifier().fit(X, y).predict(X).tolist() == y
    np.testing.assert_allclose(onh.GPSClassifier().fit(X * 0, y).predict_proba(X), 0.5)
    with pytest.raises(onh.OnhError, match="width"):
        onh.GPSClassifier(width=0).fit(X, y)


def test_a_flat_cupless_disc_is_not_called_glaucomatous():
    cohort = onh.load_cohort("demo")
    model = onh.GPSClassifier().fit(onh.measure(cohort), cohort.table["label"])
    x = np.linspace(-1.45, 1.45, 128)
    flat = onh.Scan.from_arrays(
        1 + 0.1 * x**2 + 0.02 * x[:, None] ** 2, (0.023, 0.023), "OD", "synthetic"
    )
    assert model.predict(onh.measure([flat])) == [0]
