"""Classifiers with one protocol: scikit-learn's, plus `inputs` and `score_table`."""

from typing import Any

import onh_toolkit
from onh_toolkit.errors import ModelError

METHODS = {
    "bayes": "BayesClassifier",
    "sas": "SASClassifier",
    "gps": "GPSClassifier",
    "mra": "MRAClassifier",
    "stepwise": "StepwiseClassifier",
    "rim": "RimClassifier",
    "shape-rim": "ShapeRimClassifier",
}
NEED_OCT = ("rim", "shape-rim")


def by_name(method: str) -> Any:
    """Look up the class of a method in `METHODS`."""
    if method not in METHODS:
        raise ModelError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    return getattr(onh_toolkit, METHODS[method])
