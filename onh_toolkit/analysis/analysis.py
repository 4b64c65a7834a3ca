"""All the results of one cohort, each worked out when it is first asked for."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from onh_toolkit.analysis.case import Case
from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.classifiers.adapter import adapted
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import disc_step, surface_step
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import LOWER, OURS, Family, columns_of, describe
from onh_toolkit.gate.identity import DIGEST_STEP
from onh_toolkit.oct.measures import layers_step
from onh_toolkit.stats.eyes import covariates, device_score, eye_table
from onh_toolkit.stats.fellows import asymmetry
from onh_toolkit.stats.maps import GroupMaps, group_maps
from onh_toolkit.stats.norms import percentiles
from onh_toolkit.stats.roc import ROC, roc_analysis
from onh_toolkit.stats.surface_models import ModelComparison, compare_models
from onh_toolkit.stats.validation import (
    Validation,
    assign_folds,
    begin_validation,
    cross_validate,
    resubstitute,
    take,
)
from onh_toolkit.surface.model import SWINDALE, SurfaceModel
from onh_toolkit.surface.models import as_model

MAX_EMBEDDED = 1000  # eyes whose images are read for a scatter or a search for likeness
MAX_COMPARED = 500  # people whose scans are fitted again to compare surface models
OUR_COMPARATORS = ["mrw", "rnfl", "retina"]
MAX_USERS_COMPARATORS = 3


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
        Add the disc's stereometry to the measures. OCT always has its rim width and thicknesses.
    device_scores : sequence of str, optional
        Columns with a device's own scores; by default those with GPS or MRA in their name.
    surface_model : "swindale", "oval" or SurfaceModel
        Gives the measures, and the named methods' features where they can take another model.
    as_published : bool, default False
        Measure, and run the named methods, as their papers do.
    any_device : bool, default False
        Let every method take unusual scales, and another modality or pixel size than it learnt.

    Attributes
    ----------
    models : dict
        The untrained classifiers by title. A score is named by one of these or by a column.
    names : dict
        Each title's short name, such as "bayes".
    judged : Cohort
        The eyes that are scored: `test`, or else `cohort`.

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
        surface_model: str | SurfaceModel = "swindale",
        as_published: bool = False,
        any_device: bool = False,
    ) -> None:
        self.cohort, self.test, self.judged = cohort, test, cohort if test is None else test
        self.folds, self.seed, self.n_boot, self.disc = folds, seed, n_boot, disc
        self.surface_model, self.as_published = as_model(surface_model), as_published
        if isinstance(methods, Mapping):
            self.names = {title: title for title in methods}
        else:
            self.names = {by_name(n).title: n for n in (METHODS if methods is None else methods)}
            options = {"surface_model": surface_model, "as_published": as_published}
            methods = {title: _configured(name, options) for title, name in self.names.items()}
        self.models = {title: adapted(model) for title, model in methods.items()}
        self.any_device = any_device
        if any_device:
            self.models = {n: clone(m).set_params(any_device=True) for n, m in self.models.items()}
        if device_scores is None:
            device_scores = columns_of(self.judged.table, Family.DEVICE_SCORE)
        self.device_scores = list(device_scores)
        self.reversed: set[str] = set()  # columns whose known direction the user has turned
        self._known: dict[Hashable, Any] = {}
        self._begun: dict[tuple[str, str], Callable[[], Validation]] = {}
        self._corrections = cohort.mends

    @property
    def eyes(self) -> pd.DataFrame:
        """The judged cohort's table, joined by the measures."""

        def measured() -> pd.DataFrame:
            self.prefetch()
            return eye_table(self.judged, self.disc, self.surface_model, self.as_published)

        return self.once("Measuring every eye", measured)

    def prefetch(self, models: Iterable[Any] = ()) -> None:
        """Load each judged scan once, for all that `eyes` and these models will ask of it."""
        if not len(scans := self.judged.scans):
            return
        steps = [DIGEST_STEP, surface_step(self.surface_model, self.as_published), layers_step()]
        if self.disc:
            steps += [surface_step(), disc_step()]
        for model in models:
            with suppress(OnhError):  # its validation will say why
                steps += model.steps(scans)
        scans.prefetch(steps)

    @property
    def shape(self) -> list[str]:
        """The columns of `eyes` that a classifier learns from unless it is told otherwise."""
        with suppress(OnhError):
            return self.once("Listing the measures of shape", lambda: shape_columns(self.eyes))
        return []

    @property
    def layers(self) -> list[str]:
        """The other columns that hold OCT's widths and thicknesses: ours, or a device's."""

        def listed() -> list[str]:
            known = self.eyes.select_dtypes("number").dropna(axis=1, how="all")
            return [name for name in columns_of(known, Family.LAYER) if name not in self.shape]

        return self.once("Listing the layers", listed)

    @property
    def measures(self) -> list[str]:
        """The columns of `shape` and of `layers`."""
        return [*self.shape, *self.layers]

    @property
    def comparators(self) -> list[str]:
        """The layers to show beside the methods: ours for the whole disc, and a device's first."""
        users = [name for name in self.layers if name not in OURS][:MAX_USERS_COMPARATORS]
        return [name for name in OUR_COMPARATORS if name in self.layers] + users

    @property
    def percentiles(self) -> pd.DataFrame:
        """Each of `layers` among other people's healthy eyes of like age and disc size."""

        def placed() -> pd.DataFrame:
            eyes = self.eyes
            size = "bmo_area" if "bmo_area" in self.layers else "disc_area"
            known = eyes.filter(["age", size]).select_dtypes("number")
            layers = [name for name in self.layers if describe(name, eyes).direction == LOWER]
            return percentiles(eyes[layers], eyes["label"], eyes["patient"], known)

        return self.once("Comparing with the healthy eyes", placed)

    @property
    def columns(self) -> list[str]:
        """The measures, and the user's other numbers."""

        def listed() -> list[str]:
            others = self.eyes[covariates(self.eyes)].select_dtypes("number")
            return list(dict.fromkeys([*self.measures, *others]))

        return self.once("Listing the columns", listed)

    @property
    def asymmetry(self) -> pd.DataFrame:
        """For `shape` and `comparators`, the size of each scan's gap to its fellow eye."""
        columns = [*self.shape, *self.comparators]
        return self.once("Pairing fellow eyes", lambda: asymmetry(self.eyes, columns))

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
        settings = self.models[title], self.cohort, self.folds, self.seed
        return self.once(
            f"Cross-validating by patient: {title}",
            self._begun.pop((title, "folds"), partial(cross_validate, *settings, test=self.test)),
            title,
        )

    def begin(self, title: str) -> None:
        """Set any workers going on a model's `validation` and `resubstitution`."""
        self.cohort.require_distinct(self.test)
        model = self.models[title]
        self._begun[title, "folds"] = self._begin(model)
        if self.test is None:
            self._begun[title, "all"] = begin_validation(model, self.cohort, None, None, ahead=True)

    def resubstitution(self, title: str) -> Validation:
        """The model trained on the whole cohort, and its scores of those same eyes."""

        def trained() -> Validation:
            if self.test is None:
                begun = self._begun.pop((title, "all"), None)
                return begun() if begun else resubstitute(self.models[title], self.cohort)
            [model] = self.validation(title).classifiers  # which has learnt from every eye
            scores = model.score_table(model.inputs(self.cohort)).set_axis(self.cohort.table.index)
            return Validation(scores.join(self.cohort.table[["patient", "label"]]), (model,))

        return self.once(f"Training on every eye: {title}", trained, title)

    def variants(self, title: str) -> dict[str, dict[str, Any]]:
        """The other settings that a model asks to be compared with, by name."""
        return self.validation(title).classifiers[0].variants(self.judged)

    def begin_variant(self, title: str, variant: str) -> Callable[[], pd.DataFrame]:
        """Begin `scores` with one of the model's `variants`, and give the function that waits."""
        model = clone(self.models[title]).set_params(**self.variants(title)[variant])
        finish = self._begin(model, keep_models=False)
        return lambda: finish().scores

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

    @property
    def mapper(self) -> str:
        """The title of the first model that gives abnormality maps."""
        for title, model in self.models.items():
            if model.maps_abnormality:
                return title
        raise OnhError("no method here gives an abnormality map: add SAS")

    def damage(self) -> GroupMaps:
        """Where the groups' out-of-fold abnormality maps differ: by pixel, sector and hour."""
        title = self.mapper
        return self.once(
            f"Mapping every eye: {title}",
            lambda: group_maps(self.validation(title), self.judged.scans, self.seed),
            title,
        )

    def surface_comparison(self) -> ModelComparison:
        """The surface model beside the paper's, on the scans of up to 500 people."""
        if self.surface_model is SWINDALE:
            raise OnhError("no other surface model was asked for")
        patients = self.judged.table["patient"]
        some = patients.unique()[:: patients.nunique() // (MAX_COMPARED + 1) + 1]
        cohort, models = self.judged.select(patients.isin(some)), [SWINDALE, self.surface_model]
        return self.once(
            "Comparing surface models",
            lambda: compare_models(cohort, models, self.folds, self.seed, True, self.any_device),
        )

    def features(self, score: str, id: str) -> pd.DataFrame:
        """The eyes as seen by the model that scored this one; for a column, the measures."""
        if score not in self.models:
            return self.eyes[self.shape]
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
        self.forget(lambda key: key[1] in sound)
        return True

    def once(self, work: str, compute: Callable[[], Any], score: str | None = None) -> Any:
        """Compute a result, and again only if the score that it depends on has changed."""
        settings = repr(self.models[score].get_params()) if score in self.models else ""
        return self.remember((work, score, settings, score in self.reversed), work, compute)

    def remember(self, key: Hashable, work: str, compute: Callable[[], Any]) -> Any:
        """The result under a key. `work` describes it, for a subclass that shows progress."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def forget(self, keep: Callable[[Any], bool]) -> None:
        """Drop each result whose key is not one to keep."""
        self._known = {key: result for key, result in self._known.items() if keep(key)}

    def _begin(self, model: Any, keep_models: bool = True) -> Callable[[], Validation]:
        fold = assign_folds(self.cohort.table, self.folds, self.seed) if self.test is None else None
        ahead = model.reads_images  # any other's folds are quicker to run than to send
        return begin_validation(model, self.cohort, self.test, fold, True, ahead, keep_models)


def _configured(method: str, options: Mapping[str, Any]) -> Any:
    """A named method, with those of the options that it has."""
    model = by_name(method)()
    return model.set_params(**{n: v for n, v in options.items() if n in model.get_params()})
