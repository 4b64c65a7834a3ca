"""The figures in docs/comparators.md and docs/demo.md.

python benchmarks/comparators_accuracy.py NYU_OCT_FOLDER [SHEET.png]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import onh_toolkit as onh
from onh_toolkit import published
from onh_toolkit.eye.finder import disc_images
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.topography import SECTORS
from onh_toolkit.stats.roc import compare_methods

SEVEN = list(onh.BayesClassifier.default_features)
MODELS = {
    "GPS-style": onh.GPSClassifier(),
    "MRA-style": onh.MRAClassifier(),
    "MRA-style, quantile": onh.MRAClassifier("quantile"),
    "MRA-style, fixed circle": onh.MRAClassifier(circle_mm=0.85),
    "Bayes": onh.BayesClassifier(),
    "Bayes + relative cup": onh.BayesClassifier([*SEVEN, "relative_cup_radius"]),
    "Bayes + sector steepness": onh.BayesClassifier([*SEVEN, *(f"gr_{s}" for s in SECTORS)]),
    "Bayes + stereometry": onh.BayesClassifier(
        [*SEVEN, "cup_disc_ratio", "rim_volume", "cup_shape"]
    ),
}


def synthetic():
    demo, paper = onh.load_cohort("demo"), published.MEASURES
    eyes = demo.table.join(onh.measure(demo)).query("status == 'ok' and label >= 0")
    print(demo, eyes.groupby("label")[paper.index].agg(["mean", "std"]).T.round(3), sep="\n")
    print("zm against age:", eyes.query("label == 0")[["zm", "age"]].corr().iat[0, 1])
    print(onh.cross_validate(onh.BayesClassifier(), demo).roc())
    found = onh.measure_disc([replace(scan, outline=None) for scan in demo.scans])
    close = (found["disc_area"] / demo.table["disc_area"] - 1).abs() < 0.1
    print(f"Synthetic disc areas within 10%: {close.sum()} of {len(close)}")


def real(cohort):
    eyes = cohort.table.join(onh.measure_disc(cohort))
    print(eyes["reason"].value_counts(), eyes.groupby("label")["disc_area"].median(), sep="\n")
    fellows = eyes.pivot(index="patient", columns="eye", values="disc_area").dropna()
    print(f"{len(fellows)} pairs of fellow eyes: {fellows.corr('spearman').iat[0, 1]:.2f}")
    tables = {name: onh.cross_validate(model, cohort).scores for name, model in MODELS.items()}
    pairs = [(name, "Bayes") for name in MODELS if name.startswith("Bayes +")]
    comparison = compare_methods(
        eyes["label"],
        {name: table["score"] for name, table in tables.items()},
        eyes["patient"],
        pairs=[*pairs, ("MRA-style", "MRA-style, fixed circle")],
    )
    print(comparison.table.round(3), comparison.differences.round(3), sep="\n")
    print(pd.crosstab(eyes["label"], tables["MRA-style"]["grade"], normalize="index").round(2))


def sheet(cohort, path):
    """Fifty random outlines, each on the image that it was found in and on the depth."""
    import matplotlib.pyplot as plt

    axis = np.linspace(-2, 2, 100)
    figure, frames = plt.subplots(10, 10, figsize=(20, 20), layout="constrained")
    rows = np.random.default_rng(50).choice(len(cohort), 50, replace=False)
    for number, (scan, pair) in enumerate(
        zip(cohort.scans[rows], frames.reshape(-1, 2), strict=True)
    ):
        try:
            outline = onh.find_outline(scan)
        except onh.OnhError:
            outline = np.empty((0, 2))
        images = {"gray": disc_images(scan).mean(axis=0), "viridis_r": scan.depth}
        for frame, (colours, image) in zip(pair, images.items(), strict=True):
            frame.imshow(resample(scan, image, axis, -axis, 0.05)[0], colours, extent=[-2, 2] * 2)
            frame.plot(*outline.T, "r:")
            frame.axis("off")
        pair[0].text(-1.9, 1.6, number + 1, color="yellow", size=14)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    pd.options.display.width, pd.options.display.max_columns = 200, 30
    nyu = onh.load_cohort("nyu-oct", root=sys.argv[1])
    if sys.argv[2:]:
        sheet(nyu, sys.argv[2])
    synthetic()
    real(nyu)
