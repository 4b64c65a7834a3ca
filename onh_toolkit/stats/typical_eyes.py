"""The groups that a surface shaped by hand is compared with: the paper's, or a cohort's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from onh_toolkit import published
from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import measure
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.model import Params, mean_params
from onh_toolkit.surface.models import SurfaceModel
from onh_toolkit.surface.reference_grid import surface_indices
from onh_toolkit.surface.result import RESOLUTION_MM, SurfaceFit
from onh_toolkit.surface.roughness import reshaped_eye, rough_eye

PLACE = ["x0", "y0", "z0"]  # where the disc lies in the image is no part of its shape


@dataclass(frozen=True, eq=False)
class Preset:
    """A surface to start from: its parameters, and a fitted eye whose residual it takes."""

    params: Params
    scan: Scan
    fit: SurfaceFit

    def shaped(self, params: Params, roughness: float) -> tuple[Scan, SurfaceFit]:
        if self.fit.steps:
            return reshaped_eye(self.scan, self.fit, params, roughness)
        return rough_eye(params, roughness)


@dataclass(frozen=True, eq=False)
class Groups:
    """A classifier, each group's mean measures and mean eye, and the parameters' covariance."""

    classifier: BayesClassifier
    means: pd.DataFrame
    presets: dict[str, Preset]
    covariance: pd.DataFrame

    @classmethod
    def of_paper(cls, model: SurfaceModel) -> Self:
        """Take the paper's groups. Another model's mean eyes are its fits to the paper's."""
        presets = {}
        for group in published.DIAGNOSES.values():
            scan, fit = rough_eye(mean_params(group))
            if not model.is_papers:
                fit = fit_surface(scan, model=model)
            presets[group] = Preset(fit.params, scan, fit)
        table = published.MEASURES
        means = pd.DataFrame({group: table[f"{group}_mean"] for group in presets})
        # The paper gives the correlations of z500, the measure that is nearest to zm.
        names = ["r0", "zm", "c", "d"] if model.is_papers else []
        correlations = published.CORRELATIONS.rename(index={"z500": "zm"}, columns={"z500": "zm"})
        within = (table["normal_sd"] ** 2 + table["glaucoma_sd"] ** 2) / 2
        sds = np.sqrt(within + (means["glaucoma"] - means["normal"]) ** 2 / 4)[names]
        covariance = correlations.loc[names, names] * np.outer(sds, sds)
        return cls(BayesClassifier.published(), means, presets, covariance)

    @classmethod
    def of_cohort(cls, cohort: Cohort, model: SurfaceModel, any_device: bool = False) -> Self:
        """Learn a cohort's groups. A mean eye takes its roughness from the most typical eye."""
        eyes, labels = measure(cohort, model=model), cohort.table["label"]
        classifier = BayesClassifier(surface_model=model, any_device=any_device).fit(eyes, labels)
        shapes = eyes.loc[eyes["status"] == Status.OK, list(model.columns)].drop(columns=PLACE)
        means, presets = {}, {}
        for label, group in published.DIAGNOSES.items():
            own = shapes[labels[shapes.index] == label]
            means[group] = own.mean()
            typical = (((own - own.mean()) / shapes.std()) ** 2).sum(axis=1).idxmin()
            scan = cohort.scan(typical)
            fit = fit_surface(scan, model=model)
            params = fit.params | means[group].filter(model.names).to_dict()
            presets[group] = Preset(params, scan, fit)
        parameters = shapes.filter(model.names)
        # A few wild fits would otherwise set the correlations.
        tame = parameters.clip(parameters.quantile(0.02), parameters.quantile(0.98), axis=1)
        return cls(classifier, pd.DataFrame(means), presets, tame.cov())

    def together(self, start: Params, chosen: Params) -> dict[str, float]:
        """Set the `chosen` parameters, and move the rest of `start` by regression on them."""
        known = [name for name in chosen if name in self.covariance]
        moves = [chosen[name] - start[name] for name in known]
        weights = np.linalg.pinv(self.covariance.loc[known, known].to_numpy()) @ moves
        expected = (self.covariance[known] @ weights).to_dict()
        return {name: start[name] + expected.get(name, 0) for name in start} | dict(chosen)

    def judge(self, scan: Scan, fit: SurfaceFit) -> tuple[dict[str, float], pd.Series]:
        """Give a surface's indices, and its row of the classifier's score table."""
        # The paper's classifier knows only the paper's parameters, and its indices had no blur.
        is_published = self.classifier.unblurred_
        indices = surface_indices(scan, replace(fit, blur_mm=0 if is_published else RESOLUTION_MM))
        params = fit.paper.params if is_published else fit.params
        device = {"modality": scan.modality} if is_published else {}
        row = pd.DataFrame([params | indices | device | {"f": fit.f}])
        return indices, self.classifier.score_table(row).iloc[0]
