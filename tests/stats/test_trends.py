import numpy as np
import pandas as pd
import pytest
from scipy import stats

from onh_toolkit import OnhError
from onh_toolkit.stats.trends import eye_trends, group_rates, repeatability


def scans(people, sides, days, seed=0):
    """Odd people lose 0.02 a year. People vary in rate much more than their two eyes do."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(people):
        own = rng.normal(-0.02 * (patient % 2), 0.02)
        for eye in sides:
            level, rate = rng.normal(1.5, 0.3), rng.normal(own, 0.008)
            for day in days:
                date = pd.Timestamp("2015-01-01") + pd.Timedelta(days=day)
                rim = level + rate * day / 365.25 + rng.normal(0, 0.01)
                rows.append((patient, eye, date, day / 365.25, ["a", "b"][patient % 2], rim))
    return pd.DataFrame(rows, columns=["patient", "eye", "date", "years", "group", "rim"])


def test_a_trend_is_the_regression_on_each_days_mean():
    table = scans(2, ["OD", "OS"], [0, 0, 0, 200, 900, 1000])
    found = eye_trends(table["rim"].sample(frac=1, random_state=0), table).loc["rim", 1, "OS"]
    days = table.query("patient == 1 and eye == 'OS'").groupby("years")["rim"].mean()
    line = stats.linregress(days.index, days)
    reach = stats.t.ppf(0.975, 2) * line.stderr
    expected = [4, days.index[-1], line.intercept, line.slope, line.slope - reach]
    assert found.tolist() == pytest.approx([*expected, line.slope + reach, line.pvalue])


def test_short_series_get_what_they_allow():
    table = scans(3, ["OD"], [0, 365, 730])
    table.loc[[0, 1, 3], "rim"] = np.nan
    found = eye_trends(table[["rim"]], table)
    assert found["rate"].notna().tolist() == [False, True, True]
    assert found["low"].notna().tolist() == [False, False, True]


def test_repeatability_of_shrout_and_fleiss_ratings():
    ratings = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    )
    visits = pd.DataFrame({"patient": np.repeat(range(6), 4), "eye": "OD", "date": "2020-01-01"})
    found = repeatability(pd.Series(ratings.ravel(), name="m"), visits).loc["m"]
    assert found["icc"] == pytest.approx(0.17, abs=0.005)  # their ICC(1, 1)
    assert found["within_sd"] ** 2 == pytest.approx(6.26, abs=0.005)


def test_limits_of_agreement_are_of_repeats_and_not_of_visits():
    table = scans(20, ["OD"], [0, 7, 900])
    assert repeatability(table["rim"], table).empty
    found = repeatability(table["rim"], table, within_days=10).loc["rim"]
    differences = table["rim"][1::3].to_numpy() - table["rim"][::3].to_numpy()
    limits = differences.mean() + np.array([-1.96, 1.96]) * differences.std(ddof=1)
    assert found[["eyes", "scans", "low", "high"]].tolist() == pytest.approx(
        [20, 40, *limits], 1e-3
    )


def test_in_a_balanced_study_the_mixed_model_is_a_t_test_of_peoples_slopes():
    table = scans(16, ["OD", "OS"], [0, 400, 700, 1500])
    found = group_rates(table["rim"], table, table["group"]).loc["rim"]
    slopes = table.groupby("patient").apply(lambda own: np.polyfit(own["years"], own["rim"], 1)[0])
    test = stats.ttest_ind(slopes[1::2], slopes[::2])
    assert found["rate"][:2].tolist() == pytest.approx([slopes[::2].mean(), slopes[1::2].mean()])
    assert found.loc["b less a", ["low", "high", "p_value"]].tolist() == pytest.approx(
        [*test.confidence_interval(), test.pvalue], rel=0.02
    )
    assert found.loc["a", ["people", "eyes"]].tolist() == [8, 16]


@pytest.mark.parametrize("seed", range(6))
def test_the_groups_errors_add_up_when_no_eye_has_a_rate_of_its_own(seed):
    table = scans(6, ["OD", "OS"], [0, 400, 700, 900], seed).sample(frac=0.8, random_state=seed)
    table["rim"] = np.random.default_rng(seed).normal(size=len(table))
    found = group_rates(table["rim"], table.iloc[:, :3], table["group"]).loc["rim"]
    a, b, gap = (found["high"] - found["rate"]) / stats.t.ppf(0.975, [2, 2, 4])
    assert gap == pytest.approx(np.hypot(a, b), rel=1e-6)


def test_too_few_people_or_a_constant_get_no_rate():
    table = scans(5, ["OD"], [0, 400, 700]).assign(constant=2.0)
    found = group_rates(table[["rim", "constant"]], table, table["group"])
    assert found["rate"].notna().tolist() == [True, False, False, False]


def test_bad_tables_are_named():
    table = scans(1, ["OD"], [0, 400])
    with pytest.raises(OnhError, match="lack date"):
        eye_trends(table["rim"], table.drop(columns="date"))
    with pytest.raises(OnhError, match="'group' is not a column of numbers"):
        eye_trends(table["group"], table)
    with pytest.raises(OnhError, match="not among the visits"):
        eye_trends(table["rim"], table[:1])


def test_monthly_visits_do_not_chain_into_one_session():
    days = np.tile(28 * np.arange(26), 5)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    visits = pd.DataFrame({"patient": np.repeat(list("ABCDE"), 26), "eye": "OD", "date": dates})
    found = repeatability(pd.Series(-days / 28, name="m"), visits, within_days=30).loc["m"]
    assert found[["scans", "within_sd", "bias"]].tolist() == pytest.approx([130, 0.5**0.5, -1])
