"""What the panels ask of the toolkit about a whole cohort, worked out when first needed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from onh_toolkit import published
from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.io.sources import LazyScans
from onh_toolkit.stats.eyes import covariates, device_columns, device_score, eye_table
from onh_toolkit.stats.groups import LOWER
from onh_toolkit.stats.roc import ROC, roc_analysis
from onh_toolkit.stats.validation import Validation, cross_validate
from onh_widgets.work import Work

MOST_TRANSFORMED = 1000  # eyes whose images are read for a scatter or a search for likeness
N_BOOT = 2000  # enough for intervals to two decimals


class Results:
    """A score is named by a key of `models` or a column of `eyes`.

    models: unfitted classifiers: every method of the toolkit, and the user's own.
    lower: the columns that are negated as scores, since low values mean glaucoma.
    """

    def __init__(
        self, cohort: Cohort, own_models: Mapping[str, Any], disc: bool, work: Work
    ) -> None:
        self.cohort, self.work, self.lower = cohort, work, {*LOWER, "md"}
        self.device_scores = list(device_columns(cohort.table))
        self.models = {by_name(name).title: by_name(name)() for name in METHODS} | dict(own_models)
        self._disc = disc

    @property
    def eyes(self) -> pd.DataFrame:
        """The cohort's table with the measures."""
        return self._once("Measuring", "every eye", lambda: eye_table(self.cohort, self._disc))

    @property
    def measures(self) -> list[str]:
        """The columns that describe shape."""
        with suppress(OnhError):
            return self._once("Listing", "measures", lambda: shape_columns(self.eyes))
        return []

    @property
    def columns(self) -> list[str]:
        """The measures, and the user's other numbers."""

        def listed() -> list[str]:
            others = self.eyes[covariates(self.eyes)].select_dtypes("number")
            return list(dict.fromkeys([*self.measures, *others]))

        return self._once("Listing", "columns", listed)

    def title(self, score: str) -> str:
        if score in self.models:
            return score
        name = f"{score} (device)" if score in self.device_scores else published.label(score, False)
        return name + ", negated" * (score in self.lower)

    def validation(self, name: str) -> Validation:
        return self._once(
            "Cross-validating by patient",
            name,
            lambda: cross_validate(self.models[name], self.cohort),
        )

    def inputs(self, name: str) -> Any:
        return self._once("Reading the inputs", name, lambda: self.models[name].inputs(self.cohort))

    def scores(self, score: str) -> pd.DataFrame:
        """A row an eye with score, label and patient. A classifier's are out-of-fold."""
        if score in self.models:
            return self.validation(score).scores
        table = self.cohort.table if score in self.device_scores else self.eyes
        values = device_score(table, score)
        return table[["label", "patient"]].assign(score=-values if score in self.lower else values)

    def rocs(self, score: str) -> dict[str, ROC]:
        """The score's ROC analysis by title, and that of its grades if it has any."""

        def analysed() -> dict[str, ROC]:
            eyes, title = self.scores(score), self.title(score)
            return {
                name: roc_analysis(eyes["label"], eyes[column], eyes["patient"], N_BOOT)
                for column, name in {"score": title, "grade": f"{title} grades"}.items()
                if column in eyes
            }

        return self._once("Resampling people", score, analysed)

    def features(self, score: str, id: str) -> pd.DataFrame:
        """The eyes as seen by the model that scored this one; for a column, the measures."""
        if hasattr(self.models.get(score), "inputs"):
            model, X = self.validation(score).model_for(id), self.inputs(score)
            if not isinstance(X, pd.DataFrame):
                some = X[:: len(X) // MOST_TRANSFORMED + 1]
                work = f"Finding the features of fold {self.scores(score).at[id, 'fold'] + 1}"
                known = self._once(work, score, lambda: _transformed(model, some))
                own = X[[X.ids.get_loc(id)]]
                return known if id in known.index else pd.concat([known, _transformed(model, own)])
            if getattr(model, "features_", None):
                return X[list(model.features_)].astype(float)
        return self.eyes[self.measures]

    def forget(self, but: str | None = None) -> None:
        """Drop every result, except those of one score."""
        self.work.forget(lambda key: key[1] == but)

    def _once(self, work: str, name: str, compute: Callable[[], Any]) -> Any:
        """Work it out again only if the score of this name has changed."""
        model = self.models.get(name)
        version = model is not None and repr(model.get_params()), name in self.lower
        return self.work.result((work, name, version), f"{work}: {name}", compute)


def _transformed(model: Any, scans: LazyScans) -> pd.DataFrame:
    return pd.DataFrame(model.transform(scans), scans.ids)
