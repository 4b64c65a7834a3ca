from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, least_squares

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.eye.topography import centred_axis
from onh_toolkit.surface.model import PARAMETERS, derivatives, mean_params, model_surface

NORMAL = mean_params("normal") | {"x0": -0.1, "y0": 0.05}


def paper_surface(p, x, y):
    """The paper's equation as it is printed."""
    u, v = x - p["x0"], y[:, None] - p["y0"]
    cup = p["zm"] / (1 + np.exp((np.hypot(u, v) - p["r0"]) / p["s"]))
    return cup + p["a"] * u + p["b"] * v + p["c"] * u**2 + p["d"] * v**2 + p["z0"]


def phantom(params=NORMAL, shape=(256, 256), field=2.9, eye="OD", noise=0.0):
    spacing = field / shape[1], field / shape[0]
    x, y = centred_axis(shape[1], spacing[0]), -centred_axis(shape[0], spacing[1])
    depth = paper_surface(params, x, y) + np.random.default_rng(0).normal(0, noise, shape)
    return onh.Scan.from_arrays(depth[:, :: -1 if eye == "OS" else 1], spacing, eye, "hrt")


def changed(scan, depth):
    return replace(scan, depth=np.broadcast_to(depth, scan.depth.shape).astype(float))


def with_holes(scan, share):
    holes = np.random.default_rng(1).random(scan.depth.shape) < share
    return changed(scan, np.where(holes, np.nan, scan.depth))


def residuals_of(window):
    def residuals(values):
        params = dict(zip(PARAMETERS, values, strict=True))
        return (paper_surface(params, window.x, window.y) - window.z).ravel()

    return residuals


def test_the_model_is_the_papers_equation():
    scan = phantom()
    np.testing.assert_allclose(model_surface(NORMAL, scan.x, scan.y), scan.depth, atol=1e-12)


@given(
    st.fixed_dictionaries(
        {
            "x0": st.floats(-0.4, 0.4),
            "y0": st.floats(-0.4, 0.4),
            "zm": st.floats(0.15, 1.3),
            "r0": st.floats(0.2, 1.0),
            "s": st.floats(0.05, 0.2),
            "a": st.floats(-0.3, 0.3),
            "c": st.floats(-0.1, 0.35),
        }
    )
)
def test_known_parameters_come_back(changes):
    fit = onh.fit_surface(phantom(NORMAL | changes))
    assert fit.status == "ok"
    # The paper's blocks blunt the tip of a narrow cup.
    assert fit.params == pytest.approx(NORMAL | changes, abs=0.006, rel=0.01)


