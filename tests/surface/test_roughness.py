import numpy as np

from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.model import mean_params, model_surface
from onh_toolkit.surface.roughness import rough_eye


def test_roughness_leaves_the_model_that_a_fit_finds():
    params = mean_params("glaucoma")
    smooth, _ = rough_eye(params, 0)
    np.testing.assert_allclose(smooth.depth, model_surface(params, smooth.x, smooth.y))
    found = fit_surface(rough_eye(params)[0]).params
    assert abs(found["r0"] - params["r0"]) < 0.05 and abs(found["zm"] - params["zm"]) < 0.1
