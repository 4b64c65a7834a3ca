from dataclasses import replace

import numpy as np
import pytest

import onh_toolkit as onh
from onh_toolkit.datasets import demo_cohort, synthetic_series
from onh_toolkit.plots.change import plot_change, plot_sector_trend


@pytest.fixture(scope="module")
def change(worsening, years):
    return onh.detect_change(worsening, years(6))


def notch(change):
    return np.exp(-((change.x + 0.3) ** 2 + (change.y + 0.6) ** 2) / (2 * 0.22**2))


def test_a_planted_loss_is_found_where_it_is_at_its_rate_and_volume(change):
    core = notch(change) > 0.5
    assert change.flagged and change.p_value < 0.005
    assert change.rate[core].mean() == pytest.approx(0.03 * notch(change)[core].mean(), rel=0.1)
    assert change.significant[core].all()
    assert change.significant[notch(change) < 0.01].mean() < 0.01
    assert change.volume_lost == pytest.approx(0.15 * 2 * np.pi * 0.22**2, rel=0.2)
    assert change.row["fastest_sector"] == "TI" and "inferotemporal" in change.summary
    assert np.diff(change.at(-0.3, -0.6)).mean() == pytest.approx(0.03, rel=0.15)


def test_only_the_dates_give_the_order(change, worsening, years):
    assert onh.detect_change(worsening[::-1], years(6)[::-1]).p_value == change.p_value
    filling = onh.detect_change(worsening[::-1], years(6))
    assert filling.p_value > 0.3 and filling.volume_lost == 0 and not filling.significant.any()


def test_tca_finds_the_same_loss(worsening, years):
    change = onh.detect_change(worsening, years(6), method="tca")
    core = notch(change) > 0.5
    assert change.p_value < 0.05 and change.significant[notch(change) > 0.7].mean() > 0.5
    assert not change.significant[notch(change) < 0.05].any()
    assert change.rate[core].mean() == pytest.approx(0.03 * notch(change)[core].mean(), rel=0.1)
    with pytest.raises(onh.OnhError, match="permutation or tca"):
        onh.detect_change(worsening, years(6), method="sim")


@pytest.mark.parametrize("method", ["permutation", "tca"])
def test_copies_of_one_scan_have_not_changed(worsening, years, method):
    change = onh.detect_change(worsening[:1] * 5, years(5), method)
    assert change.p_value > 0.5 and np.nanmax(np.abs(change.rate)) < 1e-5


