"""SAS and Bayes on real eyes: python benchmarks/accuracy.py NYU_OCT_FOLDER [--ideas]

Each figure is from one 10-fold cross-validation by patient, as in the report; the ideas take 5.
"""

import sys

from sklearn.metrics import roc_auc_score

import onh_toolkit as onh

SAS = onh.SASClassifier
MODELS = {
    "Shape and rim": onh.ShapeRimClassifier(),
    "Rim rule": onh.RimClassifier(),
    "SAS": SAS(),
    "SAS as published": SAS(as_published=True),
    "SAS, topography and reflectance": SAS(["depth", "reflectance"]),
    "SAS, topography": SAS(["depth"]),
    "SAS, reflectance": SAS(["reflectance"]),
    "Bayes": onh.BayesClassifier(),
    "Bayes as published": onh.BayesClassifier(as_published=True),
}
USUAL = ["depth", "reflectance", *(f"slab_{top}" for top in range(0, 720, 90))]
IDEAS = {
    "none": SAS(),
    "retinal thickness as a further channel": SAS([*USUAL, "thickness"]),
    "depth behind Bruch's membrane opening as a further channel": SAS([*USUAL, "bm_depth"]),
    "the paper's component counts": SAS(components=(26, 3)),
    "no prior on the length scales": SAS(guarded=False),
    "at most 300 training eyes": SAS(max_eyes=300),
}

if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    models, folds = (IDEAS, 5) if "--ideas" in sys.argv else (MODELS, 10)
    print("| model | ROC area (95%) | partial area | sensitivity at 85% | by person | unscored |")
    for name, model in models.items():
        run = onh.cross_validate(model, cohort, folds)
        summary = run.roc().summary[["estimate", "low", "high"]].to_numpy()
        (area, low, high), (partial, *_), (sensitivity, *_) = summary
        people = run.scores.groupby("patient")[["label", "score"]].max().dropna()
        print(
            f"| {name} | {area:.3f} ({low:.2f}–{high:.2f}) | {partial:.2f} | {sensitivity:.0%} "
            f"| {roc_auc_score(people['label'], people['score']):.3f} "
            f"| {run.scores['score'].isna().sum()} |",
            flush=True,
        )
