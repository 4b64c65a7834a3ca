"""Tell healthy from glaucomatous optic nerve heads by their 3-D shape. Not a medical device."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that importing the package costs nothing.
_HOMES = {
    "OnhError": "errors",
    "Scan": "scan",
    "read_scan": "io.readers",
    "fit_surface": "surface.fit",
    "measure": "surface.measures",
    "find_centre": "disc.centre",
    "find_outline": "disc.outline",
    "measure_disc": "disc.measures",
    "BayesClassifier": "classifiers.bayes",
    "GPSClassifier": "classifiers.gps",
    "MRAClassifier": "classifiers.mra",
    "SASClassifier": "classifiers.sas",
    "SASSearch": "classifiers.search",
    "StepwiseClassifier": "classifiers.stepwise",
    "load_model": "classifiers.saving",
    "save_model": "classifiers.saving",
    "Cohort": "cohort",
    "load_cohort": "cohort",
    "cross_validate": "stats.validation",
    "roc_analysis": "stats.roc",
    "analyse": "report",
}
_PACKAGES = ["datasets", "plots", "published", "stats"]
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
