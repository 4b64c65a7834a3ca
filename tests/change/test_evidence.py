import itertools

import numpy as np
import pytest
from scipy import ndimage, stats

from onh_toolkit.change.evidence import contrasts, rank, visit_noise, weigh_evidence
from onh_toolkit.change.frame import Frame
from onh_toolkit.change.tca import confirmed

FRAME = Frame(36, 36, 0.095)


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
        [weigh_evidence(FRAME, noise(seed, sizes), np.array(years), 0j)[0] for seed in range(150)]
    )
    assert np.mean(p_values < 0.05) < 0.08
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.02
    assert np.mean(p_values < 0.5) > 0.2


def test_no_more_orders_of_any_series_are_flagged_than_the_level_allows():
    depth = noise(0, [1, 5, 1, 2]) ** 3 + np.arange(4)[:, None, None] * (np.abs(FRAME.points) < 0.6)
    orders = itertools.permutations([0.0, 0.5, 1, 7])
    p_values = np.sort([weigh_evidence(FRAME, depth, np.array(each), 0j)[0] for each in orders])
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


def test_each_visits_noise_is_recovered_whatever_its_disc_has_lost():
    sizes, frame = np.array([1, 1, 2, 1, 3, 1.5]), Frame(192, 192, 0.09)
    depth = np.random.default_rng(0).normal(0, 0.01, (6, 192, 192)) * sizes[:, None, None]
    depth[3] += 0.3 * (np.abs(frame.points) < 0.9)
    found = visit_noise(frame, depth, 0j)
    assert found / found.mean() == pytest.approx(sizes / sizes.mean(), rel=0.1)


@pytest.mark.parametrize(("rate", "flagged"), [(0.002, False), (0.006, True)])
def test_ageing_is_not_flagged_however_long_the_series(rate, flagged):
    years, rim = np.arange(30.0), np.exp(-(((np.abs(FRAME.points) - 0.8) / 0.3) ** 2))
    depth = noise(0, [0.5] * 30) + rate * years[:, None, None] * rim
    assert (weigh_evidence(FRAME, depth, years, 0j)[0] < 0.05) == flagged


def test_a_superpixel_is_tested_as_by_an_analysis_of_variance():
    before, after = np.random.default_rng(0).normal([[[0]], [[100]]], 100, (2, 3, 500))
    expected = (stats.f_oneway(before, after).pvalue < 0.05) & (after.mean(0) > before.mean(0))
    assert (confirmed(np.vstack([before, after]), np.repeat([0, 1], 3)) == expected).all()
    assert expected.any()


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("course", "marked"), [([0, 0, 0, 0, 0, 1], False), ([0, 0, 1, 1, 1, 1], True)]
)
def test_tca_marks_a_hollow_only_once_it_is_confirmed(course, marked, repeats):
    visits = np.repeat(range(6), repeats)
    values = np.random.default_rng(0).normal(np.take(course, visits), 0.05, (200, len(visits))).T
    assert confirmed(values, visits).mean() == pytest.approx(float(marked), abs=0.05)
