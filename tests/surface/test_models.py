import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.optimize import least_squares
from scipy.special import expit

import onh_toolkit as onh
from onh_toolkit.cohort.cache import digest
from onh_toolkit.datasets.synthetic import demo_cohort, synthetic_eye
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.topography import centred_axis
from onh_toolkit.plots.fit import plot_fit, plot_gradient, plot_profile
from onh_toolkit.plots.surface_models import plot_mean_residuals, plot_model_comparison
from onh_toolkit.stats.surface_models import compare_models
from onh_toolkit.surface.model import mean_params, model_surface
from onh_toolkit.surface.models import SWINDALE
from onh_toolkit.surface.other_models import left_out_misfit
from onh_toolkit.surface.oval import OVAL

BELL_PARAMETERS = [
    ("height", "mm", (0, 2), "zm", "Bell height"),
    ("width", "mm", (0.1, 2), 0.5),
    ("slant", "mm/mm", (-np.inf, np.inf), 0),
]


def bell(p, x, y):
    return p["height"] * np.exp(-(x * x + y * y) / p["width"] ** 2) + p["slant"] * x


# As in a notebook, pickle cannot import this function.
BELL = onh.SurfaceModel("bell", lambda p, x, y: bell(p, x, y), BELL_PARAMETERS)


def scan_of(depth, pixels=96, field=2.9, eye="OD", noise=0.0):
    axis = centred_axis(pixels, field / pixels)
    z = depth(*np.meshgrid(axis, -axis)) + np.random.default_rng(0).normal(0, noise, (pixels,) * 2)
    mirrored = z[:, ::-1] if eye == "OS" else z
    return onh.Scan.from_arrays(mirrored, (field / pixels,) * 2, eye, "synthetic")


def oval_cup(width, height, degrees):
    """An ellipse with one wall all round, in a crested rim: not the oval model's equation."""

    def depth(x, y):
        turned = (x + 0.1 + 1j * y) * np.exp(-1j * np.radians(degrees))
        angle = np.angle(turned)
        edge = width * height / np.hypot(height * np.cos(angle), width * np.sin(angle))
        rim = (0.15 - 0.05 * np.cos(2 * angle)) * abs(turned) ** 2 / (abs(turned) ** 3 + 0.5)
        return 1 + 0.7 * expit((edge - abs(turned)) / 0.07) - rim + 0.05 * x - 0.03 * y * y

    return depth


@pytest.fixture(scope="module")
def eyes():
    return onh.Cohort(*demo_cohort(people=30))


def test_a_users_model_finds_its_own_parameters():
    truth = {"x0": 0.2, "y0": -0.1, "height": 0.6, "width": 0.4, "slant": 0.1, "z0": 1.0}
    fit = onh.fit_surface(scan_of(lambda x, y: BELL.at(truth, x, y), eye="OS"), model=BELL)
    assert (fit.status, fit.model, fit.steps[-1].params) == ("ok", BELL, fit.params)
    assert fit.params == pytest.approx(truth, abs=0.003)
    assert fit.f < 0.2 * fit.paper.f


@pytest.mark.parametrize("model", [BELL, OVAL])
@pytest.mark.parametrize("field", [2.9, 6])
def test_the_optimum_is_scipys_and_f_is_over_the_papers_window(model, field):
    scan = synthetic_eye(2, shape=(64, 64), field_mm=field, loss=0.3)[0]
    fit = onh.fit_surface(scan, model=model)
    area, window = fit.surround, onh.fit_surface(scan).window

    def residuals(values):
        surface = model.surface(dict(zip(model.names, values, strict=True)), area.x, area.y)
        return (np.sqrt(area.pixel_weights) * np.nan_to_num(surface - area.z)).ravel()

    ours = list(fit.params.values())
    peer = least_squares(residuals, ours, bounds=np.array([p.limits for p in model.parameters]).T)
    assert np.sum(residuals(ours) ** 2) == pytest.approx(2 * peer.cost, rel=1e-4)
    left = window.z - model.surface(fit.params, window.x, window.y)
    assert fit.f == pytest.approx(np.sqrt(np.nanmean(left**2)), rel=1e-4)


def test_the_ovals_derivatives_agree_with_finite_differences():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 300))
    params = {name: value + rng.normal(0, 0.03) for name, value in OVAL.typical.items()}
    params |= {"aspect": 1.3, "turn": 20, "wall_nasal": 0.4, "wall_superior": -0.3}
    numerical = onh.SurfaceModel.jacobian(OVAL, params, x, y)
    np.testing.assert_allclose(OVAL.jacobian(params, x, y), numerical, atol=1e-5)


