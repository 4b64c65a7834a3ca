"""The scores of an `Analysis` that a report sets side by side, and why any part is absent."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.measures import LOWER, Family, columns_of, describe
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.gate.device import SettingError
from onh_toolkit.oct.measures import LAYER_MEASURES
from onh_toolkit.stats.eyes import covariates, numbers
from onh_toolkit.stats.groups import single_measures
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import MAX_GRADES, Comparison, compare_methods

BASELINE = "Best single measure"


class Role(Enum):
    METHOD = auto()
    VARIANT = auto()  # a method with other settings
    LAYER = auto()  # rim width or a thickness
    DEVICE = auto()
    BASELINE = auto()


@dataclass(frozen=True, eq=False)
class Comparator:
    """One score of every scan. `source` is the title of its model, or its column."""

    name: str
    role: Role
    source: str
    scores: pd.DataFrame

    @property
    def grades(self) -> pd.Series | None:
        """Its column of grades, or a device's score that has only a few values."""
        few = self.role is Role.DEVICE and self.scores["score"].nunique() <= MAX_GRADES
        return self.scores["score"] if few else self.scores.get("grade")


class Comparators:
    """By title: all the scores that are `scored`, and the short names of those `not_run`.

    `problems` says why a score, a table or a figure is absent. `train` fills in the scores.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.repeatable = analysis, True
        self.scored: dict[str, Comparator] = {}
        self.not_run: dict[str, str] = {}
        self.problems: dict[str, str] = {}

    def train(self) -> None:
        """Cross-validate each method and its variants, and train it on every eye."""
        analysis = self.analysis
        for title, name in analysis.names.items():
            self._add(title, name, Role.METHOD, title, partial(analysis.scores, title))
        for source, method in self.methods.items():
            for variant in analysis.variants(source):
                title, name = f"{source}, {variant}", f"{method.name}_{variant.replace(' ', '_')}"
                scoring = partial(analysis.variant_scores, source, variant)
                self._add(title, name, Role.VARIANT, source, scoring)
            self.attempt(f"{source} on every eye", analysis.resubstitution, source)

    def add_columns(self) -> None:
        """Add the scores that need no training: layers, a device's own, and the best measure."""
        analysis = self.analysis
        for column in analysis.comparators:
            title = describe(column, analysis.eyes).title(unit=False)
            self._add(title, column, Role.LAYER, column, partial(analysis.scores, column))
        for column in analysis.device_scores:
            title, name = f"{column} (device)", f"device_{column}"
            self._add(title, name, Role.DEVICE, column, partial(analysis.scores, column))
        if best := self.attempt(BASELINE, lambda: self.single_measures.index[0]):
            scoring = partial(self._best_measure, best)
            self._add(BASELINE, "best_measure", Role.BASELINE, best, scoring)

    @property
    def main(self) -> dict[str, Comparator]:
        """All but the variants."""
        return self.in_role(*set(Role) - {Role.VARIANT})

    @cached_property
    def shape(self) -> list[str]:
        """The measures of shape, and any of a device's that the user's table holds beside them."""
        eyes = self.analysis.eyes
        users = columns_of(eyes[covariates(eyes)].select_dtypes("number"), Family.SHAPE)
        return [*shape_columns(eyes), *users]

    @cached_property
    def single_measures(self) -> pd.DataFrame:
        return single_measures(self.analysis.eyes, self.shape, True, seed=self.analysis.seed)

    @cached_property
    def comparison(self) -> Comparison:
        """Each method against every other score, and against its own variants."""
        eyes, analysis = self.analysis.eyes, self.analysis
        checked_sample(eyes["label"], eyes["label"], eyes["patient"])
        if not self.scored:
            raise OnhError(self.problems[BASELINE])
        pairs = [(a, b) for a, b in combinations(self.main, 2) if a in self.methods]
        pairs += [(each.source, title) for title, each in self.in_role(Role.VARIANT).items()]
        scores = {title: each.scores["score"] for title, each in self.scored.items()}
        return compare_methods(
            eyes["label"], scores, eyes["patient"], analysis.n_boot, analysis.seed, pairs=pairs
        )

    @property
    def methods(self) -> dict[str, Comparator]:
        return self.in_role(Role.METHOD)

    @property
    def leader(self) -> str:
        """The method with the greatest ROC area."""
        return self.comparison.table["auc"][list(self.methods)].idxmax()

    def in_role(self, *roles: Role) -> dict[str, Comparator]:
        return {title: each for title, each in self.scored.items() if each.role in roles}

    def attempt(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Give the function's result; or None, with the reason kept under `name`."""
        result = attempt(function, *arguments)
        if not isinstance(result, Outcome):
            return result
        if result.cause == Cause.SETTING:  # every other result of such a cohort would be as wrong
            raise SettingError(result.reason)
        self.problems[name] = result.reason
        self.repeatable &= result.cause != Cause.UNEXPECTED
        return None

    def _add(
        self, title: str, name: str, role: Role, source: str, scoring: Callable[[], pd.DataFrame]
    ) -> None:
        def checked() -> pd.DataFrame:
            scores = scoring()
            checked_sample(scores["label"], scores["score"], scores["patient"])
            return scores if "status" in scores else self._with_status(scores, source)

        if (scores := self.attempt(title, checked)) is None:
            self.not_run[title] = name
        else:
            self.scored[title] = Comparator(name, role, source, scores)

    def _best_measure(self, column: str) -> pd.DataFrame:
        """Make a measure a score, turned if it runs against its expected direction."""
        eyes = self.analysis.eyes
        values = numbers(eyes, [column])[column]
        turned = self.single_measures.at[column, "auc"] < 0.5
        is_lower = (describe(column, eyes).direction == LOWER) != turned
        return eyes[["label", "patient"]].assign(score=-values if is_lower else values)

    def _with_status(self, scores: pd.DataFrame, column: str) -> pd.DataFrame:
        eyes, missing = self.analysis.eyes, scores["score"].isna()
        why = eyes.get("layer_reason" if column in LAYER_MEASURES else "reason")
        reason = pd.Series(f"no value for {column}", scores.index)
        if why is not None and column not in self.analysis.judged.table:
            reason = why.where(why.fillna("") != "", reason)
        status = missing.map({False: str(Status.OK), True: str(Status.FAILED)})
        return scores.assign(status=status, reason=reason.where(missing, ""))
