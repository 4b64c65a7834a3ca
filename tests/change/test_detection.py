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
    assert change.p_value < 0.05 and change.significant[core].mean() > 0.5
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
    assert onh.detect_change(scans, years(4)).p_value == pytest.approx(1 / 24)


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
    change = onh.detect_change(scans, years(4))
    assert (
        change.outcome.cause == "inverted" and np.isnan([change.p_value, *change.rate.flat]).all()
    )
    one = onh.detect_change([*worsening[:3], scans[3]], years(4))
    assert one.left_out.index.tolist() == ["3"]


def test_scans_may_share_an_id_and_carry_a_thickness_with_holes(worsening):
    thickness = np.where(np.abs(np.arange(64) - 32) < 10, np.nan, np.ones((64, 64)))
    scans = [replace(scan, id="eye", images={"rnfl": thickness}) for scan in worsening[:2]]
    change = onh.detect_change(scans, np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"))
    assert change.series.table.index.tolist() == ["eye [0]", "eye [1]"]
    assert np.isfinite(change.rate[change.series.near_disc]).all()