@given(
    st.floats(0.35, 0.6),
    st.floats(0.7, 1.45),
    st.floats(-35, 35),
    st.sampled_from([(128, 2.9, "OD"), (192, 4.35, "OS"), (64, 6, "OD")]),
)
def test_a_known_ovals_aspect_and_turn_come_back(width, aspect, degrees, grid):
    scan = scan_of(oval_cup(width, width * aspect, degrees), *grid, noise=0.01)
    params = onh.fit_surface(scan, model="oval").params
    assert params["aspect"] == pytest.approx(aspect, abs=0.03)
    if abs(aspect - 1) > 0.15:
        assert params["turn"] == pytest.approx(degrees, abs=3)


def test_the_height_is_the_axis_nearer_to_the_vertical():
    scan = scan_of(oval_cup(0.4, 0.56, 60))
    fit = onh.fit_surface(scan, {"turn": 50, "aspect": 1.3}, model="oval")
    assert fit.params["aspect"] == pytest.approx(1 / 1.4, abs=0.03)
    assert fit.params["turn"] == pytest.approx(-30, abs=1)
    assert onh.fit_surface(scan, fixed={"aspect": 1}, model="oval").f > 3 * fit.f


def test_an_eye_with_no_cup_has_none_in_the_oval_model():
    fit = onh.fit_surface(scan_of(lambda x, y: 1 + 0.1 * x * x, noise=0.01), model="oval")
    assert (fit.status, fit.params["cup_depth"], fit.params["aspect"]) == ("no_cup", 0, 1)


def test_a_model_that_gives_no_number_fails_its_eye_and_not_the_batch(eyes):
    def near_only(p, x, y):
        return np.where(abs(x) < 1.2, bell(p, x, y), np.nan)

    table = onh.measure(eyes.scans[:2], model=onh.SurfaceModel("near", near_only, BELL_PARAMETERS))
    assert list(table["status"]) == ["failed"] * 2 and table["height"].isna().all()


def test_the_cache_key_changes_with_whatever_changes_the_fit():
    scale = [1.0]

    def scaled(p, x, y):
        return scale[0] * bell(p, x, y)

    model = onh.SurfaceModel("bell", scaled, BELL_PARAMETERS)
    seen = {digest(BELL), digest(model), digest(pickle.loads(pickle.dumps(BELL)))}
    scale[0] = 1.001
    narrower = [*BELL_PARAMETERS[:2], ("slant", "mm/mm", (-1, 1), 0)]
    seen |= {digest(model), digest(onh.SurfaceModel("bell", BELL.depth, narrower))}
    seen.add(digest(onh.SurfaceModel("bell", BELL.depth, BELL_PARAMETERS, reach=2)))
    assert len(seen) == 5
    assert pickle.loads(pickle.dumps(SWINDALE)).is_papers


@pytest.mark.parametrize(
    ("depth", "parameters", "message"),
    [
        (bell, BELL_PARAMETERS[:2], "uses 'slant'"),
        (bell, [*BELL_PARAMETERS, ("x0", "mm", (0, 1), 0)], "'x0' is taken"),
        (bell, [*BELL_PARAMETERS, ("rim_area", "mm²", (0, 1), 0)], "'rim_area' is taken"),
        (bell, [*BELL_PARAMETERS, ("k", "mm", (0, 1), 2)], "outside its limits"),
        (bell, [*BELL_PARAMETERS, ("k", "mm", (0, 1), "radius")], "starts from 'radius'"),
        (bell, [*BELL_PARAMETERS, ("k", 0, 1)], "a parameter is"),
        (lambda p, x, y: p["height"], BELL_PARAMETERS, "one finite depth"),
    ],
)
def test_a_wrong_model_is_named(depth, parameters, message):
    with pytest.raises(onh.OnhError, match=message):
        onh.SurfaceModel("wrong", depth, parameters)


def test_measures_figures_and_the_classifier_take_any_model(eyes, tmp_path):
    table, papers = onh.measure(eyes, model=BELL), onh.measure(eyes)
    assert describe("height", table).title() == "Bell height (mm)"
    np.testing.assert_array_equal(table["grT"], papers["grT"])
    validation = onh.cross_validate(onh.BayesClassifier(surface_model=BELL), eyes, folds=3)
    assert validation.models[0].features_[:3] == ["height", "width", "slant"]
    assert validation.scores["score"].notna().mean() > 0.9

    oval = onh.BayesClassifier(["cup_radius", "fibres"], surface_model="oval")
    onh.save_model(oval.fit(oval.inputs(eyes), eyes.table["label"]), tmp_path / "oval.npz")
    loaded = onh.load_model(tmp_path / "oval.npz")
    np.testing.assert_array_equal(
        loaded.predict_proba(loaded.inputs(eyes)), oval.predict_proba(oval.inputs(eyes))
    )
    scan = eyes.scans[0]
    for model in (BELL, OVAL):
        fit = onh.fit_surface(scan, model=model)
        expected = model.surface(fit.params, fit.window.x, fit.window.y)
        for figure in (plot_fit(scan, fit), plot_gradient(scan, fit)):
            drawn = [trace.z for trace in figure.data if trace.type == "heatmap"][1]
            np.testing.assert_allclose(drawn, expected, atol=1e-5)
        assert len(plot_profile(scan, fit.params, model=model).data) == 2


