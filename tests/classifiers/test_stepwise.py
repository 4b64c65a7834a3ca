import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import onh_toolkit as onh
from onh_toolkit.classifiers.stepwise import StepwiseClassifier

Y = np.arange(200) % 2


@pytest.fixture
def table():
    """Sum is the best single measure, and is needless once its two parts are in."""
    rng = np.random.default_rng(1)
    a, b, noise, extra = rng.normal(size=(4, 200)) + np.outer([1.2, 1.2, 0, 0], Y)
    return pd.DataFrame({"one": a, "two": b, "noise": noise, "sum": a + b + 0.6 * extra})


@pytest.mark.parametrize("noise_columns", [0, 150])
def test_each_step_has_the_f_of_the_equivalent_regression(table, noise_columns):
    noise = np.random.default_rng(0).normal(size=(len(Y), noise_columns))
    table = table.join(pd.DataFrame(noise).add_prefix("noise "))
    model, chosen = StepwiseClassifier(f_enter=3, f_remove=2.9).fit(table, Y), []
    for name, action, f in model.steps_:
        chosen += [name] * (action == "enter")
        assert f == approx(sm.OLS(Y, sm.add_constant(table[chosen])).fit().tvalues[name] ** 2)
        if action == "remove":
            chosen.remove(name)
    assert chosen == model.features_ and len(chosen) < len(model.steps_)


def test_a_measure_leaves_once_its_parts_are_in(table):
    model = StepwiseClassifier().fit(table, Y)
    assert [step[:2] for step in model.steps_[::3]] == [("sum", "enter"), ("sum", "remove")]
    assert set(model.features_) == {"one", "two"}


def test_scores_are_scikit_learns_and_survive_saving(table, tmp_path):
    onh.save_model(StepwiseClassifier(prior=0.2).fit(table, Y), tmp_path / "model")
    model = onh.load_model(tmp_path / "model")
    theirs = LinearDiscriminantAnalysis(priors=[0.8, 0.2]).fit(table[model.features_], Y)
    expected = theirs.predict_proba(table[model.features_])
    assert model.predict_proba(table) == approx(expected, abs=0.005)
    as_array = (
        StepwiseClassifier(prior=0.2).fit(table.to_numpy(), Y).predict_proba(table.to_numpy())
    )
    assert as_array == approx(model.predict_proba(table))


def test_leave_one_out_on_real_hrt_parameters_agrees_with_r_mass(real_data):
    six = StepwiseClassifier(["abrg", "mhcg", "mr", "varg", "vasg", "vbrg"], 0, 0)
    scores = onh.cross_validate(six, onh.load_cohort("glaucoma-m", root=real_data), None).scores
    right = (scores["score"] >= 0.5) == scores["label"]
    assert list(right.groupby(scores["label"]).sum()) == [76, 81]


def test_what_is_not_shape_never_enters_by_default(table):
    extras = {"label": Y, "MD (dB)": -5.0 * Y, "Patient no": Y, "flat": 0.1, "copy": table["one"]}
    sparse = pd.Series(Y * 9.0).mask(table.index % 3 == 0)
    cohort = onh.Cohort(
        table.assign(**extras, sparse=sparse), measures=[*table, "flat", "copy", "sparse"]
    )
    model = StepwiseClassifier().fit(cohort.table, Y)
    assert len(model.features_) == 2
    assert set(model.features_) <= {"one", "two", "copy"}


def test_repeated_eyes_admit_no_more_measures(table):
    once = StepwiseClassifier().fit(table, Y)
    repeated = StepwiseClassifier().fit(pd.concat([table] * 9), np.tile(Y, 9), [*range(200)] * 9)
    assert [step[2] for step in repeated.steps_] == approx([step[2] for step in once.steps_])


def test_with_nothing_to_enter_every_eye_gets_the_prior(table):
    model = StepwiseClassifier(["noise"], f_enter=20, prior=0.3).fit(table, Y)
    assert model.predict_proba(table)[:, 1] == approx(0.3)
