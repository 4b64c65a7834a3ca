"""The outline, stereometry and the two comparators, small and large, beside their peers."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import statsmodels.api as sm
from skimage import feature, transform

import onh_toolkit as onh
from onh_toolkit.classifiers.mra import REGIONS
from onh_toolkit.datasets.synthetic import demo_cohort, synthetic_eye
from onh_toolkit.disc.stereometry import DiscSurface
from onh_toolkit.eye.finder import RADII, find_oval


def hough(scan):
    """A circle only, on an image cut down to 0.03 mm a pixel."""
    image = transform.rescale(scan.reflectance, scan.pixel_mm / 0.03)
    radii = np.round(RADII / 0.03).astype(int)
    votes = transform.hough_circle(feature.canny(image, 2, 0.7, 0.85, use_quantiles=True), radii)
    return transform.hough_circle_peaks(votes, radii, total_num_peaks=1)


def outline(scan):
    return find_oval(replace(scan))  # a copy, since a scan remembers its rough circle


def stereometry(scan):
    return DiscSurface(scan, scan.outline).parameters()


def scored(model, X, y):
    return model.fit(X, y).predict_proba(X)


def prediction_limits(eyes):
    design, normal = sm.add_constant(eyes[["disc_area", "age"]]), eyes["label"] == 0
    for column in REGIONS.values():
        line = sm.OLS(np.log(eyes.loc[normal, column] + 0.01), design[normal]).fit()
        line.get_prediction(design).conf_int(obs=True)


def cases():
    for side in (128, 512):
        scan, _ = synthetic_eye(shape=(side, side))
        name = f"disc outline, {side} x {side}"
        yield name, partial(outline, scan), "scikit-image", partial(hough, scan)
        yield f"stereometry, {side} x {side}", partial(stereometry, scan), None, None

    table, scans = demo_cohort()
    measured = onh.measure_disc(scans, False).join(table[["label", "age"]]).query("label >= 0")
    paper = onh.published.MEASURES.loc[list(onh.GPSClassifier.default_features)]
    means, sds = (paper.filter(like=part).to_numpy().T for part in ("_mean", "_sd"))
    rng = np.random.default_rng(0)
    for count in (250, 10_000):
        eyes = measured.sample(count, replace=True, random_state=0, ignore_index=True)
        X = rng.normal(means[eyes["label"]], sds[eyes["label"]]) / sds.mean(axis=0)
        peer = None, None
        if count < 1000 and find_spec("fastrvm"):  # its kernel matrix grows with the square
            from fastrvm import RVC

            peer = (
                "fastrvm",
                partial(scored, RVC(gamma=1 / 8, fit_intercept=True), X, eyes["label"]),
            )
        gps = partial(scored, onh.GPSClassifier(), X, eyes["label"])
        yield f"GPS-style, train and score {count} eyes", gps, *peer
        mra = partial(scored, onh.MRAClassifier(), eyes, eyes["label"])
        name = f"MRA-style, train and score {count} eyes"
        yield name, mra, "statsmodels", partial(prediction_limits, eyes)