def test_measure_disc_takes_the_fit_from_measure(eyes, monkeypatch):
    onh.measure(eyes)
    monkeypatch.setattr("onh_toolkit.cohort.measuring.fit_surface", None)
    assert onh.measure_disc(eyes.scans[:3])["gr_TI"].notna().all()


@pytest.mark.parametrize(
    ("model", "blotch_mm", "lines", "names"),
    [
        ("swindale", 0, 0, ["r0", "zm", "c"]),
        ("swindale", 0.12, 0.01, ["x0", "r0", "zm", "s", "c", "d"]),
        ("oval", 0.08, 0, ["aspect", "cup_radius", "fibres"]),
    ],
)
def test_standard_errors_match_the_spread_of_repeats(model, blotch_mm, lines, names):
    clean = scan_of(lambda x, y: model_surface(mean_params("normal"), x[0], y[:, 0]), 32)
    if model == "oval":
        clean = scan_of(lambda x, y: OVAL.at(OVAL.typical | {"aspect": 1.2}, x, y), 48, 4.35)
    rng, values, errors = np.random.default_rng(0), [], []
    for repeat in range(120):
        white = rng.normal(size=clean.depth.shape)
        blotches = gaussian_filter(white, blotch_mm / clean.pixel_mm, mode="wrap")
        noise = 0.015 * blotches / blotches.std() + rng.normal(0, lines, (len(white), 1))
        fit = onh.fit_surface(replace(clean, depth=clean.depth + noise), model=model)
        values.append([fit.params[name] for name in names])
        if repeat < 15:
            errors.append([fit.standard_errors[name] for name in names])
    np.testing.assert_allclose(np.mean(errors, axis=0), np.std(values, axis=0), rtol=0.35)


def test_a_held_parameter_has_no_standard_error(eyes):
    errors = onh.fit_surface(eyes.scans[0], fixed={"s": 0.1}).standard_errors
    assert np.isnan(errors["s"]) and errors["r0"] > 0
    table = onh.measure(eyes.scans[:1], standard_errors=True)
    assert table["r0_se"].item() == onh.fit_surface(eyes.scans[0]).standard_errors["r0"]


def test_left_out_patches_show_what_needless_parameters_only_seem_to_gain():
    scan = scan_of(lambda x, y: model_surface(mean_params("normal"), x[0], y[:, 0]), 64, noise=0.02)
    true, needless = onh.fit_surface(scan), onh.fit_surface(scan, model="oval")
    assert needless.f < true.f < left_out_misfit(true) < left_out_misfit(needless)


def test_the_comparison_agrees_with_its_parts(eyes):
    result = compare_models(eyes, ["swindale", BELL], folds=3)
    table, labels = onh.measure(eyes, model=BELL), eyes.table["label"]
    row = result.summary.loc["bell"]
    assert row["f_ratio"] == pytest.approx((table["f"] / onh.measure(eyes)["f"]).median())
    roc = onh.cross_validate(onh.BayesClassifier(surface_model=BELL), eyes, 3).roc(n_boot=10)
    assert row["auc"] == pytest.approx(roc.summary.at["auc", "estimate"])
    assert row["auc_gain"] == pytest.approx(row["auc"] - result.summary.at["swindale", "auc"])
    normal, glaucoma = (table["width"][labels == label] for label in (0, 1))
    d_prime = 2 * (glaucoma.mean() - normal.mean()) / (glaucoma.std() + normal.std())
    assert result.parameters.at[("bell", "width"), "d_prime"] == pytest.approx(d_prime)
    assert len(plot_model_comparison(result).data) == 6


def test_the_mean_residual_shows_that_a_round_cup_misses_the_poles_of_tall_ones():
    scans = [scan_of(oval_cup(0.4, 0.6, 0)), scan_of(oval_cup(0.42, 0.6, 0), eye="OS")]
    table = onh.measure(scans)[[]].assign(patient=["a", "b"], label=0)
    result = compare_models(onh.Cohort(table, scans))
    round_cup, oval = (result.residuals[name]["normal"] for name in ("swindale", "oval"))
    row, column = np.unravel_index(np.nanargmax(round_cup), round_cup.shape)
    assert abs(result.x[column]) < 0.1 and 0.4 < abs(result.y[row]) < 0.7
    assert np.nanmax(abs(oval)) < 0.3 * np.nanmax(round_cup)
    assert "one class" in result.summary.at["oval", "note"]
    assert sum(trace.type == "heatmap" for trace in plot_mean_residuals(result).data) == 2
    assert plot_model_comparison(result).data