@pytest.mark.parametrize("method", ["permutation", "tca"])
def test_repeat_scans_do_not_make_a_short_series_testable(photograph, years, method):
    scans = [photograph(seed, loss=0.1 * (seed // 3)) for seed in range(9)]
    change = onh.detect_change(scans, np.repeat(years(3), 3), method)
    assert np.isnan(change.p_value) and not change.flagged
    assert change.outcome.cause == "too_few" and "3 visits are too few" in change.summary
    assert np.nanmax(change.rate) == pytest.approx(0.1, rel=0.15)
    assert change.significant.any() == (method == "tca")


def test_four_visits_can_be_flagged(photograph, years):
    scans = [photograph(year, loss=0.1 * year) for year in range(4)]
    assert onh.detect_change(scans, years(4)).p_value == pytest.approx(1 / 24 / 0.95)


@pytest.mark.parametrize(
    ("count", "dates", "words"),
    [
        (1, ["2020-01-01"], "only one visit"),
        (2, ["2020-01-01"] * 2, "only one visit"),
        (2, None, "no dates"),
    ],
)
def test_one_visit_or_no_dates_is_said_and_still_drawn(worsening, count, dates, words):
    change = onh.detect_change(worsening[:count], dates)
    assert words in repr(change) and np.isnan([change.p_value, change.volume_lost]).all()
    assert np.isnan(change.rate).all()
    assert sum(trace.type == "heatmap" for trace in plot_change(change).data) == len(change.series)
    assert len(plot_sector_trend(change).data[0].y) == count


def test_holes_and_no_reflectance(worsening, years):
    scans = []
    for row, scan in enumerate(worsening):
        depth = scan.depth.copy()
        depth[5 * row : 5 * row + 6, 10:40] = np.nan
        scans.append(replace(scan, depth=depth, images={}))
    change = onh.detect_change(scans, years(6))
    assert change.flagged and change.series.outline_from == "circle"
    assert change.significant[notch(change) > 0.7].all()


def test_the_figure_rings_the_significant_change(change):
    ring = next(trace for trace in plot_change(change).data if trace.name == "significant")
    assert (np.nanmean(ring.x), np.nanmean(ring.y)) == pytest.approx((-0.3, -0.6), abs=0.15)


def test_the_path_leads_back_to_the_eyes_own_baseline():
    table, scans = demo_cohort(people=16)
    model = onh.SASClassifier(levels=2).fit(scans, table["label"])
    change = onh.detect_change(*synthetic_series(visits=2, rate=0.25, eye="OS"))
    path = change.path(model)
    deepest = np.argmax(path.abnormality)
    assert path.abnormality.max() == pytest.approx(0.25 * change.series.years[-1], rel=0.3)
    assert path.x.flat[deepest] == pytest.approx(change.x.flat[np.nanargmax(change.rate)], abs=0.15)
    assert path.y.flat[deepest] == pytest.approx(change.y.flat[np.nanargmax(change.rate)], abs=0.15)


def test_heights_taken_for_depths_get_no_answer(worsening, years):
    scans = [replace(scan, depth=-scan.depth) for scan in worsening[:4]]
    with pytest.raises(onh.OnhError, match=r"no scan can be used.*inverted"):
        onh.detect_change(scans, years(4))
    one = onh.detect_change([*worsening[:3], scans[3]], years(4))
    assert one.left_out.index.tolist() == ["3"]


def test_scans_may_share_an_id_and_carry_a_thickness_with_holes(worsening):
    thickness = np.where(np.abs(np.arange(64) - 32) < 10, np.nan, np.ones((64, 64)))
    scans = [replace(scan, id="eye", images={"rnfl": thickness}) for scan in worsening[:2]]
    change = onh.detect_change(scans, np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"))
    assert change.series.table.index.tolist() == ["eye [0]", "eye [1]"]
    assert np.isfinite(change.rate[change.series.near_disc]).all()


@pytest.mark.parametrize("course", [[0, 0, 0, 0.1, 0.35, 1], [0, 0, 0, 0, 1, 1], [0] * 5 + [1]])
def test_a_late_loss_has_its_plain_rate_and_is_never_called_stable(photograph, years, course):
    scans = [photograph(seed, loss=0.3 * share) for seed, share in enumerate(course)]
    change = onh.detect_change(scans, years(6))
    core, slope = notch(change) > 0.5, 0.3 * np.polyfit(range(6), course, 1)[0]
    assert change.rate[core].mean() == pytest.approx(slope * notch(change)[core].mean(), rel=0.1)
    assert change.flagged != ("repeat it" in change.summary)
    assert "No significant deepening" not in change.summary


def test_a_broad_loss_in_a_small_field_is_not_taken_for_a_bend():
    scans, dates = synthetic_series()
    rim = np.exp(-(((np.hypot(scans[0].x, scans[0].y[:, None]) - 0.8) / 0.45) ** 2))
    scans[-1] = replace(scans[-1], depth=scans[-1].depth + 0.3 * rim)
    row = onh.detect_change(scans, dates).row
    assert 0.15 < row["last_step"] < 0.3 and 0.018 < row["rate"] < 0.035


def test_a_sector_has_one_rate_in_words_and_in_the_figure(change):
    rate = f"{1000 * change.row['fastest_rate']:.3g} µm a year"
    assert rate in change.summary and f"+{rate}" in plot_sector_trend(change).layout.title.text
    slope = np.polyfit(change.series.years, change.series.deepening["disc"], 1)[0]
    assert change.row["rate"] == pytest.approx(slope)
    assert change.row["half_lost_by"].year == 2018


def test_years_from_baseline_are_not_shown_as_dates(worsening):
    change = onh.detect_change(worsening, range(6))
    assert "by year 3.0" in change.summary
    assert plot_sector_trend(change).data[0].x == pytest.approx(range(6), abs=0.01)


def test_a_bend_and_a_magnification_are_the_cameras(photograph, years):
    scans = [photograph(seed, scale=1.08 if seed > 2 else 1) for seed in range(6)]
    bend = -0.012 * (scans[0].x ** 2 + scans[0].y[:, None] ** 2)
    scans[3:] = [replace(scan, depth=scan.depth + bend) for scan in scans[3:]]
    change = onh.detect_change(scans, years(6))
    assert change.series.table["scale"].tolist() == pytest.approx([1] * 3 + [1.08] * 3, abs=0.004)
    assert not change.flagged and change.sector_rates.abs().max() < 0.002


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("thinning", [0, 0.02])
def test_against_the_membrane_drift_is_no_change_but_even_thinning_is(
    photograph, years, thinning, upright
):
    scans, rng = [], np.random.default_rng(0)
    for year in range(5):
        scan = photograph(year, 0.05j * year, spacing=(0.07, 0.06) if upright else (0.06, 0.06))
        drift = 0.07 * np.cos(2 * (scan.x if upright else scan.y[:, None]) + rng.uniform(0, 6))
        membrane = np.full(scan.depth.shape, 0.8) + drift
        depth = scan.depth + drift + thinning * year
        scans.append(replace(scan, depth=depth, layers={"bm": membrane}))
    change = onh.detect_change(scans, years(5))
    assert change.row["levelled_on"] == "membrane" and change.flagged == (thinning > 0)
    assert change.sector_rates.tolist() == pytest.approx([thinning] * 7, abs=0.002)


def with_rim_loss(scan, losses):
    """Deepen the rim by the first loss, and its lower half by the second more."""
    rim = np.exp(-(((np.hypot(scan.x, scan.y[:, None]) - 0.6) / 0.45) ** 2))
    return replace(scan, depth=scan.depth + rim * (losses[0] + losses[1] * (scan.y[:, None] < 0)))


@pytest.mark.parametrize("course", [[0.02, 0, 1, 0.98], [0.02, 0, 0.5, 1]])
def test_a_loss_before_the_last_of_four_visits_is_not_its_noise(photograph, years, course):
    scans = [
        with_rim_loss(photograph(seed), share * np.array([0.25, 0.05]))
        for seed, share in enumerate(course)
    ]
    change = onh.detect_change(scans, years(4))
    assert change.flagged or change.row["last_step"] > 0.15


def test_one_quiet_step_does_not_make_a_slight_one_stand_out(photograph, years):
    scans = [photograph(0), photograph(1), with_rim_loss(photograph(2), [0, 0.06])]
    change = onh.detect_change(scans, years(3))
    assert change.series.visit_means.iloc[-1].max() > 0.04 and np.isnan(change.row["last_step"])
