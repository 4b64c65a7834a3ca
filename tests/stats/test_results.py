"""Results by person, by place and by stage, and what a score adds."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import roc_auc_score

from onh_toolkit import OnhError
from onh_toolkit.stats.added import ALONE, added_value
from onh_toolkit.stats.counts import flow
from onh_toolkit.stats.fellows import asymmetry, by_person
from onh_toolkit.stats.maps import compare_places, share_lost
from onh_toolkit.stats.severity import against_field, by_severity


def test_a_person_has_their_worse_eyes_mean_score():
    scans = pd.DataFrame(
        {
            "patient": list("AAABBC"),
            "eye": ["OD", "OD", "OS", "OD", "OS", "OD"],
            "score": [0.9, 0.5, 0.6, 0.2, 0.99, np.nan],
            "label": [0, 0, 1, 0, -1, 1],
        }
    )
    people = by_person(scans.drop(columns="eye"), scans)
    assert list(people["score"]) == approx([0.7, 0.2, np.nan], nan_ok=True)
    assert list(people["label"]) == [1, 0, 1]


def test_asymmetry_pairs_the_scans_of_one_visit():
    scans = pd.DataFrame(
        {
            "patient": list("AAAAAB"),
            "eye": ["OD", "OS", "OD", "OS", "OD", "OS"],
            "date": ["2020-01-01", "2022-01-09", "2022-01-01", "2020-01-01", "2024-01-01", None],
            "r0": [1, 20, 3, 5, 7, 9],
            "label": 1,
        }
    )
    gaps = asymmetry(scans, ["r0"])["r0_asymmetry"]
    assert list(gaps) == approx([4, 17, 17, 4, np.nan, np.nan], nan_ok=True)
    with pytest.raises(OnhError, match="nobody has both eyes"):
        asymmetry(scans[4:], ["r0"])


def test_places_are_tested_as_scipy_does_on_each_persons_mean(simulate):
    eyes = simulate(24).eval("weak = noise + 0.8 * label")
    values = eyes[["cup", "weak", "noise"]]
    table = compare_places(values, eyes["label"], eyes["patient"], 9999)
    normal, glaucoma = (values[eyes.label == n].groupby(eyes.patient).mean() for n in (0, 1))

    def welch(a, b, axis=0):
        return stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic

    assert list(table["t"]) == approx(list(welch(glaucoma, normal)), 1e-4)
    rng, people = np.random.default_rng(1), np.vstack([normal, glaucoma])
    dealt = people[rng.permuted(np.tile(np.arange(24), (4000, 1)), axis=1)]
    largest = np.abs(welch(dealt[:, :12], dealt[:, 12:], 1)).max(axis=1)
    expected = [np.mean(largest >= abs(t)) for t in table["t"]]
    assert list(table["p_corrected"]) == approx(expected, abs=0.025)
    interval = stats.ttest_1samp(normal["cup"], 0).confidence_interval()
    assert list(table.loc["cup", ["normal_low", "normal_high"]]) == approx(interval, 1e-4)
    interval = stats.ttest_ind(
        glaucoma["cup"], normal["cup"], equal_var=False
    ).confidence_interval()
    assert list(table.loc["cup", ["difference_low", "difference_high"]]) == approx(interval, 1e-4)


def test_the_share_lost_has_the_interval_of_a_bootstrap_of_people(simulate):
    eyes = simulate(200).eval("width = 5 + rim")
    row = share_lost(eyes[["width"]], eyes["label"], eyes["patient"]).loc["width"]
    groups = [eyes[eyes.label == n].groupby("patient")["width"].mean() for n in (0, 1)]

    def lost(normal, glaucoma, axis=0):
        return 1 - np.mean(glaucoma, axis) / np.mean(normal, axis)

    interval = stats.bootstrap(groups, lost, random_state=0).confidence_interval
    assert list(row[["lost", "lost_low", "lost_high"]]) == approx(
        [lost(*groups), *interval], abs=0.003
    )


def test_no_pixel_is_marked_more_often_than_5_percent_with_alike_scans():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    marked = 0
    for _ in range(100):
        maps = rng.exponential(size=(30, 60))[patient] + 0.1 * rng.normal(size=(120, 60))
        table = compare_places(pd.DataFrame(maps), (patient < 8).astype(int), patient, 199)
        marked += table["p_corrected"].min() <= 0.05
    assert 1 <= marked <= 10


def test_the_correlation_with_the_field_is_spearmans_and_counts_people(simulate):
    eyes = simulate().eval("MD = -4 * cup + 3 * noise")
    row = against_field(eyes, eyes).loc["all"]
    assert row["rho"] == approx(stats.spearmanr(eyes.score, eyes.MD).statistic)
    twice = pd.concat([eyes, eyes.rename("again {}".format)])
    assert against_field(twice, twice).at["all", "rho_low"] == approx(row["rho_low"])


def test_the_correlations_interval_covers_the_truth():
    rng, truth, covered = np.random.default_rng(0), 6 / np.pi * np.arcsin(0.6 / 2), 0
    for _ in range(100):
        score, md = np.repeat(rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 50), 2, 0).T
        eyes = pd.DataFrame({"score": score, "md": md, "label": 0, "patient": np.arange(100) // 2})
        row = against_field(eyes, eyes).loc["all"]
        covered += row["rho_low"] < truth < row["rho_high"]
    assert 90 <= covered <= 99


def test_each_stage_is_judged_against_all_the_normal_eyes(simulate):
    eyes = simulate().eval("md = -6 * cup")
    eyes.loc[eyes.index[2], "md"] = np.nan
    table = by_severity(eyes, eyes, n_boot=50)
    assert table["glaucoma"].sum() == eyes.label.sum()
    early = eyes.query("label == 0 or md >= -6")
    assert table["auc"].iloc[0] == approx(roc_auc_score(early.label, early.score))
    assert table["auc"].dropna().is_monotonic_increasing
    with pytest.raises(OnhError, match="no visual fields"):
        by_severity(eyes, eyes.rename(columns={"md": "vfi"}))
    with pytest.raises(OnhError, match="a loss must be negative"):
        by_severity(eyes, eyes.assign(md=-eyes["md"]))


def test_only_a_score_with_news_adds_to_the_measures(simulate):
    eyes = simulate(300)
    scores = {"news": eyes["score"], "the same": np.exp(-eyes["rim"])}
    table = added_value(scores, eyes, ["rim"], folds=5, n_boot=300)
    assert table.at[ALONE, "auc"] == approx(roc_auc_score(eyes.label, -eyes.rim), abs=0.01)
    assert table.at["news", "gain_low"] > 0.05
    assert abs(table.at["the same", "gain"]) < 0.002


def test_a_gain_is_reckoned_on_the_eyes_that_have_the_score(simulate):
    eyes = simulate()
    scores = {"some": eyes["score"].where(eyes["noise"] > -0.5)}
    row = added_value(scores, eyes, ["rim"], folds=3, n_boot=20).loc["some"]
    assert row["auc"] - row["auc_without"] == approx(row["gain"])


def test_each_cause_of_failure_has_its_own_words_in_the_flow():
    causes = ["", "no_disc", "no_disc", "unusable", "holes", "novel"]
    eyes = pd.DataFrame({"cause": causes, "status": ["ok"] + ["failed"] * 5, "manual": False})
    counts = flow(eyes.assign(label=0, patient=range(6)))["all"]
    assert counts[counts > 0].to_dict() == {
        "Listed": 6,
        "File missing or unusable": 1,
        "No optic disc found in the image": 2,
        "Too many missing pixels": 1,
        "Refused by another check": 1,
        "Measured": 1,
    }
