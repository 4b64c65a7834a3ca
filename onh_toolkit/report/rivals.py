"""The scores of an `Analysis` that a report sets side by side, and why any part is absent."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import combinations
from typing import Any

import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import LOWER, Family, columns_of, describe
from onh_toolkit.eye.status import Status
from onh_toolkit.gate.device import SettingError
from onh_toolkit.oct.measures import LAYER_MEASURES
from onh_toolkit.stats.eyes import covariates, numbers
from onh_toolkit.stats.groups import single_measures
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import MAX_GRADES, Comparison, compare_methods

BASELINE = "Best single measure"


class Kind(Enum):
    METHOD = auto()
    VARIANT = auto()  # a method with other settings
    LAYER = auto()  # rim width or a thickness
    DEVICE = auto()
    BASELINE = auto()


@dataclass(frozen=True, eq=False)
class Rival:
    """One score of every scan. `source` is the title of its model, or its column."""

    name: str
    kind: Kind
    source: str
    scores: pd.DataFrame

    @property
    def grades(self) -> pd.Series | None:
        """Its column of grades, or a device's score that has only a few values."""
        few = self.kind is Kind.DEVICE and self.scores["score"].nunique() <= MAX_GRADES
        return self.scores["score"] if few else self.scores.get("grade")


class Rivals:
    """By title: the `main` scores, all that are `scored`, and the short names of those `not_run`.

    `problems` says why. Workers score the images meanwhile, until `main` is first asked for, and
    then the variants, until `scored` is.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.repeatable = analysis, True
        self.not_run: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        self._variants: dict[tuple[str, str], Callable[[], pd.DataFrame] | None] = {}
        for title, model in analysis.models.items():
            if model.reads_images:
                self.attempt(title, analysis.begin, title)

    @cached_property
    def main(self) -> dict[str, Rival]:
        """All but the variants."""
        analysis, found = self.analysis, dict[str, Rival]()
        for title in sorted(analysis.models, key=lambda title: analysis.models[title].reads_images):
            name = analysis.names[title]
            found |= self._rival(title, name, Kind.METHOD, title, analysis.scores, title)
            for variant in analysis.variants(title) if title in found else ():
                begin = analysis.begin_variant, title, variant
                self._variants[title, variant] = self.attempt(f"{title}, {variant}", *begin)
        main = {title: found[title] for title in analysis.models if title in found}
        for column in analysis.comparators:
            title = describe(column, analysis.eyes).title(unit=False)
            main |= self._rival(title, column, Kind.LAYER, column, analysis.scores, column)
        for column in analysis.device_scores:
            title, name = f"{column} (device)", f"device_{column}"
            main |= self._rival(title, name, Kind.DEVICE, column, analysis.scores, column)
        if best := self.attempt(BASELINE, lambda: self.single_measures.index[0]):
            scoring = self._best_measure, best
            main |= self._rival(BASELINE, "best_measure", Kind.BASELINE, best, *scoring)
        return main

    @cached_property
    def scored(self) -> dict[str, Rival]:
        """The methods, then their variants, and then the rest."""
        scored = self.methods
        for source, method in self.methods.items():
            for variant in self.analysis.variants(source):
                title, name = f"{source}, {variant}", f"{method.name}_{variant.replace(' ', '_')}"
                if finish := self._variants[source, variant]:
                    scored |= self._rival(title, name, Kind.VARIANT, source, finish)
                else:
                    self.not_run[title] = name
        return scored | self.main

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
        """Of each method with every other score, and with its own variants."""
        eyes, analysis = self.analysis.eyes, self.analysis
        checked_sample(eyes["label"], eyes["label"], eyes["patient"])
        if not self.scored:
            raise OnhError(self.problems[BASELINE])
        pairs = [(a, b) for a, b in combinations(self.main, 2) if a in self.methods]
        pairs += [(each.source, title) for title, each in self.of_kind(Kind.VARIANT).items()]
        scores = {title: each.scores["score"] for title, each in self.scored.items()}
        return compare_methods(
            eyes["label"], scores, eyes["patient"], analysis.n_boot, analysis.seed, pairs=pairs
        )

    @property
    def methods(self) -> dict[str, Rival]:
        return {title: each for title, each in self.main.items() if each.kind is Kind.METHOD}

    @property
    def leader(self) -> str:
        """The method with the greatest ROC area."""
        return self.comparison.table["auc"][list(self.methods)].idxmax()

    def of_kind(self, *kinds: Kind) -> dict[str, Rival]:
        return {title: each for title, each in self.scored.items() if each.kind in kinds}

    def attempt(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """The function's result; or None, with the reason kept under `name`."""
        try:
            return function(*args)
        except SettingError:  # every other result of such a cohort would be as wrong
            raise
        except OnhError as error:
            self.problems[name] = str(error)
        except Exception as error:  # an hour's work must not be lost to one part of it
            self.problems[name] = f"unexpected {type(error).__name__}: {error}"
            self.repeatable = False
        return None

    def _rival(
        self,
        title: str,
        name: str,
        kind: Kind,
        source: str,
        scoring: Callable[..., Any],
        *args: str,
    ) -> dict[str, Rival]:
        """By title; empty if it cannot be scored."""

        def checked() -> pd.DataFrame:
            scores = scoring(*args)
            checked_sample(scores["label"], scores["score"], scores["patient"])
            return scores if "status" in scores else self._with_status(scores, source)

        if (scores := self.attempt(title, checked)) is None:
            self.not_run[title] = name
            return {}
        return {title: Rival(name, kind, source, scores)}

    def _best_measure(self, column: str) -> pd.DataFrame:
        """The measure as a score, turned if it runs against its expected direction."""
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
