import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from statsmodels.stats.multitest import multipletests

from onh_toolkit import OnhError
from onh_toolkit.eye.measures import Family, columns_of
from onh_toolkit.stats import accuracy, counts, groups, subgroups
from onh_toolkit.stats.eyes import device_score
from onh_toolkit.stats.inference import holm

MEASURES = ["noise", "rim", "cup"]


def test_with_one_eye_each_the_tests_are_the_classical_ones(simulate):
    eyes = simulate(eyes=1)[:-7]
    normal, glaucoma = (eyes[eyes.label == label] for label in (0, 1))
    table = groups.group_table(eyes, MEASURES)
    assert list(table.index) == ["cup", "rim", "noise"]
    assert list(table.loc["rim", ["F", "p"]]) == approx(stats.f_oneway(normal.rim, glaucoma.rim))
    gap, sds = glaucoma.rim.mean() - normal.rim.mean(), glaucoma.rim.std() + normal.rim.std()
    assert table.at["rim", "d_prime"] == approx(gap / (sds / 2))
    line = stats.linregress(normal.age, normal.cup)
    ours = groups.age_effects(eyes, MEASURES).loc["cup", ["r", "slope", "p"]]
    assert list(ours) == approx([line.rvalue, line.slope, line.pvalue])


def test_entering_each_eye_twice_changes_no_p_value_or_interval(simulate):
    once = simulate()
    twice = pd.concat([once, once.rename("again {}".format)])
    for make in [
        lambda eyes: groups.group_table(eyes, MEASURES)["p"],
        lambda eyes: groups.demographics(eyes)["p"],
        lambda eyes: groups.age_effects(eyes, MEASURES)["p"],
        lambda eyes: groups.normality(eyes, MEASURES)["normal_p"],
        lambda eyes: accuracy.mistake_covariates(eyes, eyes, ["age"])["p"],
        lambda eyes: accuracy.accuracy(eyes),
        lambda eyes: accuracy.predictive_values(eyes, 0.1),
        lambda eyes: subgroups.adjusted_roc(eyes, eyes, n_boot=50).summary,
    ]:
        assert make(twice).to_numpy() == approx(make(once).to_numpy(), 0.002, nan_ok=True)


@pytest.mark.parametrize("correlation", [0.8, -0.9])  # the side of an eye is like the second
def test_p_values_keep_their_level_with_fellow_eyes(correlation):
    rng, patient = np.random.default_rng(0), np.arange(160) // 2
    label = (patient < 8) | (np.arange(160) % 14 == 0)  # some people have an eye in each group
    pairs = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (2000, 80))
    eyes = pd.DataFrame(pairs.reshape(2000, 160).T).add_prefix("n")
    table = groups.group_table(eyes.assign(label=label.astype(int), patient=patient), list(eyes))
    assert (table["p"] < 0.05).mean() == approx(0.05, abs=0.015)
    assert (table["p_holm"] < 0.05).sum() <= 1


def test_holm_is_that_of_statsmodels():
    p = pd.Series([*np.random.default_rng(0).random(20) ** 4, np.nan])
    assert list(holm(p)) == approx([*multipletests(p[:20], method="holm")[1], np.nan], nan_ok=True)


def test_scans_visits_eyes_and_people_are_counted_apart(simulate):
    eyes = simulate(4, eyes=8).assign(eye=["OD", "OS"] * 16, date=np.repeat(["a", "b"] * 4, 4))
    counted = groups.demographics(eyes, [])["normal_n"]
    assert counted.to_dict() == {"Scans": 16, "Visits": 8, "Eyes": 4, "People": 2}
    assert list(counts.flow(eyes).loc["Listed", ["all", "eyes", "people"]]) == [32, 8, 4]


def test_normality_flags_a_skewed_measure(simulate):
    table = groups.normality(simulate(300).eval("skewed = exp(noise)"), ["noise", "skewed"])
    assert list(table["normal_p_holm"] < 1e-6) == [False, True]


def test_published_values_stand_beside_the_rows_that_have_them(simulate):
    eyes = simulate().rename(columns={"cup": "r0", "rim": "c"})
    names = ["r0", "c", "noise"]
    assert groups.group_table(eyes, names, True).at["c", "published_d_prime"] == -1.97
    assert groups.correlations(eyes, names, True).at["c", "published_r0"] == -0.44
    assert groups.demographics(eyes, published=True).at["age", "published_normal_mean"] == 53
    areas = groups.single_measures(eyes, names, True)
    assert areas.at["c", "auc"] == approx(roc_auc_score(eyes.label, -eyes.c))
    assert areas["published_auc"].to_dict() == approx(
        {"c": 0.93, "r0": 0.69, "noise": np.nan}, nan_ok=True
    )


def test_demographics_count_eyes_people_and_categories(simulate):
    eyes = simulate(30).assign(site=np.tile(list("aabbcc"), 10))
    eyes.loc[eyes.index[:2], "label"] = -1
    table = groups.demographics(eyes)
    assert list(table.loc["People", ["normal_n", "glaucoma_n", "undiagnosed_n"]]) == [14, 15, 1]
    assert list(table.loc["site: a", ["normal_n", "normal_mean"]]) == approx([8, 8 / 28])


