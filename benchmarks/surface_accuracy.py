"""The figures of docs/surface-model.md: python benchmarks/surface_accuracy.py NYU_OCT_FOLDER"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import onh_toolkit as onh
from onh_toolkit.cohort.measuring import beside_users
from onh_toolkit.stats.surface_models import compare_models
from onh_toolkit.surface.fit import MODELS


def area(classifier, cohort, **options):
    roc = onh.cross_validate(classifier, cohort, **options).roc()
    return roc.summary.loc["auc"].round(3).tolist()


def real_eyes(cohort):
    print(compare_models(cohort).summary.round(3).T)
    for as_published in (False, True):
        table = onh.measure(cohort, as_published=as_published)
        print(table.groupby(["status", table["reason"].str[:20]]).size())
        print(f"{as_published=}", area(onh.BayesClassifier(as_published=as_published), cohort))
    for name, model in MODELS.items():
        features = [column for column in model.columns if column not in ("x0", "y0", "z0")]
        measures = onh.measure(cohort, model=model)[features]
        table = onh.Cohort(beside_users(measures, cohort.table))
        print(name, "linear", area(LinearDiscriminantAnalysis(), table, features=features))


def repeats(scan, model, blotch_mm, count=100):
    """A real eye's fitted surface under fresh noise: errors over spreads, and 95% coverage."""
    truth = onh.fit_surface(scan, model=model).params
    clean, rng = MODELS[model].surface(truth, scan.x, scan.y), np.random.default_rng(0)
    values, errors = [], []
    for _ in range(count):
        noise = gaussian_filter(
            rng.normal(size=clean.shape), blotch_mm / scan.pixel_mm, mode="wrap"
        )
        noise = 0.015 * noise / noise.std() + rng.normal(0, 0.005, (len(clean), 1))
        fit = onh.fit_surface(replace(scan, depth=clean + noise), model=model)
        values.append(fit.params)
        errors.append(fit.standard_errors)
    values, errors = pd.DataFrame(values), pd.DataFrame(errors).dropna(axis=1)
    ratio = (errors.mean() / values.std()).dropna()
    covered = ((values - pd.Series(truth)).abs()[errors.columns] < 1.96 * errors).mean(axis=None)
    print(
        f"{model}, blotches of {blotch_mm} mm: {ratio.min():.2f}-{ratio.max():.2f}, {covered:.0%}"
    )


if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    real_eyes(cohort)
    for model in MODELS:
        for blotch_mm in (0, 0.08, 0.16):
            repeats(cohort.scans[0], model, blotch_mm)
