import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from onh_toolkit import BayesClassifier, Cohort, OnhError, StepwiseClassifier, cross_validate

FEATURES = ["cup", "rim"]


@pytest.fixture
def eyes(simulate):
    table = simulate(60).drop(columns="score")
    table.loc[table.index[:9], "label"] = -1  # four people, and one eye of a fifth
    return table


@pytest.fixture
def trainings(monkeypatch, tmp_path):
    """The table and labels of every fit of a Bayes classifier, from an empty cache."""
    seen, fit = [], BayesClassifier.fit

    def watched(self, X, y, groups=None):
        seen.append((X, y))
        return fit(self, X, y, groups)

    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(BayesClassifier, "fit", watched)
    return seen


def test_no_model_sees_the_person_it_scores(eyes, trainings):
    result = cross_validate(
        BayesClassifier(FEATURES), Cohort(eyes, measures=["cup", "rim", "noise"]), 5
    )
    assert result.scores["score"].notna().all()
    for fold, (X, y) in enumerate(trainings):
        assert not set(X["patient"]) & set(eyes["patient"][result.scores["fold"] == fold])
        assert -1 in y
    for id in eyes.index[::17]:
        own = result.model_for(id).predict_proba(eyes.loc[[id]])[0, 1]
        assert own == approx(result.scores.at[id, "score"])


def test_a_scikit_learn_classifier_gets_only_diagnosed_complete_eyes(eyes):
    eyes.loc["e00050", "cup"] = np.nan
    result = cross_validate(LogisticRegression(), Cohort(eyes, measures=["cup", "rim", "noise"]))
    assert list(result.models[0].feature_names_in_) == ["cup", "rim", "noise"]
    assert result.scores.loc[result.scores.score.isna(), "reason"].to_dict() == {
        "e00050": "no value for cup"
    }
    known = result.scores.query("label >= 0").dropna()
    X, split = eyes.loc[known.index, ["cup", "rim", "noise"]], PredefinedSplit(known["fold"])
    theirs = cross_val_predict(
        LogisticRegression(), X, known.label, cv=split, method="predict_proba"
    )
    share = np.array([known.label[known.fold != fold].mean() for fold in known.fold])
    assert known["score"].to_numpy() == approx(expit(logit(theirs[:, 1]) - logit(share)))


def test_a_search_with_inner_folds_by_person_and_no_probabilities(eyes):
    search = GridSearchCV(LinearSVC(), {"C": [0.1, 1]}, cv=GroupKFold(3))
    assert (
        cross_validate(search, Cohort(eyes, measures=["cup", "rim", "noise"]), 3)
        .roc()
        .summary.at["auc", "low"]
        > 0.6
    )


@pytest.mark.parametrize("model", [StepwiseClassifier(), KNeighborsClassifier(1)])
def test_shuffled_labels_give_chance_though_each_eye_has_a_twin(model):
    areas = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(80, 40))).add_prefix("m")
        table = table.assign(patient=range(80), label=rng.permutation(80) % 2)
        result = cross_validate(
            model,
            Cohort(pd.concat([table, table], ignore_index=True), measures=table.filter(regex="^m")),
            4,
        )
        areas.append(result.roc(n_boot=2).summary.at["auc", "estimate"])
    assert np.mean(areas) == approx(0.5, abs=0.06)


def test_results_depend_on_neither_row_order_nor_workers(eyes):
    def scores(table):
        return cross_validate(
            LogisticRegression(), Cohort(table), 4, features=FEATURES
        ).scores.sort_index()

    with joblib.parallel_config(n_jobs=2):
        parallel = scores(eyes)
    pd.testing.assert_frame_equal(scores(eyes), parallel, check_exact=True)
    pd.testing.assert_frame_equal(scores(eyes[::-1]), parallel)


def test_folds_are_cached_and_never_stale(eyes, trainings):
    def run(table=eyes, seed=0, **settings):
        trainings.clear()
        result = cross_validate(BayesClassifier(FEATURES, **settings), Cohort(table), 3, seed)
        return len(trainings), result.scores

    (fresh, first), (cached, second) = run(), run()
    assert (fresh, cached) == (3, 0)
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    changed = [eyes.assign(cup=eyes.cup + 1e-9), eyes.assign(label=eyes.label.abs())]
    assert [run(table)[0] for table in changed] + [run(seed=1)[0], run(prior=0.1)[0]] == [3] * 4


def test_an_interrupted_run_resumes(eyes, trainings, monkeypatch):
    score_table = BayesClassifier.score_table

    def interrupted(self, X):
        if len(trainings) == 3:
            raise KeyboardInterrupt
        return score_table(self, X)

    monkeypatch.setattr(BayesClassifier, "score_table", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cross_validate(BayesClassifier(FEATURES), Cohort(eyes, measures=["cup", "rim", "noise"]), 5)
    cross_validate(BayesClassifier(FEATURES), Cohort(eyes, measures=["cup", "rim", "noise"]), 5)
    assert len(trainings) == 3 + 3


def test_a_held_out_cohort_takes_the_place_of_folds(eyes):
    train, test, model = eyes[:80], eyes[80:], BayesClassifier(FEATURES)
    result = cross_validate(model, Cohort(train), test=Cohort(test))
    expected = model.fit(train, train.label).predict_proba(test)[:, 1]
    assert result.scores["score"].to_numpy() == approx(expected)
    with pytest.raises(OnhError, match=r"'p0039'.* in both cohorts"):
        cross_validate(model, Cohort(train), test=Cohort(eyes[79:]))


@pytest.mark.parametrize(
    ("rows", "message"), [("label == 1", "only one class"), ("label == -1", "too few eyes")]
)
def test_too_little_to_learn_from_is_named(eyes, rows, message):
    with pytest.raises(OnhError, match=message):
        cross_validate(LogisticRegression(), Cohort(eyes.query(rows)))
