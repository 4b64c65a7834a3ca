"""The methods of one report, run and compared. Whatever fails leaves a sentence in its place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pandas as pd
from sklearn.base import clone

from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.classifiers.stepwise import BestMeasureClassifier
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.measures import Family, columns_of
from onh_toolkit.stats.eyes import device_score, eye_table
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import Comparison, compare_methods
from onh_toolkit.stats.validation import cross_validate, resubstitute

BASELINE = BestMeasureClassifier.title
# The second paper's ablation, for any method that takes channels.
CHANNELS = {
    "topography": ["depth"],
    "reflectance": ["reflectance"],
    "combined": ["depth", "reflectance"],
}
CIRCLE_MM = 0.85  # in place of the outline, for any method that takes one
USUAL_BY = ["disc_area", "age", "site"]


@dataclass(frozen=True, eq=False)
class Run:
    """One score of every eye.

    kind: "method", "variant" of a method, "baseline" or "device".
    model, resubstituted: trained on the whole cohort, and its scores of that cohort.
    """

    name: str
    kind: str
    scores: pd.DataFrame
    fold_models: Sequence[Any] = ()
    model: Any = None
    resubstituted: pd.DataFrame | None = None


@dataclass(eq=False)
class Study:
    """runs: by title. problems: a sentence for each method, table or figure that is absent."""

    cohort: Cohort
    test: Cohort | None
    methods: Sequence[str] | Mapping[str, Any] | None
    folds: int | None
    seed: int
    n_boot: int
    prevalence: float
    device_scores: Sequence[str] | None
    by: Sequence[str] | None

    def __post_init__(self) -> None:
        self.judged = self.cohort if self.test is None else self.test
        self.runs: dict[str, Run] = {}
        self.problems: dict[str, str] = {}
        self.not_run: dict[str, str] = {}  # names, by title
        self.parents: dict[str, str] = {}  # the title of each variant's method
        self.repeatable = True
        named = METHODS if self.methods is None else self.methods
        given = self.methods if isinstance(self.methods, Mapping) else {}
        # A misspelt method is an error, not a line in the report.
        models = {name: given[name] if name in given else by_name(name)() for name in named}
        self.eyes = eye_table(self.judged, disc=True)
        usual = self.eyes.filter(USUAL_BY).dropna(axis=1, how="all").columns
        self.by_columns = list(usual if self.by is None else self.by)
        for name, model in models.items():
            self._add_method(name, name if name in given else model.title, model)
        self._add(BASELINE, self._validate, "best_measure", "baseline", BestMeasureClassifier())
        found = columns_of(self.judged.table, Family.DEVICE_SCORE)
        for name in found if self.device_scores is None else self.device_scores:
            self._add(f"{name} (device)", self._device, f"device_{name}", name)
        self.comparison: Comparison | None = self.attempt("comparison", self._compare)

    def of_kind(self, *kinds: str) -> dict[str, Run]:
        return {title: run for title, run in self.runs.items() if run.kind in kinds}

    def attempt(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """The function's result; or None, with the reason kept under `name`."""
        try:
            return function(*args)
        except OnhError as error:
            self.problems[name] = str(error)
        except Exception as error:  # an hour's work must not be lost to one part of it
            self.problems[name] = f"unexpected {type(error).__name__}: {error}"
            self.repeatable = False
        return None

    def _add(self, title: str, function: Callable[..., Run], name: str, *args: Any) -> Run | None:
        if run := self.attempt(title, function, name, *args):
            self.runs[title] = run
        else:
            self.not_run[title] = name
        return run

    def _add_method(self, name: str, title: str, model: Any) -> None:
        run = self._add(title, self._validate, name, "method", model)
        variants: dict[str, dict[str, Any]] = {}
        if run and (used := getattr(run.model, "channels_", None)):
            present = set(self.judged.scan(run.scores["score"].first_valid_index()).channels)
            for part, channels in CHANNELS.items():
                if set(channels) <= present and set(channels) != set(used):
                    variants[part] = {"channels": channels}
        if self.cohort.has_images and getattr(model, "circle_mm", 0) is None:
            variants["fixed circle"] = {"circle_mm": CIRCLE_MM}
        for part, settings in variants.items():
            self.parents[f"{title}, {part}"] = title
            variant, suffix = clone(model).set_params(**settings), part.replace(" ", "_")
            self._add(f"{title}, {part}", self._validate, f"{name}_{suffix}", "variant", variant)

    def _validate(self, name: str, kind: str, model: Any) -> Run:
        result = cross_validate(model, self.cohort, self.folds, self.seed, test=self.test)
        scores = result.scores
        if kind == "variant":
            return Run(name, kind, scores)
        whole = resubstitute(model, self.cohort)
        return Run(name, kind, scores, result.models, whole.models[0], whole.scores)

    def _device(self, name: str, column: str) -> Run:
        table = self.judged.table
        score = device_score(table, column)
        status = score.isna().map({False: "ok", True: "failed"})
        reason = score.isna().map({False: "", True: f"no value for {column}"})
        scores = table[["patient", "label"]].assign(score=score, status=status, reason=reason)
        return Run(name, "device", scores)

    def _compare(self) -> Comparison:
        labels, patients = self.eyes["label"], self.eyes["patient"]
        checked_sample(labels, labels, patients)
        for title, run in list(self.runs.items()):  # one may have scored too few eyes of a group
            if not self.attempt(title, checked_sample, labels, run.scores["score"], patients):
                self.not_run[title] = self.runs.pop(title).name
        if not self.runs:
            raise OnhError(self.problems[BASELINE])
        rivals = [*self.of_kind("method"), *self.of_kind("device"), *self.of_kind("baseline")]
        pairs = list(combinations(rivals, 2))
        pairs += [(a, b) for b, a in self.parents.items() if {a, b} <= set(self.runs)]
        scores = {title: run.scores["score"] for title, run in self.runs.items()}
        return compare_methods(labels, scores, patients, self.n_boot, self.seed, pairs=pairs)