def test_the_derivatives_agree_with_finite_differences():
    window = onh.fit_surface(synthetic_eye(2)[0]).window
    values, residuals = np.array(list(NORMAL.values())), residuals_of(window)
    expected = [*approx_fprime(values, residuals).T, residuals(values) + window.z.ravel()]
    rows = derivatives(NORMAL, *(each.ravel() for each in np.meshgrid(window.x, window.y)))
    np.testing.assert_allclose(rows, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_is_scipys(seed):
    fit = onh.fit_surface(synthetic_eye(seed, shape=(256, 256), loss=0.4)[0])
    start = [fit.steps[2].params[name] for name in PARAMETERS]
    peer = least_squares(residuals_of(fit.window), start, method="lm")
    np.testing.assert_allclose(list(fit.params.values()), peer.x, atol=2e-3)
    assert fit.f == pytest.approx(np.sqrt(np.mean(peer.fun**2)), rel=1e-5)


def test_the_papers_stages_and_every_step_are_kept():
    fit = onh.fit_surface(phantom(noise=0.02))
    stages = [step.stage for step in fit.steps]
    assert stages[:4] == ["parabola", "deepest", "refit", "iteration"]
    assert (fit.window.z.shape, len(fit.deepest)) == ((59, 59), 50)
    assert (fit.steps[2].params["r0"], fit.steps[2].params["s"]) == (0.5, 0.1)
    assert (np.diff([step.rms for step in fit.steps[2:]]) < 0).all()
    assert fit.steps[-1].params == fit.params


def test_any_starting_value_or_fixed_parameter_can_be_set():
    fit = onh.fit_surface(phantom(), initial={"r0": 0.3}, fixed={"s": 0.2, "a": 0.0})
    assert fit.steps[2].params["r0"] == 0.3
    assert (fit.status, fit.params["s"], fit.params["a"]) == ("ok", 0.2, 0.0)
    assert onh.fit_surface(phantom(), fixed=NORMAL).params == NORMAL
    with pytest.raises(onh.OnhError, match="'radius' is not one of"):
        onh.fit_surface(phantom(), initial={"radius": 0.3})


def test_a_poor_start_fails_and_never_makes_a_shallow_cup_cupless():
    shallow = phantom(NORMAL | {"zm": 0.2}, noise=0.01)
    fit = onh.fit_surface(shallow, initial={"x0": 1.25, "y0": 1.25, "r0": 0.06, "s": 0.01})
    assert fit.status == "failed"
    assert fit.steps


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_flat_surface_has_no_cup(noise):
    row = onh.measure([phantom(NORMAL | {"zm": 0}, noise=noise)]).iloc[0]
    assert (row.status, row.zm, row.r0, row.gr, row.low_fp) == ("no_cup", 0, 0.444, 0, True)
    assert onh.fit_surface(changed(phantom(), 1.0)).status == "no_cup"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: np.nan, "too many holes"),
        (lambda s: with_holes(s, 0.7).depth, "too many holes"),
        (lambda s: np.where(np.hypot(s.x, s.y[:, None]) < 0.8, np.nan, s.depth), "too many holes"),
        (lambda s: s.depth * 1000, "µm"),
        (lambda s: np.where(s.depth == s.depth.max(), -9999, s.depth), "filler"),
        (lambda s: s.depth / 1000, "too small"),
        (lambda s: np.random.default_rng(0).normal(0, 0.5, s.depth.shape), "no cup stands out"),
    ],
)
def test_a_bad_image_gets_a_reason_and_no_number(spoil, cause):
    scan = phantom(noise=0.01)
    spoilt = changed(scan, spoil(scan))
    assert cause in onh.fit_surface(spoilt).reason
    row = onh.measure([spoilt]).iloc[0]
    assert row.status == "failed"
    assert np.isnan(row[["r0", "zm", "grT", "fp"]].astype(float)).all()


