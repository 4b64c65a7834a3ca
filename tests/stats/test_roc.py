from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.integrate import quad
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.stats.multitest import multipletests

from onh_toolkit import OnhError, roc_analysis
from onh_toolkit.stats.inference import holm, proportion
from onh_toolkit.stats.resampling import Staircase, draws
from onh_toolkit.stats.roc import compare_methods


def estimates(y, scores, **options):
    return roc_analysis(y, scores, n_boot=20, **options).summary["estimate"].to_numpy()


@pytest.mark.parametrize(
    ("column", "expected", "delong"),
    [
        ("abrg", [0.758486, 0.194155, 0.316327], [0.690356, 0.826616]),
        ("tmg", [0.817940, 0.410416, 0.568367], [0.760307, 0.875574]),
        ("varg", [0.127030, 0, 0], [0.077720, 0.176341]),
    ],
)
def test_agrees_with_r_proc(real_data, column, expected, delong):
    table = pd.read_csv(real_data / "GlaucomaM.csv")
    summary = roc_analysis(table["Class"] == "glaucoma", table[column]).summary
    assert list(summary["estimate"]) == approx(expected, abs=1e-6)
    assert list(summary.loc["auc", ["low", "high"]]) == approx(delong, abs=0.01)


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 1000]), st.sampled_from([0.1, 0.15, 0.5]))
def test_every_resample_agrees_with_scikit_learn(seed, levels, limit):
    rng = np.random.default_rng(seed)
    y = np.arange(60) % 2
    scores, people = rng.integers(levels, size=60) + y * levels // 3, np.arange(60) // 3
    weights = next(draws(np.zeros(20, int), 3, seed))
    ours = Staircase(y, scores, people, 20).statistics(weights, limit, [limit])
    for (area, partial, sensitivity), weight in zip(ours.T, weights[people].T, strict=True):
        assert area == approx(roc_auc_score(y, scores, sample_weight=weight))
        mcclish = roc_auc_score(y, scores, sample_weight=weight, max_fpr=limit)
        assert partial == approx(limit / 2 + (2 * mcclish - 1) * (1 - limit / 2))
        fpr, tpr, _ = roc_curve(y, scores, sample_weight=weight)
        assert sensitivity == approx(np.interp(limit + 1e-12, fpr, tpr))


def test_the_direction_is_never_taken_from_the_data(simulate):
    eyes, rng = simulate(), np.random.default_rng(0)
    assert estimates(eyes.label, -eyes.cup)[0] == approx(1 - estimates(eyes.label, eyes.cup)[0])
    noise = [estimates(np.arange(30) % 2, rng.normal(size=30))[0] for _ in range(200)]
    assert np.mean(noise) == approx(0.5, abs=0.02)


def test_a_constant_score_is_chance_on_a_named_scale():
    roc = roc_analysis(np.arange(40) % 2, np.ones(40))
    assert list(roc.summary["estimate"]) == approx([0.5, 0.075, 0.15])
    assert "divided by 0.15" in repr(roc)
    assert "divided by 0.15" in roc._repr_html_()
    assert "too narrow" in roc.scale  # the range holds 3 of the 20 normal people
    assert "too narrow" not in roc_analysis(np.arange(140) % 2, np.ones(140), n_boot=2).scale


def test_tiny_and_infinite_scores_keep_their_area(simulate):
    eyes = simulate()
    stretched = eyes.cup.mask(eyes.cup == eyes.cup.max(), np.inf)
    assert estimates(eyes.label, eyes.cup * 1e-12) == approx(estimates(eyes.label, stretched))


def test_entering_each_eye_twice_or_reordering_changes_nothing(simulate):
    once = simulate()
    twice = pd.concat([once, once]).sample(frac=1, random_state=0)
    first, second = (roc_analysis(t.label, t.cup, t.patient, 500) for t in (once, twice))
    pd.testing.assert_frame_equal(first.summary, second.summary)
    pd.testing.assert_frame_equal(first.band, second.band)


def binormal(fpr):
    """The true ROC curve of `simulate`'s cup."""
    return norm.cdf(1.5 + norm.ppf(fpr))


def test_intervals_cover_the_truth_with_fellow_eyes(simulate):
    truth = [norm.cdf(1.5 / 2**0.5), quad(binormal, 0, 0.15)[0] / 0.15, binormal(0.15)]
    misses = []
    for seed in range(1000):
        eyes = simulate(80, seed)
        summary = roc_analysis(eyes.label, eyes.cup, eyes.patient, 300, seed).summary
        misses.append([truth < summary["low"], summary["high"] < truth])
    assert np.mean(misses, axis=0).sum(axis=0) == approx([0.05] * 3, abs=0.02)
    assert np.mean(misses, axis=0).max() < 0.04


