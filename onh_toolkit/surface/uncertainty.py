"""Standard errors of fitted parameters, when neighbouring pixels share their noise."""

from collections.abc import Sequence

import numpy as np

from onh_toolkit.eye.images import gaussian_weights
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.model import Params
from onh_toolkit.surface.models import SurfaceModel
from onh_toolkit.surface.window import Window

OWN, WHOLE = 1e-6, np.inf
# The noise is a sum of parts. Each is correlated over these lengths in mm (along x, along y):
# a pixel's own, blotches of four sizes, and the shift of a whole scan line either way.
NOISE_LENGTHS = [
    (OWN, OWN),
    *[(length, length) for length in (0.05, 0.1, 0.2, 0.35)],
    (WHOLE, OWN),
    (OWN, WHOLE),
]


def standard_errors(
    model: SurfaceModel, params: Params, held: Sequence[str], window: Window
) -> dict[str, float]:
    """Compute the free parameters' sandwich estimate, with the noise learnt from the residual.

    The fit absorbs just the noise that moves the parameters, so the residual's own covariance
    would give too small an error. Instead each part's variance is chosen so that the residual
    that it would leave after the fit matches the one seen (Rao's MINQUE).
    """
    from scipy.optimize import nnls  # slow to import

    weights = window.pixel_weights
    root = np.sqrt(weights)
    x, y = (grid.ravel() for grid in np.meshgrid(window.x, window.y))
    images = model.jacobian(params, x, y).reshape(-1, *weights.shape)
    residual = root * np.nan_to_num(window.z - images[-1])
    is_free = [p.name not in held and params[p.name] not in p.limits for p in model.parameters]
    free, slopes = np.array(model.names)[is_free], root * images[:-1][is_free]
    # A parameter that moves no pixel, such as the radius of a cup with no depth, is unknown.
    sizes = np.linalg.norm(slopes, axis=(1, 2))
    moves = sizes > 1e-7
    if not moves.any():
        return {}
    columns = slopes[moves].reshape(-1, weights.size).T / sizes[moves]
    basis, stretch, turn = np.linalg.svd(columns, full_matrices=False)
    basis = basis.T.reshape(-1, *weights.shape)

    across = np.array([gaussian_weights(window.x, length) for length, _ in NOISE_LENGTHS])
    down = np.array([gaussian_weights(window.y, length) for _, length in NOISE_LENGTHS])
    parts = list(zip(down, across, strict=True))
    smeared = np.array([root * (rows @ (root * basis) @ cols) for rows, cols in parts])
    absorbed = np.einsum("aiyx,jyx->aij", smeared, basis, optimize=True)
    seen = np.array([_form(rows, cols, root * residual) for rows, cols in parts])
    expected = np.array([[_form(r * s, c * d, weights) for r, c in parts] for s, d in parts])
    expected += np.einsum("aij,bij->ab", absorbed, absorbed)
    expected -= 2 * np.einsum("aiyx,biyx->ab", smeared, smeared, optimize=True)

    lower = np.linalg.cholesky(expected + 1e-9 * np.diag(np.diagonal(expected)))
    variances = nnls(lower.T, np.linalg.solve(lower, seen))[0]
    inverse = turn.T / np.maximum(stretch, 1e-12) / sizes[moves, None]
    covariance = inverse @ np.tensordot(variances, absorbed, 1) @ inverse.T
    errors = np.sqrt(np.maximum(np.diagonal(covariance), 0))
    return dict(zip(free[moves].tolist(), errors.tolist(), strict=True))


def _form(down: Array, across: Array, image: Array) -> float:
    """Compute an image's quadratic form, for a matrix that is separable by rows and columns."""
    return float(np.vdot(image, down @ image @ across))
