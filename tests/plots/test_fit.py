import numpy as np
import pytest

from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.plots.fit import plot_error, plot_fit, plot_gradient, plot_profile
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.model import region_radius


@pytest.fixture(scope="module")
def eye():
    scan, _ = synthetic_eye(1, eye="OS", loss=0.5)
    return scan, fit_surface(scan)


def test_the_residual_is_the_image_less_the_model(eye):
    image, model, residual = (each.z for each in plot_fit(*eye).data if each.type == "heatmap")
    np.testing.assert_allclose(image - model, residual, atol=1e-6)
    assert np.sqrt(np.nanmean(residual**2)) == pytest.approx(eye[1].f, rel=1e-3)
    assert plot_error(eye[1]).data[1].y[0] == eye[1].f


def test_the_gradient_map_fills_region_r(eye):
    slope, p = (
        [each for each in plot_gradient(*eye).data if each.type == "heatmap"][-1],
        eye[1].params,
    )
    radius = np.hypot(slope.x - p["x0"], slope.y[:, None] - p["y0"])
    assert radius[np.isfinite(slope.z)].max() == pytest.approx(region_radius(p), abs=0.02)
    assert np.nanmean(slope.z) > 0


def test_the_profiles_rulers_have_the_parameters_lengths(eye):
    figure, p = plot_profile(eye[0], eye[1].params), eye[1].params
    rulers = {each.name: each for each in figure.data}
    assert np.ptp(rulers["zm"].y) == pytest.approx(p["zm"])
    assert np.ptp(rulers["r0"].x) == pytest.approx(p["r0"])
    assert figure.layout.xaxis.range[0] > 0  # nasal is on the left in a left eye