def test_the_partial_area_errs_on_both_sides_when_glaucoma_is_often_plain():
    """As with real scores, most eyes with glaucoma outscore every normal one."""
    rng, y = np.random.default_rng(0), np.arange(400) >= 80
    truth, misses = 0.7 + 0.3 * 0.075, []
    for seed in range(500):
        scores = rng.random(400) + y * (rng.random(400) < 0.7)
        _, low, high = roc_analysis(y, scores, None, 200, seed).summary.loc["partial_auc"]
        misses.append([truth < low, high < truth])
    assert np.mean(misses, axis=0) == approx([0.025, 0.025], abs=0.018)


def test_perfect_separation_in_a_few_eyes_is_not_certainty():
    summary = roc_analysis([0] * 8 + [1] * 8, range(16)).summary
    assert (summary["estimate"] == 1).all()
    assert (summary["low"] < 0.7).all()


def test_the_band_covers_the_true_curve_and_is_no_wider_than_it_needs(simulate):
    rates, covered, bands = np.array([0.15, 0.3, 0.5]), [], []
    for seed in range(100):
        eyes = simulate(120, seed)
        roc = roc_analysis(eyes.label, eyes.cup, eyes.patient, 2)
        bands.append(band := roc.band.loc[rates])
        covered.append((band["low"] < binormal(rates)) & (binormal(rates) < band["high"]))
    assert np.mean(covered) == approx(0.95, abs=0.04)
    estimate, low, high = np.array(bands).T
    assert np.mean(high - low, axis=1) == approx(2 * 1.96 * estimate.std(axis=1), rel=0.25)
    fpr, tpr, _ = roc_curve(eyes.label, eyes.cup, drop_intermediate=False)
    assert roc.curve.to_numpy() == approx(np.column_stack([fpr, tpr]))


def test_undiagnosed_eyes_are_left_out_and_unscored_ones_counted():
    roc = roc_analysis([0, 0, 1, 1, 1, -1], [1, 2, 3, 4, np.nan, 0])
    assert roc.summary.at["auc", "estimate"] == 1
    assert roc.counts == {"normal": 2, "glaucoma": 2, "people": 4, "unscored": 1}


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1, 1, 1], {}, "only one class"),
        ([0, 1, 1, 1], {}, "too few eyes"),
        ([0, 0, 1, 1], {"groups": list("aabb")}, "too few eyes"),
        ([0, 0, 2, 2], {}, "a label must be"),
        ([0, 0, 1], {}, "4 eyes"),
        ([0, 0, 1, 1], {"groups": ["a", None, "b", "c"]}, "patient is missing in row 1"),
        ([0, 0, 1, 1], {"specificity": 85}, "such as 0.85"),
        ([0, 0, 1, 1], {"n_boot": 10**9}, "n_boot"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(OnhError, match=message):
        roc_analysis(y, [1, 2, 3, 4], **options)


def test_differences_are_paired_on_the_eyes_that_both_scored(simulate):
    eyes = simulate()
    near = (eyes.cup + 0.1 * eyes.noise).mask(np.arange(len(eyes)) < 30)
    scores = {"cup": eyes.cup, "near": near, "noise": eyes.noise, "same": eyes.cup * 2}
    result = compare_methods(eyes.label, scores, eyes.patient, 1000)
    close, both = result.differences.loc["cup", "near"], near.notna()
    areas = [roc_auc_score(eyes.label[both], score[both]) for score in (eyes.cup, near)]
    assert (close.eyes, close.auc) == approx((210, areas[0] - areas[1]))
    assert [close.first_auc, close.second_auc] == approx(areas)
    alone = result.table.loc["cup"]
    assert close.auc_high - close.auc_low < (alone.auc_high - alone.auc_low) / 4
    assert result.differences.at[("cup", "noise"), "auc_p_holm"] < 0.001
    assert result.differences.at[("cup", "same"), "auc_p"] == 1


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_agrees_with_statsmodels(p):
    corrected = holm(pd.Series([*p, np.nan]))
    with mock.patch("gc.collect"):  # which statsmodels calls each time, for 0.2 s
        assert list(corrected[:-1]) == approx(multipletests(p, method="holm")[1])
    assert np.isnan(corrected.iloc[-1])


@pytest.mark.parametrize("hits", [0, 150, 390])
def test_a_proportion_of_independent_eyes_gets_wilsons_interval(hits):
    ours = proportion(np.arange(400) < hits, np.arange(400))
    wilson = binomtest(hits, 400).proportion_ci(method="wilson")
    assert [ours["low"], ours["high"]] == approx(list(wilson), abs=3e-4)
