"""SAS and Bayes on real eyes: python benchmarks/accuracy.py NYU_OCT_FOLDER [--ideas]

Each figure is the mean over three different 10-fold cross-validations by patient.
"""

import sys

import numpy as np

import onh_toolkit as onh

SAS, PAPER = onh.SASClassifier, ["depth", "reflectance"]
MODELS = {
    "SAS": SAS(),
    "SAS, topography and reflectance": SAS(PAPER),
    "SAS, topography": SAS(["depth"]),
    "SAS, reflectance": SAS(["reflectance"]),
    "SAS as published": SAS(as_published=True),
    "Bayes": onh.BayesClassifier(),
    "Bayes, the paper's rule": onh.BayesClassifier(rule="quadratic"),
}
USUAL = ["depth", "reflectance", *(f"slab_{top}" for top in range(0, 720, 90))]
IDEAS = {
    "retinal thickness too": SAS([*USUAL, "thickness"]),
    "depth behind the opening too": SAS([*USUAL, "bm_depth"]),
    "that depth in place of the levelled one": SAS(["bm_depth", *USUAL[1:]]),
    "no prior on the length scales": SAS(guarded=False),
    "not centred on the disc": SAS(centre=False),
    "the paper's field, 2.56 mm": SAS(field_mm=2.56),
    "a field of 5.12 mm": SAS(field_mm=5.12),
    "a narrow kernel, width 1": SAS(width=1.0),
    "the paper's component counts": SAS(components=(26, 3)),
    "at most 330 training eyes": SAS(max_eyes=330),
}

if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    print(onh.measure(cohort)["status"].value_counts().to_dict())
    print("| model | ROC area (95%) | range | partial area | sensitivity at 85% | unscored |")
    for name, model in (IDEAS if "--ideas" in sys.argv else MODELS).items():
        runs = [onh.cross_validate(model, cohort, seed=seed) for seed in range(3)]
        summaries = np.array([run.roc().summary[["estimate", "low", "high"]] for run in runs])
        (area, low, high), (partial, *_), (sensitivity, *_) = summaries.mean(axis=0)
        areas, unscored = summaries[:, 0, 0], max(run.scores["score"].isna().sum() for run in runs)
        print(
            f"| {name} | {area:.3f} ({low:.2f}–{high:.2f}) | {areas.min():.3f}–{areas.max():.3f} "
            f"| {partial:.2f} | {sensitivity:.0%} | {unscored} |",
            flush=True,
        )
