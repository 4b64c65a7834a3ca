"""Which surface model describes a cohort best, which classifies it best, and what each misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import measure
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.errors import ModelError, OnhError
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import SCORED, Outcome
from onh_toolkit.eye.topography import Array, centred_axis
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.groups import group_table
from onh_toolkit.stats.roc import compare_methods
from onh_toolkit.stats.validation import cross_validate
from onh_toolkit.surface.fit import as_model, fit_surface
from onh_toolkit.surface.models import SurfaceModel
from onh_toolkit.surface.other_models import left_out_misfit

MAP_X = centred_axis(41, 0.065)  # the paper's window
MAP_Y = -MAP_X
MAP_BLUR_MM = 0.03
AREAS = [f"{area}{end}" for area in ("auc", "auc_gain") for end in ("", "_low", "_high")]


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """Surface models side by side. The first is the one that the others are compared with.

    Attributes
    ----------
    summary : DataFrame
        A row a model: `parameters`; the share of eyes `usable`; the medians of `f` and of the
        `left_out` misfit in mm, and of each eye's ratios to the first model's; the left-out ROC
        area `auc`, and `auc_gain` over the first model, with 95% intervals by patient. `note`
        says why a model has no ROC area.
    parameters : DataFrame
        By model and parameter: each group's mean and SD, d′ and p, as in `stats.groups`.
    misfits : DataFrame
        A row an eye, and columns by model and `f` or `left_out`.
    residuals : dict
        By model and group, the mean of image less model in mm: positive where eyes are deeper.
    x, y : array
        The maps' columns and rows, in mm from the cup's centre, as a right eye.
    """

    summary: pd.DataFrame
    parameters: pd.DataFrame
    misfits: pd.DataFrame
    residuals: dict[str, dict[str, Array]]
    x: Array
    y: Array

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return self.summary.round(3).to_html()


def compare_models(
    cohort: Cohort,
    models: Sequence[str | SurfaceModel] = ("swindale", "oval"),
    folds: int | None = 10,
    seed: int = 0,
    progress: bool = True,
    any_device: bool = False,
) -> ModelComparison:
    """Compare surface models on a cohort, by how they describe and how they classify its eyes.

    More parameters always lower the misfit `f`, so each model is also judged on patches of the
    window that were left out of its fit. Its ROC area is that of the Bayes classifier on the
    model's `features`, cross-validated by patient.

    Parameters
    ----------
    cohort : Cohort
        Without both diagnoses, only the misfits and the residual maps are given.
    models : sequence of str or SurfaceModel
    folds, seed
        As for `cross_validate`.
    progress : bool, default True
    any_device : bool, default False
        As for `BayesClassifier`.

    Returns
    -------
    ModelComparison

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> cohort = onh.load_cohort("demo")
    >>> list(compare_models(cohort.select(cohort.table.index[:40])).summary.index)
    ['swindale', 'oval']
    """
    models = [models] if isinstance(models, str | SurfaceModel) else models
    named = {model.name: model for model in map(as_model, models)}
    if not named or len(named) < len(models):
        raise OnhError("give one or more models, each with a name of its own")
    if not len(cohort.scans):
        raise OnhError("the cohort has no images to fit a surface to")
    people = cohort.table[["patient", "label"]]
    tables = {name: measure(cohort, progress, model=model) for name, model in named.items()}
    usable = {name: table["status"].isin(SCORED).to_numpy() for name, table in tables.items()}
    common = np.logical_and.reduce(list(usable.values()))
    misfits, residuals, parameters, scores, notes = {}, {}, {}, {}, dict.fromkeys(named, "")
    for name, model in named.items():
        left_out, residuals[name] = _assess(cohort.scans[common], people[common], model, progress)
        misfits[name] = tables[name][["f"]].assign(left_out=left_out)
        if {0, 1} <= set(people["label"][usable[name]]):
            parameters[name] = group_table(tables[name].join(people), model.names[2:-1])
        try:
            bayes = BayesClassifier(surface_model=model, any_device=any_device)
            validation = cross_validate(bayes, cohort, folds, seed, progress=progress)
            scores[name] = validation.scores["score"]
        except ModelError as error:
            notes[name] = str(error)

    first = next(iter(named))
    rows = {
        name: {"parameters": len(named[name].names), "usable": usable[name].mean()}
        | {**table[common].median(), **(table / misfits[first]).median().add_suffix("_ratio")}
        for name, table in misfits.items()
    }
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    summary = summary.join(_areas(people, scores, first, seed)).assign(note=notes)
    groups = pd.concat(parameters, names=["model"]) if parameters else pd.DataFrame()
    return ModelComparison(summary, groups, pd.concat(misfits, axis=1), residuals, MAP_X, MAP_Y)


def _assess(
    scans: LazyScans, people: pd.DataFrame, model: SurfaceModel, progress: bool
) -> tuple[pd.Series, dict[str, Array]]:
    """Measure each eye's left-out misfit, and each group's mean residual map."""
    misfits = pd.Series(np.nan, people.index)
    sums = {label: np.zeros((2, len(MAP_Y), len(MAP_X))) for label in GROUPS}
    records = scans.records(partial(_assess_eye, model), progress=progress)
    for (_, [result]), (id, label) in zip(records, people["label"].items(), strict=True):
        if not isinstance(result, Outcome):
            misfits[id], residual = result
            sums[label] += np.nan_to_num(residual), np.isfinite(residual)
    return misfits, {
        GROUPS[label]: total / np.where(count > 0, count, np.nan)
        for label, (total, count) in sums.items()
        if count.any()
    }


def _assess_eye(model: SurfaceModel, scan: Scan) -> tuple[float, Array]:
    fit = fit_surface(scan, model=model)
    x0, y0 = fit.paper.centre
    residual = scan.depth - model.surface(fit.params, scan.x, scan.y)
    image, measured = resample(scan, residual, MAP_X + x0, MAP_Y + y0, MAP_BLUR_MM)
    return left_out_misfit(fit), np.where(measured, image, np.nan)


def _areas(eyes: pd.DataFrame, scores: dict[str, pd.Series], first: str, seed: int) -> pd.DataFrame:
    """Give the ROC area of each model that has scores, and its gain over the first model's."""
    if not scores:
        return pd.DataFrame(columns=AREAS, dtype=float)
    pairs = [(name, first) for name in scores if name != first and first in scores]
    both = compare_methods(eyes["label"], scores, eyes["patient"], seed=seed, pairs=pairs)
    return both.table.join(both.gains(first).add_prefix("auc_"))[AREAS]
