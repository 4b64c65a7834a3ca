"""All the results of one cohort, each worked out when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import pandas as pd

from onh_toolkit.case import Case
from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.classifiers.adapter import adapted
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.measures import LOWER, Family, columns_of, describe
from onh_toolkit.stats.eyes import covariates, device_score, eye_table
from onh_toolkit.stats.roc import ROC, roc_analysis
from onh_toolkit.stats.validation import Validation, cross_validate, resubstitute, take

MAX_EMBEDDED = 1000  # eyes whose images are read for a scatter or a search for likeness


class Analysis:
    """What the report, the panels and a patient's page all show.

    Parameters
    ----------
    cohort : Cohort
    methods : sequence of str, or mapping of str to classifier, optional
        Names from bayes, sas, gps, mra and stepwise (by default all), or any untrained
        classifiers by title.
    test : Cohort, optional
        Other people to judge the models on, in place of cross-validation.
    folds, seed
        As for `cross_validate`.
    n_boot : int, default 2000
        Bootstrap samples for each ROC analysis.
    disc : bool, default True
        Add the disc's stereometry to the measures.
    device_scores : sequence of str, optional
        Columns with a device's own scores; by default those with GPS or MRA in their name.

    Attributes
    ----------
    models : dict
        The untrained classifiers by title. A score is named by one of these or by a column.
    judged : Cohort
        The eyes that are scored: `test`, or else `cohort`.
    progress : callable
        Takes a sentence about the work in hand, and gives the context that it runs in.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> analysis = Analysis(onh.load_cohort("demo"), ["bayes"], disc=False)
    >>> analysis.scores("Bayes classifier")["score"].count() > 270
    np.True_
    """

    def __init__(
        self,
        cohort: Cohort,
        methods: Sequence[str] | Mapping[str, Any] | None = None,
        *,
        test: Cohort | None = None,
        folds: int | None = 10,
        seed: int = 0,
        n_boot: int = 2000,
        disc: bool = True,
        device_scores: Sequence[str] | None = None,
    ) -> None:
        self.cohort, self.test, self.judged = cohort, test, cohort if test is None else test
        self.folds, self.seed, self.n_boot, self.disc = folds, seed, n_boot, disc
        if not isinstance(methods, Mapping):
            classes = [by_name(name) for name in (METHODS if methods is None else methods)]
            methods = {each.title: each() for each in classes}
        self.models = {title: adapted(model) for title, model in methods.items()}
        if device_scores is None:
            device_scores = columns_of(self.judged.table, Family.DEVICE_SCORE)
        self.device_scores = list(device_scores)
        self.progress: Callable[[str], AbstractContextManager[Any]] = lambda work: nullcontext()
        self.reversed: set[str] = set()  # columns whose known direction the user has turned
        self._known: dict[tuple[Any, ...], Any] = {}
        self._corrections = cohort.mends

    @property
    def eyes(self) -> pd.DataFrame:
        """The judged cohort's table, joined by the measures."""
        return self.once("Measuring every eye", lambda: eye_table(self.judged, self.disc))

    @property
    def measures(self) -> list[str]:
        """The columns of `eyes` that describe shape."""
        with suppress(OnhError):
            return self.once("Listing the measures", lambda: shape_columns(self.eyes))
        return []

    @property
    def columns(self) -> list[str]:
        """The measures, and the user's other numbers."""

        def listed() -> list[str]:
            others = self.eyes[covariates(self.eyes)].select_dtypes("number")
            return list(dict.fromkeys([*self.measures, *others]))

        return self.once("Listing the columns", listed)

    def case(self, id: str) -> Case:
        """All that is known of one scan."""
        return Case(self, id)

    def is_lower(self, column: str) -> bool:
        """Whether low values mean glaucoma, so that the column is negated as a score."""
        table = self.judged.table if column in self.device_scores else self.eyes
        return (describe(column, table).direction == LOWER) != (column in self.reversed)

    def title(self, score: str) -> str:
        """A score's name for people."""
        if score in self.models:
            return score
        if score in self.device_scores:
            title = f"{score} (device)"
        else:
            title = describe(score, self.eyes).title(unit=False)
        return f"{title}, negated" if self.is_lower(score) else title

    def validation(self, title: str) -> Validation:
        """A model's scores of eyes that it never saw, and the trained models."""
        return self.once(
            f"Cross-validating by patient: {title}",
            lambda: cross_validate(
                self.models[title], self.cohort, self.folds, self.seed, test=self.test
            ),
            title,
        )

    def resubstitution(self, title: str) -> Validation:
        """The model trained on the whole cohort, and its scores of those same eyes."""
        return self.once(
            f"Training on every eye: {title}",
            lambda: resubstitute(self.models[title], self.cohort),
            title,
        )

    def inputs(self, title: str) -> Any:
        """A model's X for the judged eyes."""
        return self.once(
            f"Reading the inputs: {title}", lambda: self.models[title].inputs(self.judged), title
        )

    def scores(self, score: str) -> pd.DataFrame:
        """A row an eye with score, label and patient. A model's scores are out of fold."""
        if score in self.models:
            return self.validation(score).scores
        table = self.judged.table if score in self.device_scores else self.eyes
        values = device_score(table, score)
        return table[["label", "patient"]].assign(score=-values if self.is_lower(score) else values)

    def rocs(self, score: str) -> dict[str, ROC]:
        """The score's ROC analysis by title, and that of its grades if it has any."""

        def analysed() -> dict[str, ROC]:
            eyes, title = self.scores(score), self.title(score)
            return {
                name: roc_analysis(
                    eyes["label"], eyes[column], eyes["patient"], self.n_boot, self.seed
                )
                for column, name in {"score": title, "grade": f"{title} grades"}.items()
                if column in eyes
            }

        return self.once(f"Resampling people: {score}", analysed, score)

    def features(self, score: str, id: str) -> pd.DataFrame:
        """The eyes as seen by the model that scored this one; for a column, the measures."""
        if score not in self.models:
            return self.eyes[self.measures]
        fold = self.validation(score).fold_of(id)
        model, X = self.validation(score).classifiers[fold], self.inputs(score)
        if not model.reads_images:
            return model.embedding(X)
        some = self.once(
            f"Finding the features of fold {fold + 1}: {score}",
            lambda: model.embedding(X[:: len(X) // MAX_EMBEDDED + 1]),
            score,
        )
        if id in some.index:
            return some
        return pd.concat([some, model.embedding(self.inputs_of(score, id))])

    def inputs_of(self, title: str, id: str) -> Any:
        """A model's X for one eye."""
        X = self.inputs(title)
        ids = X.ids if self.models[title].reads_images else X.index
        return take(X, [ids.get_loc(id)])

    def notice_corrections(self) -> bool:
        """Drop what a correction, kept here or elsewhere, has made stale. True if there is one."""
        now = self.cohort.mends
        if now == self._corrections:
            return False
        self._corrections = now
        # A model that reads the images themselves takes no fit or outline.
        sound = [title for title, model in self.models.items() if model.reads_images]
        self._known = {key: result for key, result in self._known.items() if key[1] in sound}
        return True

    def once(self, work: str, compute: Callable[[], Any], score: str | None = None) -> Any:
        """Compute a result, and again only if the score that it depends on has changed."""
        settings = repr(self.models[score].get_params()) if score in self.models else ""
        key = work, score, settings, score in self.reversed
        known = self._known  # a correction meanwhile replaces it, and this result with it
        if key not in known:
            with self.progress(work):
                known[key] = compute()
        return known[key]
