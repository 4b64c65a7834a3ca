from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import onh_toolkit as onh
from onh_toolkit.change.frame import Motion
from onh_toolkit.datasets import synthetic_eye, synthetic_series
from onh_toolkit.errors import ScanError

motions = st.builds(
    Motion,
    st.complex_numbers(max_magnitude=1),
    st.complex_numbers(min_magnitude=0.8, max_magnitude=1.2),
)


def register_series(scans, dates=None):
    return onh.detect_change(scans, dates).series


@given(motions, motions, st.complex_numbers(max_magnitude=3))
def test_motions_compose_and_invert(first, second, point):
    assert second.after(first)(point) == pytest.approx(second(first(point)), abs=1e-9)
    assert first.inverse()(first(point)) == pytest.approx(point, abs=1e-9)


@pytest.mark.parametrize("light", [True, False])
def test_shift_turn_offset_and_tilt_are_recovered_despite_a_loss(photograph, years, light):
    truth = [(0j, 0), (0.13 - 0.07j, 2.4), (-0.6 + 0.45j, -11), (0.02j, 0.5)]
    planes = [(0, 0, 0), (0.2, 0.03, -0.02), (-0.4, -0.1, 0.05), (0.1, 0, 0)]
    scans = [
        photograph(seed, *motion, plane, loss=0.08 * seed, light=light)
        for seed, (motion, plane) in enumerate(zip(truth, planes, strict=True))
    ]
    table = register_series(scans, years(4)).table
    shifts, turns = np.transpose(truth)
    assert np.abs(table["shift_x"] + 1j * table["shift_y"] - shifts).max() < 0.06 / 5
    assert np.abs(table["turn"] - turns).max() < 0.3
    assert table[["offset", "tilt_x", "tilt_y"]].to_numpy() == pytest.approx(
        np.array(planes), abs=0.003
    )
    assert table["likeness"].between(0.6, 1).all()
    assert table["residual"].between(0.008, 0.025).all()


def test_fine_texture_does_not_mislead_the_search():
    table = register_series(*synthetic_series(4)).table
    assert table["likeness"].min() > 0.95


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"person": 1}, "mismatch"),
        ({"person": 1, "light": False}, "mismatch"),
        ({"eye": "OS"}, "other_eye"),
        ({"modality": "oct"}, "other_device"),
        ({"spacing": (0.09, 0.09)}, "other_device"),
    ],
)
def test_a_wrong_scan_is_named_and_left_out(photograph, years, position, odd, cause):
    scans = [photograph(seed, 0.05j * seed) for seed in range(3)]
    scans.insert(position, photograph(9, id="odd", **odd))
    series = register_series(scans, years(4))
    assert series.table["cause"].loc[lambda causes: causes != ""].to_dict() == {"odd": cause}
    assert len(series) == 3
    assert series.table["shift_y"].dropna().tolist() == pytest.approx([0, 0.05, 0.1], abs=0.01)


def test_a_left_eye_filed_as_right_is_a_mismatch(photograph, years):
    scans = [photograph(seed) for seed in range(3)]
    scans[1] = onh.Scan.from_arrays(scans[1].depth[:, ::-1], scans[1].spacing, "OD", "hrt")
    assert register_series(scans, years(3)).table["cause"].tolist() == ["", "mismatch", ""]


def test_a_noisy_scan_of_the_same_eye_is_kept(photograph, years):
    scans = [photograph(seed, light=False) for seed in range(4)]
    noise = np.random.default_rng(0).normal(0, 0.08, scans[0].depth.shape)
    scans[3] = replace(scans[3], depth=scans[3].depth + noise)
    assert len(register_series(scans, years(4))) == 4


