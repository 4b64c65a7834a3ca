"""The healthy reference, its limits and its figures, on synthetic eyes."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.errors import ModelError
from onh_toolkit.plots import reference as figures
from onh_toolkit.plots import sas as plots
from onh_toolkit.plots.landscape import plot_landscape
from onh_toolkit.sas.damage import DamageModel
from onh_toolkit.sas.images import Grid
from onh_toolkit.sas.limits import HealthyLimits, region_means, upper_limits

TESTS = Path(__file__).parents[1]
NOTCHES = runpy.run_path(str(TESTS.parent / "benchmarks" / "notches.py"))


def eye(seed, **anatomy):
    return synthetic_eye(seed, shape=(64, 64), **anatomy)[0]


SCANS = [eye(seed) for seed in range(110)] + [eye(seed, loss=0.5) for seed in range(110, 150)]
ILL = eye(500, loss=0.6, eye="OS", notch=(270, 0.25, 0.5))


@pytest.fixture(scope="module")
def model():
    return onh.SASClassifier().fit(SCANS, np.repeat([0, 1], [110, 40]))


@pytest.fixture(scope="module")
def path(model):
    return model.healthy_reference(ILL)


@pytest.mark.parametrize("method", ["damage", "gradient"])
def test_the_path_falls_from_the_eyes_own_score(model, method):
    path = model.healthy_reference(ILL, method)
    assert path.scores[0] == pytest.approx(model.predict_proba([ILL])[0, 1])
    assert (np.diff(path.scores) < 0).all()
    assert path.scores[-1] < 0.1 < 0.5 < path.scores[0]
    assert path.stop_reason
    assert path.abnormality.shape == path.x.shape == path.y.shape
    np.testing.assert_allclose(path.surface(0) - path.surface(), path.abnormality, atol=1e-9)
    assert path.sectors().shape == (6, 2)
    assert path.sectors()["depth"].mean() > 0
    assert path.map("reflectance").any()
    assert not path.map(step=0).any()


def test_the_score_falls_in_healthy_eyes_too(model):
    for seed in range(600, 612):
        scores = model.healthy_reference(eye(seed)).scores
        assert len(scores) > 1
        assert (np.diff(scores) < 0).all()


def test_the_papers_descent_leaves_a_saturated_score(model):
    certain = onh.SASClassifier(prior=1 - 1e-9)
    vars(certain).update({name: value for name, value in vars(model).items() if name[-1] == "_"})
    path = certain.healthy_reference(ILL, "gradient")
    assert path.scores[0] > 1 - 1e-9
    assert model.score_features(path.features)[-1] < 0.1


def test_the_reference_scores_as_its_own_images_do(model, path):
    images = [figures.image_at(path, name, -1)[None] for name in path.channels]
    bases = model.bases_.values()
    points = [b.encode(b.packet.transform(i)) for b, i in zip(bases, images, strict=True)]
    np.testing.assert_allclose(model.reduction_.transform(points)[0], path.features[-1], atol=1e-5)


def test_the_map_finds_a_known_notch():
    pair = NOTCHES["round_cup"]
    pairs = [pair(seed) for seed in range(1000, 1030)]
    near, correlation, healthy_size = NOTCHES["truth"](NOTCHES["trained_on"](pair, 80), pairs)
    assert near >= 0.9
    assert correlation >= 0.8
    assert healthy_size < 0.3


def test_marks_and_profiles_point_at_the_notch_in_either_eye(model, path):
    assert path.marks().max() == 2
    assert path.y[path.marks() == 2].mean() < path.y.mean()
    hours = path.profile("hour")
    assert hours["departure"].idxmax() == 6
    assert hours.at[6, "mark"] == 2
    assert (hours["limit_1"] > hours["limit_5"]).all()
    right = model.healthy_reference(eye(500, loss=0.6, notch=(270, 0.25, 0.5)))
    np.testing.assert_allclose(right.profile("hour"), hours)
    with pytest.raises(ModelError, match="sector or hour"):
        path.profile("quadrant")


def test_clock_hours_are_those_of_a_right_eye():
    grid = Grid(8, 3)
    x, y = np.meshgrid(grid.axis, -grid.axis)
    hours = np.array([9, 10, 11, 12, *range(1, 9)])
    peaks = region_means(np.array([y, x, -y, -x]), grid, "hour").argmax(axis=1)
    assert hours[peaks].tolist() == [12, 3, 6, 9]


@pytest.mark.parametrize("direction", [1, 0])
def test_a_new_healthy_eye_has_any_mark_as_seldom_as_stated(direction):
    """Fellow eyes are nearly copies here, which limits from the training eyes must allow for."""
    rng, grid = np.random.default_rng(0), Grid(4, 2)

    def healthy(count):
        fields = ndimage.gaussian_filter(rng.normal(size=(count, 8, 8)), (0, 0.7, 0.7))
        return 0.1 * fields.reshape(count, -1)

    rates = []
    for _ in range(12):
        eyes = np.tile(healthy(100), (2, 1)) + 0.1 * healthy(200)
        departures = DamageModel(grid, eyes, np.full(64, 0.05), direction)
        limits = HealthyLimits(departures, np.tile(range(100), 2))
        maps = departures.maps(healthy(500))
        marks = limits.marks(maps).max(axis=(1, 2))
        hours = np.abs(region_means(maps, grid, "hour")) > limits.profile_limits("hour")[0]
        rates.append([np.mean(marks > 0), np.mean(marks > 1), hours.any(axis=1).mean()])
    off = np.abs(np.mean(rates, axis=0) - [0.05, 0.01, 0.05])
    assert (off < [0.02, 0.008, 0.02]).all()  # about three standard errors


def test_too_few_healthy_eyes_give_no_limit():
    assert np.isnan(upper_limits(np.arange(18))).all()
    assert upper_limits(np.arange(99)).tolist() == [94, 98]


def test_many_eyes_maps_are_those_of_their_paths(model, path):
    maps = model.abnormality_maps([ILL, replace(ILL, depth=ILL.depth * np.nan)])
    np.testing.assert_allclose(maps.values[0], path.abnormality, atol=1e-6)
    np.testing.assert_array_equal(maps.marks, [path.marks(), 0 * path.marks()])
    np.testing.assert_allclose(maps.profiles().iloc[0], path.sectors()["depth"], atol=1e-6)
    assert np.isnan(maps.values[1]).all()


def test_a_baseline_can_be_the_reference(model):
    before, after = eye(7), eye(7, notch=(90, 0.15, 0.3))
    path = model.baseline_reference(after, before)
    ends = model.predict_proba([after, before])[:, 1]
    np.testing.assert_allclose(path.scores[[0, -1]], ends, atol=0.02)
    assert path.abnormality.max() == pytest.approx(0.3, abs=0.02)
    assert path.profile("hour")["departure"].idxmax() == 12
    assert not path.marks().any()


def test_a_released_model_and_a_saved_one_give_a_reference(model, path, tmp_path):
    released = onh.load_model(TESTS / "classifiers" / "format_1" / "sas.npz")
    scores = released.healthy_reference(ILL).scores
    assert scores[-1] < 0.5 < scores[0]
    assert not released.grid_.on_opening
    onh.save_model(model, tmp_path / "sas.npz")
    again = onh.load_model(tmp_path / "sas.npz").healthy_reference(ILL)
    np.testing.assert_array_equal(again.profile(), path.profile())


def test_the_figures_show_the_model(model, path):
    assert len(plots.plot_packet_tree(model, SCANS[:5]).data[1].x) == 1 + 4 * model.grid_.levels
    assert plots.plot_selection(model).data[1].z.sum() == len(model.bases_["depth"].kept)
    assert len(plots.plot_thumbnails(model, SCANS[::4]).layout.images) > 10
    assert len(plots.plot_features(model, path).data[-1].x) == len(path.scores)
    assert f"SAS {path.scores[0]:.2f}" in plots.plot_abnormality(path, ILL).layout.title.text
    first, last = (plots.plot_maps(path, ILL, step).data[1] for step in (0, -1))
    assert first.zmax == last.zmax == pytest.approx(np.abs(path.abnormality).max())


def test_the_difference_and_the_section_are_the_eye_less_its_reference(path):
    own, reference, _, difference = (
        trace.z for trace in figures.plot_reference(path).data if trace.type == "heatmap"
    )
    np.testing.assert_allclose(own - reference, difference, atol=1e-6)
    np.testing.assert_allclose(difference, path.abnormality, atol=1e-6)
    own, reference, _ = figures.plot_section(path, 90).data
    upwards = path.abnormality[::-1, 31:33].mean(axis=1)
    np.testing.assert_allclose(own.y - reference.y, upwards, atol=0.01)


@pytest.mark.parametrize("method", ["damage", "gradient"])
def test_the_landscape_has_the_paths_own_scores_under_it(model, method):
    from scipy.interpolate import interpn

    path = model.healthy_reference(ILL, method)
    ground, *_, line, _ = plot_landscape(model, path).data
    heights = interpn((ground.y, ground.x), ground.z, np.column_stack([line.y, line.x]))
    expected = model.log_odds(path.features)
    np.testing.assert_allclose(heights, expected, atol=0.2)
