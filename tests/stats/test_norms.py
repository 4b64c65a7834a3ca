import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from onh_toolkit.stats.norms import grades, percentiles


def eyes(count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.uniform(30, 80, count), "area": rng.normal(2, 0.4, count)})
    rim = 0.45 - 0.0013 * table["age"] - 0.04 * table["area"] + rng.normal(0, 0.04, count)
    return table.assign(mrw=rim, label=np.arange(count) % 3 - 1, patient=np.arange(count))


def placed(table, covariates=("age", "area")):
    columns = table[list(covariates)]
    return percentiles(table[["mrw"]], table["label"], table["patient"], columns)["mrw"]


def test_percentiles_are_statsmodels_prediction_limits_without_the_person():
    table = eyes(60)
    design, found = sm.add_constant(table[["age", "area"]]), placed(table)
    for row in range(6):
        others = (table["label"] == 0) & (table["patient"] != row)
        line = sm.OLS(table["mrw"][others], design[others]).fit()
        expected = line.get_prediction(design.loc[[row]])
        t = (table["mrw"][row] - expected.predicted_mean) / expected.se_obs
        assert found[row] == pytest.approx(100 * stats.t.cdf(t, line.df_resid).item())


def test_no_eye_is_judged_by_its_fellow_and_more_scans_give_a_person_no_more_weight():
    table = eyes(60)
    fellow = table.loc[[1]].assign(mrw=0.05)
    assert placed(pd.concat([table, fellow], ignore_index=True))[1] == pytest.approx(
        placed(table)[1]
    )
    thrice = pd.concat([table, *[table.loc[[1]]] * 2], ignore_index=True)
    np.testing.assert_allclose(placed(thrice)[:60], placed(table))


def test_healthy_eyes_are_flagged_as_often_as_stated():
    share = grades(placed(eyes(4000).assign(label=0)).to_frame())["mrw"].value_counts(
        normalize=True
    )
    assert share[1] == pytest.approx(0.04, abs=0.01)
    assert share[2] == pytest.approx(0.01, abs=0.005)


def test_an_eye_is_adjusted_for_what_is_known_of_it():
    table = eyes(90)
    table.loc[0, "age"] = table.loc[2, "mrw"] = np.nan
    found = placed(table)
    assert found[0] == pytest.approx(placed(table, ["area"])[0])
    assert found.isna().tolist() == (table.index == 2).tolist()
    np.testing.assert_allclose(placed(table.assign(age=np.nan)), placed(table, ["area"]))
    np.testing.assert_allclose(placed(table.assign(age=50.0)), placed(table, ["area"]))


def test_too_few_healthy_people_give_no_percentile():
    assert placed(eyes(27)).isna().all()
    assert placed(eyes(30).assign(label=1)).isna().all()
