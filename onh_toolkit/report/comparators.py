"""The scores of an `Analysis` that a report sets side by side, and why any part is absent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.analysis.review import ReviewStudy
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.measures import Family, columns_of, describe
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.gate.device import SettingError
from onh_toolkit.io.text import nearest
from onh_toolkit.oct.measures import LAYER_MEASURES
from onh_toolkit.stats.eyes import covariates
from onh_toolkit.stats.groups import single_measures
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import MAX_GRADES, Comparison, compare_methods

BEST_MEASURE = "best_measure"
VARIANT_WORDS = {"combined": "topography and reflectance"}  # which may be fewer than all channels


class Role(Enum):
    METHOD = auto()
    VARIANT = auto()  # a method with other settings
    COLUMN = auto()  # rim width, a thickness, or another column that was asked for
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
    """The scores that a report compares.

    By title, `scored` holds those that came out, and `not_run` the short names of the others.
    `problems` says why a score, a table or a figure is absent. `primary` has the titles of the
    pair that was chosen beforehand, and `baseline` is the title of the best single measure.
    """

    def __init__(
        self, analysis: Analysis, primary: Sequence[str] | None, specificity: float
    ) -> None:
        self.analysis, self.specificity, self.repeatable = analysis, specificity, True
        self.scored: dict[str, Comparator] = {}
        self.not_run: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        self.baseline = "Best single measure" + (" of shape" if analysis.layers else "")
        columns = dict.fromkeys(analysis.comparators, Role.COLUMN)
        columns |= dict.fromkeys(analysis.device_scores, Role.DEVICE)
        self.primary = None if primary is None else self._titles(primary, columns)
        self._train()
        self._add_columns(columns)
        for title in set(self.primary or ()) - set(self.scored):
            raise OnhError(f"the primary comparison needs {title}: {self.problems[title]}")
        if self.primary:
            self._require_direction(self.primary[1])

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
        return single_measures(self.analysis.eyes, self.shape, True, **self.roc_settings)

    @property
    def roc_settings(self) -> dict[str, Any]:
        return {"seed": self.analysis.seed, "specificity": self.specificity}

    @cached_property
    def comparison(self) -> Comparison:
        """Each method against every other score, and against its own variants."""
        eyes, analysis = self.analysis.eyes, self.analysis
        checked_sample(eyes["label"], eyes["label"], eyes["patient"])
        if not self.scored:
            raise OnhError(self.problems[self.baseline])
        pairs = [(a, b) for a, b in combinations(self.main, 2) if a in self.methods]
        pairs += [(each.source, title) for title, each in self.in_role(Role.VARIANT).items()]
        scores = {title: each.scores["score"] for title, each in self.scored.items()}
        settings = analysis.n_boot, analysis.seed, self.specificity, pairs, self.primary
        return compare_methods(eyes["label"], scores, eyes["patient"], *settings)

    @property
    def methods(self) -> dict[str, Comparator]:
        return self.in_role(Role.METHOD)

    @cached_property
    def ranked(self) -> list[str]:
        """The titles of the `main` scores, from the greatest ROC area down."""
        areas = self.comparison.table["auc"][list(self.main)]
        return list(areas.sort_values(ascending=False, kind="stable").index)

    @property
    def question(self) -> tuple[str, ...]:
        """The primary pair; or else the best method, and the best score that needs no training."""
        methods = [title for title in self.ranked if title in self.methods]
        others = [title for title in self.ranked if title not in methods]
        return self.primary or (*methods[:1], *others[:1])

    @cached_property
    def review(self) -> ReviewStudy | None:
        """The question's method after review, if any of its eyes has a verdict."""
        review = self.analysis.review(self.question[0]) if self.methods else None
        return review if review and review.counts["reviewed"] else None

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

    def _titles(self, primary: Sequence[str], columns: dict[str, Role]) -> tuple[str, str]:
        """Find the primary pair's titles, and add its comparator to `columns` if it is one."""
        if isinstance(primary, str) or len(primary) != 2:
            raise OnhError(f"primary must be a pair, such as ('sas', 'mrw'), not {primary!r}")
        (method, other), analysis = primary, self.analysis
        titles = {key: title for title, name in analysis.names.items() for key in (name, title)}
        if method not in titles:
            raise OnhError(f"the primary method {method!r} is not run: {nearest(method, titles)}")
        titles[BEST_MEASURE] = self.baseline
        known = [*titles, *columns, *analysis.eyes.select_dtypes("number")]
        if other not in known:
            raise OnhError(f"there is no method or measure {other!r}: {nearest(other, known)}")
        if other not in titles:
            titles[other] = self._column_title(other)
            columns.setdefault(other, Role.COLUMN)
        if titles[method] == titles[other]:
            raise OnhError(f"the primary comparison sets {titles[method]} against itself")
        return titles[method], titles[other]

    def _require_direction(self, title: str) -> None:
        """Refuse a rival that would lose only for being read the wrong way round."""
        column, eyes = self.scored[title].source, self.analysis.eyes
        is_unknown = column in eyes and describe(column, eyes).family is Family.UNKNOWN
        if is_unknown and self.comparison.table.at[title, "auc"] < 0.5:
            raise OnhError(
                f"{column} is lower in glaucoma here, but was taken to be higher: negate it, or "
                f"declare it in the manifest, as measures: {{{column}: lower}}"
            )

    def _train(self) -> None:
        """Cross-validate each method and its variants, and train it on every eye."""
        analysis = self.analysis
        for title, name in analysis.names.items():
            self._add(title, name, Role.METHOD, title, partial(analysis.scores, title))
        for source, method in self.methods.items():
            for variant in analysis.variants(source):
                title = f"{source}, {VARIANT_WORDS.get(variant, variant)}"
                name = f"{method.name}_{variant.replace(' ', '_')}"
                scoring = partial(analysis.variant_scores, source, variant)
                self._add(title, name, Role.VARIANT, source, scoring)
            self.attempt(f"{source} on every eye", analysis.resubstitution, source)

    def _add_columns(self, columns: dict[str, Role]) -> None:
        """Add the scores that need no training: these columns, and the best measure."""
        for column, role in columns.items():
            name = f"device_{column}" if role is Role.DEVICE else column
            scoring = partial(self.analysis.scores, column)
            self._add(self._column_title(column), name, role, column, scoring)
        if best := self.attempt(self.baseline, lambda: self.single_measures.index[0]):
            scoring = partial(self._best_measure, best)
            self._add(self.baseline, BEST_MEASURE, Role.BASELINE, best, scoring)

    def _column_title(self, column: str) -> str:
        return self.analysis.title(column).removesuffix(", negated")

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
        scores, turned = self.analysis.scores(column), self.single_measures.at[column, "auc"] < 0.5
        return scores.assign(score=-scores["score"]) if turned else scores

    def _with_status(self, scores: pd.DataFrame, column: str) -> pd.DataFrame:
        """Give a column's scores the status and reason that a method's have."""
        eyes, missing = self.analysis.eyes, scores["score"].isna()
        why = eyes.get("layer_reason" if column in LAYER_MEASURES else "reason")
        reason = pd.Series(f"no value for {column}", scores.index)
        if why is not None and column not in self.analysis.judged.table:
            reason = why.where(why.fillna("") != "", reason)
        status = missing.map({False: str(Status.OK), True: str(Status.FAILED)})
        return scores.assign(status=status, reason=reason.where(missing, ""))
