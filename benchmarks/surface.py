"""The surface fit beside scipy and lmfit, and the measures and scores that follow from it."""

from dataclasses import replace
from functools import partial

import lmfit
import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from skimage.restoration import inpaint_biharmonic

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy
from onh_toolkit.eye.images import fill_holes
from onh_toolkit.surface.model import PARAMETERS
from onh_toolkit.surface.oval import OVAL


def peer_problem(scan):
    """The paper's blocks and starting values for a 256 x 256 scan, and the model to minimise."""
    z = scan.depth[10:-10, 10:-10].reshape(59, 4, 59, 4).mean(axis=(1, 3)).ravel()
    axes = (axis[10:-10].reshape(59, 4).mean(axis=1) for axis in (scan.x, scan.y))
    x, y = (grid.ravel() for grid in np.meshgrid(*axes))

    def terms(u, v):
        return np.column_stack([u, v, u * u, v * v, np.ones_like(u)])

    left = z - terms(x, y) @ np.linalg.lstsq(terms(x, y), z)[0]
    deepest = np.argpartition(np.where(np.maximum(abs(x), abs(y)) < 1.06, -left, 9), 50)[:50]
    x0, y0, zm = (values[deepest].mean() for values in (x, y, left))
    far = np.hypot(x - x0, y - y0) > 0.5
    start = [x0, y0, zm, 0.5, 0.1, *np.linalg.lstsq(terms(x - x0, y - y0)[far], z[far])[0]]

    def residuals(p):
        u, v = x - p[0], y - p[1]
        cup = p[2] * expit((p[3] - np.sqrt(u * u + v * v)) / p[4])
        return cup + (p[5] + p[7] * u) * u + (p[6] + p[8] * v) * v + p[9] - z

    def jacobian(p):
        u, v = x - p[0], y - p[1]
        r = np.sqrt(u * u + v * v) + 1e-12
        cup = expit((p[3] - r) / p[4])
        k = p[2] * cup * (1 - cup) / p[4]
        centre = [k * u / r - p[5] - 2 * p[7] * u, k * v / r - p[6] - 2 * p[8] * v]
        return np.array([*centre, cup, k, k * (r - p[3]) / p[4], u, v, u * u, v * v, 1 + 0 * u]).T

    return residuals, start, jacobian


def scipy_fit(scan):
    return least_squares(*peer_problem(scan), method="lm").x


def lmfit_fit(scan):
    residuals, start, jacobian = peer_problem(scan)
    params = lmfit.create_params(**dict(zip(PARAMETERS, start, strict=True)))
    return lmfit.minimize(
        lambda p: residuals(np.array(p)), params, Dfun=lambda p: jacobian(np.array(p))
    )


def scipy_oval(scan, derivatives):
    """The oval from the paper's fit, with scipy for both, on a 256 x 256 scan."""
    paper = dict(zip(PARAMETERS, scipy_fit(scan), strict=True))
    z = scan.depth[10:-10, 10:-10].reshape(59, 4, 59, 4).mean(axis=(1, 3)).ravel()
    axes = (axis[10:-10].reshape(59, 4).mean(axis=1) for axis in (scan.x, scan.y))
    x, y = (grid.ravel() for grid in np.meshgrid(*axes))

    def named(values):
        return dict(zip(OVAL.names, values, strict=True))

    return least_squares(
        lambda values: OVAL.at(named(values), x, y) - z,
        list(OVAL.start_from(paper).values()),
        (lambda values: OVAL.jacobian(named(values), x, y)[:-1].T) if derivatives else "2-point",
        np.array([parameter.limits for parameter in OVAL.parameters]).T,
        ftol=1e-7,
        x_scale="jac",
    )


def each(function, scans):
    return lambda: [function(replace(scan)) for scan in scans]  # a scan remembers its fit


def cases():
    eyes = list(demo_anatomy(seed=7, people=150)[1].values())
    scans = [eye.scan((256, 256)) for eye in eyes]
    ours = each(onh.fit_surface, scans)
    yield f"fit_surface, {len(scans)} eyes of 256²", ours, "scipy", each(scipy_fit, scans)
    yield (
        "fit_surface, 40 eyes",
        each(onh.fit_surface, scans[:40]),
        "lmfit",
        each(lmfit_fit, scans[:40]),
    )
    oval = each(partial(onh.fit_surface, model="oval"), scans[:20])
    for peer, derivatives in {"scipy": False, "scipy with our derivatives": True}.items():
        theirs = each(partial(scipy_oval, derivatives=derivatives), scans[:20])
        yield "fit_surface, oval, 20 eyes", oval, peer, theirs
    holes = np.random.default_rng(0).random((256, 256)) < 0.05
    holes[100:130] = True
    holed = np.where(holes, np.nan, scans[0].depth)
    peer = partial(inpaint_biharmonic, np.nan_to_num(holed), holes)
    yield "fill_holes, a blink in 256²", partial(fill_holes, holed), "scikit-image", peer
    yield f"measure, {len(scans)} eyes of 256²", partial(onh.measure, scans), None, None
    wide = [eye.scan((384, 384), 4.35) for eye in eyes[:100]]
    yield "measure, 100 eyes of 384²", partial(onh.measure, wide), None, None
    measures, labels = onh.measure(scans), [int(eye.loss > 0) for eye in eyes]
    model = onh.BayesClassifier().fit(measures, labels)
    many = measures.sample(10_000, replace=True, random_state=0)
    yield "Bayes, scoring 10,000 eyes", partial(model.predict_proba, many), None, None
    yield "Bayes, leave-one-out", partial(model.leave_one_out, measures, labels), None, None
