"""One eye's change, and a cohort's trends, beside the same from today's libraries."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import ndimage, optimize, stats

import onh_toolkit as onh
from onh_toolkit.datasets import synthetic_series
from onh_toolkit.stats.trends import eye_trends


def with_scipy(scans):
    """Least-squares registration and levelling, then a permutation test of the smoothed slopes."""
    y, x = np.indices(scans[0].depth.shape) - len(scans[0].depth) / 2
    plane = np.column_stack([np.ones(x.size), x.ravel(), y.ravel()])
    fit = np.linalg.pinv(plane)
    first, *others = (ndimage.gaussian_filter(scan.depth, 3) for scan in scans)

    def difference(motion, depth):
        points = (x + 1j * y) * np.exp(1j * motion[2] / 100) + complex(*motion[:2])
        pixels = np.array([points.imag, points.real]) + len(depth) / 2
        apart = (ndimage.map_coordinates(depth, pixels, order=1, mode="nearest") - first).ravel()
        return apart - plane @ (fit @ apart)

    found = [optimize.least_squares(difference, [0, 0, 0], args=[each]).fun for each in others]
    visits = np.array([np.zeros(x.size), *found])[:, ::16]
    years = np.arange(len(scans)) - (len(scans) - 1) / 2
    return stats.permutation_test(
        [years],
        lambda order: np.sum(np.maximum(order @ visits, 0) ** 4),
        permutation_type="pairings",
    )


def with_statsmodels(scans):
    eyes = scans.groupby("patient")
    return [sm.OLS(eye["value"], sm.add_constant(eye["year"])).fit().conf_int() for _, eye in eyes]


def cases():
    scans, dates = synthetic_series(rate=0.02)
    spacing = np.divide(scans[0].spacing, 3)
    scans = [
        onh.Scan.from_arrays(
            ndimage.zoom(scan.depth, 3), spacing, "OD", "hrt", ndimage.zoom(scan.reflectance, 3)
        )
        for scan in scans
    ]
    yield (
        "Change over six visits of 384 x 384",
        partial(onh.detect_change, scans, dates),
        "scipy",
        partial(with_scipy, scans),
    )
    year = np.tile(range(6), 1000)
    table = pd.DataFrame({"patient": np.repeat(range(1000), 6), "eye": "OD", "year": year})
    table["date"] = [f"{2015 + each}-01-01" for each in year]
    table["value"] = np.random.default_rng(0).normal(size=len(table))
    yield (
        "Trends of 1,000 eyes",
        partial(eye_trends, table["value"], table),
        "statsmodels",
        partial(with_statsmodels, table),
    )