@pytest.mark.parametrize(
    "table", [groups.group_table, groups.normality, groups.age_effects, groups.single_measures]
)
def test_a_useless_column_gets_a_note_and_a_missing_one_an_error(simulate, table):
    eyes = simulate().assign(flat=0.1, blank=np.nan, text="1")
    eyes.loc["e00003", "text"] = "n/a"
    notes = table(eyes, ["cup", "flat", "blank"])["note"].to_dict()
    assert notes == {"cup": "", "flat": "constant", "blank": "no values"}
    with pytest.raises(OnhError, match="missing the columns depth"):
        table(eyes, ["depth"])
    with pytest.raises(OnhError, match="text must hold numbers, but has 'n/a' for e00003"):
        table(eyes, ["text"])


def test_accuracy_and_predictive_values(simulate):
    eyes = simulate().query("label == 1 or age > 60")
    table = accuracy.accuracy(eyes)["estimate"]
    assert table["accuracy"] == approx(balanced_accuracy_score(eyes.label, eyes.score >= 0.5))
    values = accuracy.predictive_values(eyes, prevalence=eyes.label.mean())
    called = eyes.label.groupby(eyes.score >= 0.5).mean()
    assert list(values["estimate"]) == approx([called[True], 1 - called[False]])
    assert values.eval("low < estimate < high").all()
    perfect = accuracy.predictive_values(eyes.assign(score=eyes.label), 0.02)
    assert list(perfect["estimate"]) == [1, 1]
    assert 0 < perfect.at["ppv", "low"] < 0.5


def test_bands_and_confident_mistakes():
    scores = pd.DataFrame(
        {
            "score": [0.5, 0.45, 0.6, 0.97, 0.02, 1.0, 0.0, np.nan],
            "label": [0, 0, 1, 0, 1, 1, -1, 1],
        }
    ).assign(patient=range(8))
    bands = accuracy.confidence_bands(scores)
    assert list(bands["cases"]) == [2, 1, 0, 0, 3]
    assert list(bands["cumulative_mistakes"]) == [3, 2, 2, 2, 2]
    mistakes = accuracy.confident_mistakes(scores)["outcome"]
    assert list(mistakes.items()) == [(4, "false negative"), (3, "false positive")]


def test_the_covariate_behind_the_false_positives_is_found(simulate):
    eyes = simulate(200).eval("disc_area = 2 + cup / 3")
    table = accuracy.mistake_covariates(eyes, eyes, ["disc_area", "age"]).loc["false positive"]
    assert list(table["p_holm"] < 0.01) == [True, False]


def test_true_probabilities_are_calibrated_whatever_the_cohorts_mix(simulate):
    eyes = simulate(12_000, eyes=1).query("label == 1 or age > 66")
    table = accuracy.calibration(eyes)
    assert table["observed"].to_numpy() == approx(table["predicted"].to_numpy(), abs=0.04)
    assert list(accuracy.calibration_summary(eyes)[1:]) == approx([0, 1], abs=0.08)
    bold = eyes.assign(score=1 / (1 + (1 / eyes.score - 1) ** 2))
    assert accuracy.calibration_summary(bold)["slope"] == approx(0.5, abs=0.04)


def test_a_score_that_only_knows_age_is_chance_once_adjusted(simulate):
    eyes = simulate(600).eval("age = age + 15 * label").eval("score = age + 3 * noise")
    assert roc_auc_score(eyes.label, eyes.score) > 0.8
    area = subgroups.adjusted_roc(eyes, eyes, n_boot=200).summary.loc["auc"]
    assert area["low"] < 0.5 < area["high"] < 0.6
    with pytest.raises(OnhError, match="no ages"):
        subgroups.adjusted_roc(eyes, eyes.drop(columns="age"))


def test_subgroups_lose_no_eye(simulate):
    eyes = simulate()
    eyes.loc[eyes.index[:2], "age"] = np.nan
    table = subgroups.by_column(eyes, eyes, "age")
    assert table[["normal", "glaucoma"]].sum(axis=None) == len(eyes)
    assert table["note"].to_dict().popitem() == ("not known", "only one class")
    young = eyes[eyes.age <= eyes.age.quantile(1 / 3)]
    assert table["auc"].iloc[0] == approx(roc_auc_score(young.label, young.score))


def test_what_failures_do_to_sensitivity():
    scores = pd.DataFrame({"score": [0.1, 0.2, 0.9, 0.3, np.nan], "label": [0, 0, 1, 1, 1]})
    effect = counts.failure_effect(scores.assign(patient=range(5))).loc["sensitivity"]
    assert list(effect) == approx([3, 1, 1 / 2, 1 / 3, 2 / 3])


def test_a_devices_grades_may_be_words():
    grades = ["Within normal limits", " BORDERLINE", "Outside normal limits", None, "2"]
    table = pd.DataFrame({"HRT_MRA": grades, "mrar": 1, "label": 0, "patient": "a"})
    assert columns_of(table, Family.DEVICE_SCORE) == ["HRT_MRA"]
    assert list(device_score(table, "HRT_MRA")) == approx([0, 1, 2, np.nan, 2], nan_ok=True)
