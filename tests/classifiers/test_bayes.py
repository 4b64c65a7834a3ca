import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from scipy.stats import chi2, multivariate_normal

from onh_toolkit import BayesClassifier, Scan, measure
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.errors import ModelError
from onh_toolkit.surface.model import mean_params, model_surface

PUBLISHED = BayesClassifier.published()


def draws(count, seed=0):
    rng = np.random.default_rng(seed)
    groups = zip(PUBLISHED.means_, PUBLISHED.covariances_, strict=True)
    values = np.vstack([rng.multivariate_normal(*group, count) for group in groups])
    return pd.DataFrame(values, columns=PUBLISHED.features_), np.repeat([0, 1], count)


X, Y = draws(100)


def test_the_papers_rule_is_bayes_rule_on_scipys_densities():
    densities = [multivariate_normal(X[k == Y].mean(), X[k == Y].cov()).logpdf(X) for k in (0, 1)]
    ours = BayesClassifier(rule="quadratic", prior=0.2).fit(X, Y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(ours, expit(densities[1] - densities[0] + logit(0.2)), atol=1e-6)


def test_the_published_model_gives_the_papers_accuracy_and_confidence():
    table, labels = draws(20_000)
    score = PUBLISHED.predict_proba(table)[:, 1]
    confidence = np.maximum(score, 1 - score)
    shares = [
        np.mean((score >= 0.5) == labels),
        np.mean(confidence > 0.7),
        np.mean(confidence > 0.9),
    ]
    assert shares == pytest.approx([0.89, 0.87, 0.62], abs=0.03)
    plain = BayesClassifier.published(rule="quadratic").predict(table)
    assert np.mean(plain == (score >= 0.5)) > 0.99


@given(st.lists(st.floats(0, 8), min_size=7, max_size=7), st.booleans())
def test_an_eye_beyond_a_mean_on_every_feature_belongs_to_that_group(beyond, ill):
    for model in (PUBLISHED, BayesClassifier().fit(X, Y)):
        own, other = model.means_[int(ill)], model.means_[1 - ill]
        assert model.predict((own + np.array(beyond) * (own - other))[None]) == [ill]


def test_the_papers_rule_calls_a_very_damaged_eye_normal_and_ours_does_not():
    eye = {"r0": 0.6, "z500": 0.9, "c": -0.25, "d": -0.3, "grT": 9.2, "fR": 0.15, "fp": 0.18}
    assert BayesClassifier.published(rule="quadratic").predict_proba([eye])[0, 1] < 0.01
    assert PUBLISHED.predict_proba([eye])[0, 1] > 0.9


def test_a_flat_disc_is_scored_as_normal_and_a_failed_eye_is_not_scored():
    axis = np.linspace(-1.44, 1.44, 256)
    rim = model_surface(mean_params("normal") | {"zm": 0}, axis, axis)
    depths = [rim, np.full((256, 256), np.nan)]
    scans = [Scan.from_arrays(depth, (0.0113, 0.0113), "OD", "hrt") for depth in depths]
    flat, failed = PUBLISHED.score_table(measure(scans)).itertuples()
    assert (flat.status, failed.status) == ("no_cup", "failed")
    assert flat.score < 0.05
    assert np.isnan(failed.score)
    assert "holes" in failed.reason


def worsened(model, eyes, feature):
    """(eyes, steps) scores and novelties, as one feature gets up to 8 SDs worse."""
    step = np.sign(model.means_[1] - model.means_[0]) * np.sqrt(np.diag(model.covariances_[1]))
    moves = np.outer(np.linspace(0, 8, 33), step * (np.array(model.features_) == feature))
    table = model.score_table((np.asarray(eyes)[:, None] + moves).reshape(-1, len(step)))
    return (table[name].to_numpy().reshape(len(eyes), -1) for name in ("score", "novelty"))


@pytest.mark.parametrize("feature", PUBLISHED.features_)
def test_eyes_unlike_both_groups_do_not_turn_normal_because_one_measure_got_worse(feature):
    for model in (PUBLISHED, BayesClassifier().fit(X, Y)):
        score, novelty = worsened(model, X[::4], feature)
        was_glaucoma = np.maximum.accumulate(score, axis=1) > 0.52
        # Without the last step of the guarded rule, 5% to 23% of eyes do.
        assert (was_glaucoma & (score < 0.5) & (novelty > 1)).any(axis=1).mean() <= 0.02


def test_novelty_is_the_distance_from_the_nearer_group_over_its_99th_centile():
    groups = zip(PUBLISHED.means_, PUBLISHED.covariances_, strict=True)
    distances = [cdist(X, [mean], "mahalanobis", VI=np.linalg.inv(cov)) for mean, cov in groups]
    expected = np.min(distances, axis=0)[:, 0] / np.sqrt(chi2.ppf(0.99, 7))
    np.testing.assert_allclose(PUBLISHED.score_table(X)["novelty"], expected)


def test_the_published_model_reads_the_indices_as_the_paper_computed_them():
    scans = [synthetic_eye(seed, shape=(256, 256), loss=0.2)[0] for seed in range(3)]
    ours, papers = measure(scans), measure(scans, as_published=True)
    assert (ours["fR"] < papers["fR"] - 0.003).all()
    np.testing.assert_allclose(PUBLISHED.predict_proba(ours), PUBLISHED.predict_proba(papers), 1e-5)


def test_as_published_is_the_plain_rule():
    plain = BayesClassifier(rule="quadratic").fit(X, Y).predict_proba(X * 1.2)
    switched = BayesClassifier(as_published=True).fit(X, Y).predict_proba(X * 1.2)
    np.testing.assert_array_equal(switched, plain)


def test_covariances_are_pooled_only_when_the_groups_are_far_from_gaussian():
    table, labels = draws(1000)
    assert BayesClassifier().fit(table, labels).pooling_ == 0
    wild = np.random.default_rng(0).normal(0, 30, (10, 7))
    table.iloc[1000:1010] += wild * table.std().to_numpy()
    assert BayesClassifier().fit(table, labels).pooling_ > 0


def test_the_shares_sum_to_the_log_odds():
    model = BayesClassifier(prior=0.3).fit(X, Y)
    far = X * 1.3
    np.testing.assert_allclose(
        expit(model.explain(far).sum(axis=1)), model.predict_proba(far)[:, 1]
    )


def test_leave_one_out_leaves_out_the_whole_person():
    people = np.arange(len(X)) // 2
    scores = BayesClassifier().leave_one_out(X, Y, people)["score"]
    without = BayesClassifier().fit(X[people != 7], Y[people != 7])
    np.testing.assert_allclose(scores[people == 7], without.predict_proba(X[people == 7])[:, 1])


def test_undiagnosed_eyes_are_no_class():
    more = BayesClassifier().fit(pd.concat([X, X * 9]), [*Y, *[-1] * len(X)])
    np.testing.assert_array_equal(more.means_, BayesClassifier().fit(X, Y).means_)


def test_another_device_is_refused():
    for device in ({"modality": "oct"}, {"modality": "hrt", "pixel_mm": 0.03}):
        with pytest.raises(ModelError, match="learnt from"):
            PUBLISHED.predict(X.assign(**device))
    mixed = X[:3].assign(modality=["hrt", "oct", "synthetic"])
    assert PUBLISHED.score_table(mixed)["status"].tolist() == ["ok", "refused", "ok"]
    assert BayesClassifier.published(any_device=True).score_table(mixed)["score"].notna().all()
    with pytest.raises(ModelError, match="modality synthetic, not hrt"):
        BayesClassifier().fit(X.assign(modality="synthetic"), Y).predict(X.assign(modality="hrt"))


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        (X, Y * 0, "only one class"),
        (X[95:105], Y[95:105], "too few eyes"),
        (X.assign(c=1.0), Y, "c is constant"),
        (X.drop(columns="fp"), Y, "missing the columns fp"),
        (X.assign(modality=["hrt", "oct"] * 100), Y, "mixed modalities"),
        (X, Y + 1, "a label must be"),
    ],
)
def test_bad_training_data_is_named(table, labels, message):
    with pytest.raises(ModelError, match=message):
        BayesClassifier().fit(table, labels)