@pytest.mark.parametrize("field", [2.9, 4.35, 6])
@pytest.mark.parametrize("changes", [{"zm": 0.3}, {"zm": 1.0, "r0": 0.7, "c": 0.0}, {"r0": 0.25}])
def test_a_mound_has_no_cup_and_its_height_is_measured(field, changes):
    truth = NORMAL | changes
    scan = phantom(truth, (192, 192), field, noise=0.01)
    fit = onh.fit_surface(changed(scan, -scan.depth))
    assert fit.status == "no_cup"
    assert fit.mound == pytest.approx(truth["zm"], rel=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_one_eye_gives_one_answer(seed):
    def eye(**grid):
        return synthetic_eye(seed, **{"shape": (256, 256), "loss": 0.3} | grid)[0]

    plain = eye()
    variants = [
        eye(eye="OS"),
        eye(field_mm=4.35),
        eye(shape=(384, 384), field_mm=4.35),
        eye(shape=(100, 384)),
        with_holes(plain, 0.05),
        changed(plain, plain.depth + 1),
    ]
    table = onh.measure([plain, *variants])
    spread = (table[["r0", "grT", "z500"]] - table[["r0", "grT", "z500"]].iloc[0]).abs().max()
    assert (spread < [0.02, 0.25, 0.1]).all(), spread


@pytest.mark.parametrize(("shape", "field"), [((256, 256), 1.2), ((9, 256), 4.35)])
def test_a_grid_that_cannot_show_a_cup_is_not_called_cupless(shape, field):
    assert onh.fit_surface(phantom(shape=shape, field=field)).status == "failed"


def test_a_cup_far_from_the_middle_of_a_wide_field_is_found():
    truth = NORMAL | {"x0": 1.1, "y0": -0.9, "c": 0.02, "d": 0.01}
    fit = onh.fit_surface(phantom(truth, (200, 200), 6, noise=0.01))
    assert fit.params == pytest.approx(truth, abs=0.01)


def test_the_indices_agree_with_a_brute_force_sum():
    scan = phantom(mean_params("normal"))
    row, z, pixel = onh.measure([scan]).iloc[0], scan.depth, scan.spacing[0]
    x, y = np.meshgrid(scan.x, scan.y)
    r = np.hypot(x, y)
    slope = -(x * (np.roll(z, -1, 1) - z) + y * (np.roll(z, 1, 0) - z)) / r / pixel
    inside = r < 0.444 + np.log(9) * 0.116
    wall = inside & (slope > 1)
    assert np.log(slope[wall].sum()) == pytest.approx(8.53, abs=0.01)
    for name, part in {"gr": True, "grN": x > 0, "grT": x < 0}.items():
        assert row[name] == pytest.approx(np.log(slope[wall & part].sum()), abs=0.06)
    assert row.z500 == pytest.approx(np.sort(z[inside])[-500:].mean() - 0.982, abs=0.003)
    u, v, depth = (each[10:-10, 10:-10].ravel() for each in (x, y, z))
    squares = np.linalg.lstsq(np.column_stack([u, v, u * u, v * v, u**0]), depth)[1]
    assert row.fp == pytest.approx(np.sqrt(squares[0] / depth.size), rel=0.01)
    assert row.fR < 0.003


def test_sums_are_rescaled_for_a_hole_in_the_wall():
    scan = phantom(mean_params("normal") | {"a": 0, "c": 0, "d": 0})
    wedge = np.abs(np.arctan2(scan.y[:, None], -scan.x)) < 0.5
    whole, holed = onh.measure([scan, changed(scan, np.where(wedge, np.nan, scan.depth))])["grT"]
    assert holed == pytest.approx(whole, abs=0.08)


def test_the_retina_beside_a_raised_disc_is_not_its_cup():
    scan = phantom(NORMAL | {"zm": 0, "c": 0, "d": 0}, (64, 64), 6, noise=0.02)
    ridge = 0.2 * np.exp(-(((scan.x - 0.1) / 0.35) ** 2) - (scan.y[:, None] / 0.7) ** 2)
    fit = onh.fit_surface(changed(scan, scan.depth - ridge))
    assert fit.status == "no_cup"


@pytest.mark.parametrize("changes", [{"zm": 0.3, "y0": 0.4}, {"zm": 1.2, "x0": -0.3}])
def test_a_cup_that_fills_a_narrow_field_is_not_a_mounds_foot(changes):
    fit = onh.fit_surface(phantom(NORMAL | {"r0": 1.0} | changes, (96, 96), noise=0.06))
    assert fit.params["r0"] == pytest.approx(1.0, abs=0.05)


def test_a_fit_that_fails_on_holes_keeps_its_stages():
    scan = phantom(noise=0.01)
    hole = np.hypot(scan.x + 0.1, scan.y[:, None]) < 0.4
    fit = onh.fit_surface(changed(scan, np.where(hole, np.nan, scan.depth)))
    assert (fit.status, fit.cause) == ("failed", "holes")
    assert fit.steps and fit.window


def test_no_start_gives_a_fit_with_the_cup_cut_out():
    scan = synthetic_eye(1, shape=(96, 96), field_mm=6, loss=0.3)[0]
    unaided, accepted = onh.fit_surface(scan), 0
    for x0 in np.linspace(-1.8, 1.8, 7):
        for y0 in np.linspace(-1.8, 1.8, 7):
            fit = onh.fit_surface(scan, {"x0": x0, "y0": y0})
            if fit.status != "failed":
                accepted += 1
                assert fit.f == pytest.approx(unaided.f, rel=0.03)
                assert np.hypot(*np.subtract(fit.window.centre, fit.centre)) < 0.2
    assert accepted >= 3


def test_a_start_on_a_second_cup_moves_the_window_there():
    flat = NORMAL | {"c": 0, "d": 0}
    scan = phantom(flat | {"x0": -0.8}, (128, 128), 6, noise=0.01)
    other = paper_surface(flat | {"x0": 1.5, "zm": 0.5, "a": 0, "b": 0}, scan.x, scan.y)
    fit = onh.fit_surface(changed(scan, scan.depth + other), {"x0": 1.2, "y0": 0.2})
    assert fit.params["x0"] == pytest.approx(1.5, abs=0.02)
    assert fit.window.centre[0] == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize(("shape", "field"), [((256, 256), 2.9), ((64, 64), 6)])
@pytest.mark.parametrize("height", [0.25, 0.4])
def test_a_small_cup_in_a_high_mound_is_found(shape, field, height):
    truth = NORMAL | {"zm": 0.25, "r0": 0.18, "s": 0.05, "c": 0, "d": 0}
    scan = phantom(truth, shape, field, noise=0.015)
    mound = height * np.exp(-((scan.x - 0.05) ** 2 + scan.y[:, None] ** 2) / (2 * 0.5**2))
    fit = onh.fit_surface(changed(scan, scan.depth - mound))
    assert fit.status == "ok"
    assert fit.centre == pytest.approx((-0.1, 0.05), abs=0.05)
    assert fit.params["r0"] == pytest.approx(0.18, abs=0.06)


@pytest.mark.parametrize(("shape", "field"), [((256, 256), 2.9), ((64, 64), 6)])
def test_a_cup_that_vessels_split_is_fitted_whole(shape, field):
    truth = NORMAL | {"zm": 0.5, "r0": 0.55, "s": 0.07, "c": 0, "d": 0}
    scan = phantom(truth, shape, field, noise=0.015)
    vessels = np.exp(-(((scan.x + 0.03) / 0.13) ** 2) / 2)
    cup = scan.depth - paper_surface(truth | {"zm": 0}, scan.x, scan.y)
    split = changed(scan, scan.depth - vessels * (cup + 0.1))
    assert onh.fit_surface(split, as_published=True).params["r0"] < 0.4
    fit = onh.fit_surface(split)
    assert fit.centre == pytest.approx((-0.1, 0.05), abs=0.1)
    assert fit.params["r0"] == pytest.approx(0.55, abs=0.1)


def test_as_published_has_no_limit_and_no_blur():
    truth = NORMAL | {"zm": 2.8}
    assert onh.fit_surface(phantom(truth)).params["zm"] == 2.5
    unlimited = onh.fit_surface(phantom(truth), as_published=True)
    assert unlimited.params["zm"] == pytest.approx(2.8, abs=0.01)

    scan = phantom(mean_params("normal"), noise=0.01)
    row, usual = onh.measure([scan], as_published=True).iloc[0], onh.measure([scan]).iloc[0]
    x, y = np.meshgrid(scan.x - row.x0, scan.y - row.y0)
    r, z = np.hypot(x, y), scan.depth
    slope = -(x * (np.roll(z, -1, 1) - z) + y * (np.roll(z, 1, 0) - z)) / r / scan.spacing[0]
    inside = r <= row.r0 + np.log(9) * row.s
    assert row.grT == pytest.approx(np.log(slope[inside & (x < 0) & (slope > 1)].sum()), abs=0.005)
    assert row.fR == pytest.approx(0.01, rel=0.03)
    assert usual.grT_unblurred == pytest.approx(row.grT) and usual.grT < row.grT - 0.2


def test_real_eyes_that_mislead_least_squares(real_data):
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    scan = cohort.scan("POAG-003159-2008-09-09-OD")
    assert "misses the cup" in onh.fit_surface(scan, {"x0": -1.2, "y0": -0.8}).reason
    for id in (
        "Normal-000221-2010-03-26-OS",
        "POAG-001327-2008-11-20-OD",
        "Normal-002743-2009-03-26-OD",
    ):
        scan = cohort.scan(id)
        fit = onh.fit_surface(scan)
        assert fit.status == "ok" and fit.params["r0"] < 0.4
        assert np.hypot(*np.subtract(fit.centre, onh.find_centre(scan))) < 0.6
