"""All that is known of one scan, from models that never saw its person."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from onh_toolkit.disc.outline import find_outline
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.stats.similar import similar_eyes
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.result import SurfaceFit

if TYPE_CHECKING:
    from onh_toolkit.analysis.analysis import Analysis


@dataclass(eq=False)
class Case:
    """One scan in an `Analysis`, with any corrections applied. Get it from `Analysis.case`."""

    analysis: "Analysis"
    id: str

    def __post_init__(self) -> None:
        self.cohort = self.analysis.judged
        if self.id not in self.cohort.table.index:
            raise OnhError(f"the cohort {self.cohort.name!r} has no eye {self.id!r}")
        self.row = self.cohort.table.loc[self.id]
        self.corrections = self.cohort.mends.get(self.id, {})

    @cached_property
    def scan(self) -> Scan:
        return self.cohort.scan(self.id)

    @cached_property
    def fit(self) -> SurfaceFit:
        return fit_surface(
            self.scan,
            self.corrections.get("start"),
            model=self.analysis.surface_model,
            as_published=self.analysis.as_published,
        )

    @cached_property
    def outline(self) -> Array:
        return find_outline(self.scan)

    @property
    def person(self) -> pd.DataFrame:
        """The table's rows for all of this person's scans."""
        table = self.cohort.table
        return table[table["patient"] == self.row["patient"]]

    @property
    def fellow(self) -> str | None:
        """The id of a scan of the other eye, from the same day if there is one."""
        others = self.person.drop(self.id)
        if "eye" in others:
            others = others[others["eye"] != self.row["eye"]]
        if "date" in others:
            others = others.sort_values("date", key=lambda dates: dates != self.row["date"])
        return next(iter(others.index), None)

    def score(self, score: str) -> pd.Series:
        """This scan's row of a score's table."""
        return self.analysis.scores(score).loc[self.id]

    def model(self, title: str) -> Any:
        """The trained classifier that scored it."""
        validation = self.analysis.validation(title)
        return validation.classifiers[validation.fold_of(self.id)]

    def shares(self, score: str) -> pd.DataFrame:
        """Each feature's `share` of the log-odds; for a measure, its `own` and `normal` value."""
        analysis = self.analysis
        if score not in analysis.models or not analysis.models[score].explains:
            raise OnhError("this score cannot be split into parts")
        model = self.model(score)
        shares = model.explain(analysis.inputs_of(score, self.id)).iloc[0].to_frame("share")
        if shares["share"].isna().all():
            raise OnhError("there is no score to explain")
        if model.reads_images:
            return shares
        values = model.embedding(analysis.inputs(score))
        normal = values[self.cohort.table["label"][values.index] == 0].median()
        return shares.assign(own=values.loc[self.id], normal=normal)

    def healthy_reference(self, method: str | None = None) -> HealthyPath:
        """Its path to health, by the first model that maps abnormality."""
        return self.model(self.analysis.mapper).healthy_reference(self.scan, method)

    def others(self, score: str) -> pd.DataFrame:
        """By id, the `role`, `diagnosis` and `score` of the fellow eye and the most similar."""
        table = self.cohort.table
        roles = {} if self.fellow is None else {self.fellow: "Fellow"}
        with suppress(OnhError):
            similar = similar_eyes(self.analysis.features(score, self.id), table, self.id)
            roles |= dict.fromkeys(similar.index, "Similar")
        diagnoses = table.loc[list(roles), "label"].map(GROUPS)
        others = pd.DataFrame({"role": list(roles.values()), "diagnosis": diagnoses})
        with suppress(OnhError):
            others["score"] = self.analysis.scores(score)["score"].reindex(others.index)
        return others