def test_scans_are_sorted_into_days_and_bad_ones_keep_their_rows(photograph):
    scans = [photograph(seed, id=f"s{seed}") for seed in range(5)]
    scans[4] = replace(scans[4], depth=scans[4].depth * np.nan)
    dates = ["25/03/2021 16:00", "01/02/2020", "25/03/2021 09:00", None, "01/01/2019"]
    series = register_series(scans, pd.Series(dates, [scan.id for scan in scans])[::-1])
    assert series.table["visit"].fillna(0).tolist() == [2, 1, 2, 0, 0]
    assert series.table["status"].tolist() == ["ok", "ok", "ok", "excluded", "failed"]
    assert series.table.loc["s3", "cause"] == "no_date"
    assert series.years.tolist() == pytest.approx([0, 418 / 365.25])


def test_dates_with_shuffled_row_numbers_go_by_position(photograph):
    dates = pd.Series(["2020-01-01", "2021-01-01"], index=[1, 0])
    assert register_series([photograph(0), photograph(1)], dates).table["visit"].tolist() == [1, 2]


def test_bad_input_is_refused_in_words(photograph):
    scan = photograph(0)
    with pytest.raises(onh.OnhError, match="2 scans but 1 dates"):
        register_series([scan, scan], ["2020-01-01"])
    with pytest.raises(onh.OnhError, match="may be 2 January 2020 or 1 February 2020"):
        register_series([scan], ["01/02/2020"])
    with pytest.raises(onh.OnhError, match="1 to 200 scans, not 201"):
        register_series([scan] * 201)
    with pytest.raises(ScanError, match="no scan can be used: too many holes"):
        register_series([replace(scan, depth=scan.depth * np.nan)])


def test_visits_share_one_outline_which_one_that_jumps_cannot_move(photograph, years):
    circle = 0.8 * np.exp(1j * np.linspace(0, 2 * np.pi, 36, endpoint=False))
    edges = [circle, 0.5 * circle + 0.4, circle + 0.3j, None]
    scans = [
        photograph(
            seed, 0.15j * seed, outline=None if edge is None else np.c_[edge.real, edge.imag]
        )
        for seed, edge in enumerate(edges)
    ]
    series = register_series(scans, years(4))
    assert series.outline_from == "user"
    assert np.hypot(*series.outline.T) == pytest.approx(0.8, abs=0.01)
    assert series.scans[3].outline.mean(axis=0) == pytest.approx([0, 0.45], abs=0.01)
    assert onh.measure_disc(series.scans)["disc_area"].tolist() == pytest.approx(
        [2.01] * 4, abs=0.03
    )


def test_a_visit_is_laid_on_the_first_with_all_its_channels(photograph, years):
    scans = [photograph(0), photograph(1, 0.3, 4, (0.5, 0.1, 0))]
    laid = register_series(scans, years(2)).scan(-1)
    assert np.nanstd(laid.depth - scans[0].depth) < 0.025
    assert np.nanmean(laid.depth - scans[0].depth) == pytest.approx(0, abs=0.003)
    assert np.isnan(laid.depth[:, -3:]).mean() > 0.9  # which the second scan did not see
    assert np.nanmean(np.abs(laid.reflectance / scans[0].reflectance - 1)) < 0.08


@pytest.mark.parametrize("scale", [0.82, 1.25])
def test_a_great_magnification_is_recovered_in_a_wide_field(years, scale):
    scan = synthetic_eye(1, shape=(96, 96), field_mm=6)[0]
    larger = replace(scan, spacing=(scale * scan.pixel_mm,) * 2)
    table = register_series([scan, scan, larger, larger], years(4)).table
    assert table["scale"].tolist() == pytest.approx([1, 1, scale, scale], abs=0.005)


@pytest.mark.parametrize("field_mm", [6, 8])
def test_failed_matches_are_named_even_if_they_are_the_most(years, field_mm):
    scan = synthetic_eye(3, shape=(96, 96), field_mm=field_mm)[0]
    depth, light = (
        ndimage.affine_transform(image, [1 / 1.45] * 2, 47.5 * (1 - 1 / 1.45))
        for image in (scan.depth, scan.reflectance)
    )
    larger = replace(scan, depth=depth, images={"reflectance": light})
    table = register_series([scan, scan, larger, larger], years(4)).table
    assert table["cause"].eq("mismatch").tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
