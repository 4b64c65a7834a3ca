"""Tell healthy from glaucomatous optic nerve heads by their 3-D shape. Not a medical device."""

import lazy_loader

__version__ = "0.3.0"

# Each name is imported on first use, so that importing the package costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["datasets", "plots", "published", "stats"],
    submod_attrs={
        "errors": ["OnhError"],
        "eye.status": ["Status", "Cause"],
        "eye.scan": ["Scan"],
        "io.readers": ["read_scan"],
        "cohort.cohort": ["Cohort"],
        "io.loading": ["load_cohort"],
        "surface.models": ["SurfaceModel", "Parameter"],
        "surface.fit": ["fit_surface"],
        "eye.finder": ["find_centre", "find_outline"],
        "cohort.measuring": ["measure", "measure_disc", "measure_layers"],
        "classifiers.bayes": ["BayesClassifier"],
        "classifiers.sas": ["SASClassifier"],
        "classifiers.search": ["SASSearch"],
        "classifiers.rim": ["RimClassifier", "ShapeRimClassifier"],
        "classifiers.gps": ["GPSClassifier"],
        "classifiers.mra": ["MRAClassifier"],
        "classifiers.stepwise": ["StepwiseClassifier"],
        "io.models": ["load_model", "save_model"],
        "change.detection": ["detect_change"],
        "stats.validation": ["cross_validate"],
        "stats.surface_models": ["compare_models"],
        "stats.roc": ["roc_analysis"],
        "analysis.analysis": ["Analysis"],
        "report": ["analyse"],
        "report.change": ["analyse_change"],
        "report.person": ["person_page"],
        "analysis.follow_up": ["FollowUp"],
        "plots.export": ["save_figure"],
    },
)
