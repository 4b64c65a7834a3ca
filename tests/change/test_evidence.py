import itertools

import numpy as np
import pytest
from scipy import ndimage, stats

from onh_toolkit.change.evidence import contrasts, rank, visit_noise, weigh_evidence
from onh_toolkit.change.frame import Frame
from onh_toolkit.change.tca import deepened, examinations

FRAME = Frame((36, 36), 0.095)


def noise(seed, sizes):
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.normal(size=(len(sizes), 36, 36)), (0, 2, 2), mode="wrap")
    return (0.1 * smooth + rng.normal(0, 0.015, smooth.shape)) * np.reshape(sizes, (-1, 1, 1))


@pytest.mark.parametrize(
    ("years", "sizes"),
    [([0, 1, 2, 3, 4, 5], [1] * 6), ([0, 0.2, 0.5, 1, 6], [1, 1, 1, 1.5, 4])],
    ids=["even", "a late and noisy last visit"],
)
def test_stable_eyes_have_p_values_no_smaller_than_uniform(years, sizes):
    p_values = np.array(
        [
            weigh_evidence(FRAME, noise(seed, sizes), np.array(years), 0j).p_value
            for seed in range(150)
        ]
    )
    assert np.mean(p_values < 0.05) < 0.08
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.02
    assert np.mean(p_values < 0.5) > 0.2


def test_no_more_orders_of_any_series_are_flagged_than_the_level_allows():
    depth = noise(0, [1, 5, 1, 2]) ** 3 + np.arange(4)[:, None, None] * (np.abs(FRAME.points) < 0.6)
    orders = itertools.permutations([0.0, 0.5, 1, 7])
    p_values = np.sort(
        [weigh_evidence(FRAME, depth, np.array(each), 0j).p_value for each in orders]
    )
    assert (p_values >= np.arange(1, 25) / 24 - 1e-9).all()


def test_contrasts_are_weighted_slopes():
    years, sizes = np.array([0, 1, 2.5, 4]), np.array([1, 2, 0.5, 1.5])
    values = np.array([0.3, -1, 2, 4])
    (slope, _), covariance = np.polyfit(years, values, 1, w=1 / sizes, cov="unscaled")
    observed, reordered, rotated = contrasts(years, sizes)
    assert observed @ (values / sizes) == pytest.approx(slope / np.sqrt(covariance[0, 0]))
    assert len(reordered) == 23
    assert rotated @ (1 / sizes) == pytest.approx(0, abs=1e-9)


def test_rank_counts_ties_and_the_observed_value():
    assert rank(2.0, np.array([1, 2 - 1e-9, 3])) == 3 / 4


def test_each_visits_noise_is_recovered():
    sizes = np.array([1, 1, 2, 1, 4, 1.5])
    values = np.random.default_rng(0).normal(size=(6, 5000)) * sizes[:, None]
    found = visit_noise(values - values.mean(axis=0))
    assert found / found[0] == pytest.approx(sizes, rel=0.06)


def test_a_superpixel_is_tested_as_by_an_analysis_of_variance():
    before, after = np.random.default_rng(0).normal([[[0]], [[1]]], 1, (2, 3, 500))
    expected = (stats.f_oneway(before, after).pvalue < 0.05) & (after.mean(0) > before.mean(0))
    assert (deepened(before, after) == expected).all()
    assert expected.any()


@pytest.mark.parametrize(
    ("visits", "before", "after"),
    [
        ([0, 0, 1, 2, 2], [0, 1], [3, 4]),
        (range(7), [0, 1, 2], [4, 5, 6]),
        (range(5), [0, 1], [3, 4]),
    ],
)
def test_baseline_and_follow_up(visits, before, after):
    found = examinations(np.array(visits))
    assert [np.flatnonzero(each).tolist() for each in found] == [before, after]
