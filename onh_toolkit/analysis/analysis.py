"""All the results of one cohort, each worked out when it is first asked for."""

import warnings
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from inspect import signature
from typing import Any, TypeVar

import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.analysis.review import ReviewStudy
from onh_toolkit.classifiers import METHODS, NEED_OCT, by_name
from onh_toolkit.classifiers.adapter import adapted, as_trained
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.classifiers.rim import ShapeRimClassifier, cohort_norms
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import eye_measures, shows_rim
from onh_toolkit.cohort.notes import ReviewNotes
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.finder import find_outline
from onh_toolkit.eye.measures import LOWER, OURS, Family, columns_of, describe
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.stats import validation
from onh_toolkit.stats.eyes import covariates, device_score, eye_table
from onh_toolkit.stats.fellows import asymmetry
from onh_toolkit.stats.maps import Maps, eye_maps, group_maps
from onh_toolkit.stats.misses import joint_model
from onh_toolkit.stats.norms import NormativeData, percentiles
from onh_toolkit.stats.patterns import COMPONENT_NAMES, Patterns, components, damage_patterns
from onh_toolkit.stats.roc import ROC, roc_analysis
from onh_toolkit.stats.similar import similar_eyes
from onh_toolkit.stats.surface_models import ModelComparison, compare_models
from onh_toolkit.stats.validation import Validation
from onh_toolkit.surface.fit import as_model, fit_surface
from onh_toolkit.surface.models import SWINDALE, SurfaceModel
from onh_toolkit.surface.result import SurfaceFit

MAX_EMBEDDED = 1000  # eyes whose images are read for a scatter or a search for likeness
MAX_COMPARED = 500  # people whose scans are fitted again to compare surface models
OUR_COMPARATORS = ["mrw", "rnfl", "retina"]
MAX_USERS_COMPARATORS = 3

Result = TypeVar("Result")


def remembered(work: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Have a method go through `Analysis.once`. `work` describes it, with a {} for a score."""

    def decorate(method: Callable[..., Result]) -> Callable[..., Result]:
        parameters = signature(method)

        @wraps(method)
        def remembering(self: "Analysis", *given: Hashable, **named: Hashable) -> Result:
            _, *arguments = parameters.bind(self, *given, **named).args
            return self.once(work.format(*arguments), method, self, *arguments)

        return remembering

    return decorate


class Analysis:
    """What the report, the panels and a patient's page all show.

    Parameters
    ----------
    cohort : Cohort
    methods : sequence, or mapping by title, optional
        Classifiers to train, or their names: bayes, sas, gps, mra, stepwise and, for OCT, rim
        and shape-rim. By default, all that apply.
    trained : mapping of str to classifier, optional
        Models to use as they are, by title. A person whom one has learnt from is marked
        `trained_on` in its `scores`, with the label -1, and so is in no figure of accuracy.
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
        The classifiers by title, `trained` first. A score is named by one of these or by a column.
    names : dict
        Each title's short name, such as "bayes".
    judged : Cohort
        The eyes that are scored: `test`, or else `cohort`.
    cautions : list of str
        A sentence for each trained model among `methods`, since it will be trained again.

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
        methods: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        trained: Mapping[str, Any] | None = None,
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
        if methods is None:
            is_oct = shows_rim(cohort.scans)
            methods = [name for name in METHODS if is_oct or name not in NEED_OCT]
        if not isinstance(trained, Mapping | None):
            raise OnhError("give trained models by title: trained={'My model': model}")
        self.trained = {title: as_trained(model) for title, model in (trained or {}).items()}
        self.models, self.names = dict(self.trained), {title: title for title in self.trained}
        self.cautions, self.any_device = list[str](), any_device
        for each in methods:
            self.add(*(each, methods[each]) if isinstance(methods, Mapping) else ("", each))
        if any_device:
            self.models = {n: copy(m).set_params(any_device=True) for n, m in self.models.items()}
        if device_scores is None:
            device_scores = columns_of(self.judged.table, Family.DEVICE_SCORE)
        self.device_scores = list(device_scores)
        self.reversed: set[str] = set()  # columns whose known direction the user has turned
        self._known: dict[Hashable, Any] = {}
        self._seen, self._revision = list[tuple[int, pd.DataFrame]](), 0

    @property
    @remembered("Measuring every eye")
    def eyes(self) -> pd.DataFrame:
        """The judged cohort's table, joined by the measures."""
        return eye_table(self.judged, self.disc, self.surface_model, self.as_published)

    def measure_all(self) -> None:
        """Pass over the judged scans once, for all that `eyes` and every method will need."""
        scans = self.judged.scans
        measures = eye_measures(self.surface_model, self.as_published, self.disc, layers=True)
        for model in self.models.values() if len(scans) else ():
            with suppress(OnhError):  # its validation will say why
                measures += model.scan_measures(scans)
        deque(scans.records(*measures), 0)

    @property
    @remembered("Listing the measures of shape")
    def shape(self) -> list[str]:
        """The columns of `eyes` that a classifier learns from unless it is told otherwise."""
        with suppress(OnhError):
            return shape_columns(self.eyes)
        return []

    @property
    @remembered("Listing the layers")
    def layers(self) -> list[str]:
        """The other columns that hold OCT's widths and thicknesses: ours, or a device's."""
        known, shape = self.eyes.select_dtypes("number").dropna(axis=1, how="all"), self.shape
        return [name for name in columns_of(known, Family.LAYER) if name not in shape]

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
    @remembered("Comparing with the healthy eyes")
    def percentiles(self) -> pd.DataFrame:
        """Each of `layers` among healthy eyes of like age and disc size: those of `healthy`."""
        eyes, size = self.eyes, "bmo_area" if "bmo_area" in self.layers else "disc_area"
        known = eyes.filter(["age", size]).select_dtypes("number")
        layers = [name for name in self.layers if describe(name, eyes).direction == LOWER]
        if self._saved_limits or (self.test is not None and self.cohort.has_images):
            return self.healthy(None).percentiles(eyes[layers].join(known)).reindex(columns=layers)
        return percentiles(eyes[layers], eyes["label"], eyes["patient"], known)

    def healthy(self, patient: str | None) -> NormativeData:
        """Gather the healthy eyes of a trained model, or else the training cohort's other ones."""
        if self._saved_limits:
            return self._saved_limits[0]
        return cohort_norms(self.cohort.select(self.cohort.table["patient"] != patient))

    @property
    def _saved_limits(self) -> list[NormativeData]:
        return [model.limits_ for model in self.trained.values() if hasattr(model, "limits_")]

    @property
    @remembered("Listing the columns")
    def columns(self) -> list[str]:
        """The measures, and the user's other numbers."""
        others = self.eyes[covariates(self.eyes)].select_dtypes("number")
        return list(dict.fromkeys([*self.measures, *others]))

    @property
    @remembered("Pairing fellow eyes")
    def asymmetry(self) -> pd.DataFrame:
        """For `shape` and `comparators`, the size of each scan's gap to its fellow eye."""
        return asymmetry(self.eyes, [*self.shape, *self.comparators])

    @remembered("Checking the cohort's settings")
    def require_settings(self) -> None:
        """Raise `SettingError` for a cohort that the gate refuses, as any classifier would."""
        if self.judged.has_images:
            Device().require_settings(self.judged.verdicts(), self.any_device)

    def case(self, id: str) -> "Case":
        """Gather all that is known of one scan."""
        return Case(self, id)

    def table_of(self, column: str) -> pd.DataFrame:
        """Find the table that holds a device's score, a measure, a component or a pattern."""
        if column in self.device_scores:
            return self.judged.table
        if column not in self.eyes and column.startswith("pattern_"):
            return self.patterns().weights
        if column not in self.eyes and column in COMPONENT_NAMES:
            return self.components
        return self.eyes

    def sign(self, score: str) -> int:
        """Give -1 for a column whose low values mean glaucoma, which `scores` negates; else 1."""
        direction = 1 if score in self.models else describe(score, self.table_of(score)).direction
        return -direction if score in self.reversed else direction

    def title(self, score: str) -> str:
        """Name a score for people."""
        if score in self.models:
            return score
        if score in self.device_scores:
            title = score + " (device)" * (describe(score).family is Family.DEVICE_SCORE)
        else:
            title = describe(score, self.table_of(score)).title(unit=False)
        return f"{title}, negated" if self.sign(score) < 0 else title

    @remembered("Scoring each eye by a model that never saw its person: {}")
    def validation(self, title: str) -> Validation:
        """Train a model in each fold, and score the eyes that it never saw."""
        model = self.models[title]
        if title in self.trained:
            return validation.apply_trained(model, self.judged)
        if shape := self._shape_half(title):
            return validation.add_rim(model, self.validation(shape), self.cohort, self.test)
        return validation.cross_validate(model, self.cohort, self.folds, self.seed, test=self.test)

    @remembered("Training on every eye: {}")
    def resubstitution(self, title: str) -> Validation:
        """Train a model on the whole cohort, and score those same eyes."""
        if self.test is None and title not in self.trained:
            if shape := self._shape_half(title):
                whole = self.resubstitution(shape)
                return validation.add_rim(self.models[title], whole, self.cohort, self.cohort)
            return validation.resubstitute(self.models[title], self.cohort)
        [model] = self.validation(title).classifiers  # which has learnt from every eye
        scores = model.score_table(model.inputs(self.cohort)).set_axis(self.cohort.table.index)
        return Validation(scores.join(self.cohort.table[["patient", "label"]]), (model,))

    def variants(self, title: str) -> dict[str, dict[str, Any]]:
        """List the other settings that a model asks to be compared with, by name."""
        [model, *_] = self.validation(title).classifiers
        return {} if title in self.trained else model.variants(self.judged)

    def variant_scores(self, title: str, variant: str) -> pd.DataFrame:
        """Train one of a model's `variants` in each fold, and give its `scores`."""
        model = clone(self.models[title]).set_params(**self.variants(title)[variant])
        settings = self.cohort, self.test, self.folds, self.seed
        return validation.validate(model, *settings, keep_models=False).scores

    @remembered("Reading the inputs: {}")
    def inputs(self, title: str) -> Any:
        """Give a model's X for the judged eyes."""
        return self.models[title].inputs(self.judged)

    def scores(self, score: str) -> pd.DataFrame:
        """Tabulate each eye's score, label and patient. A model is cross-validated for it."""
        if score in self.models:
            return self.validation(score).scores
        self.require_settings()
        eyes = self.judged.table[["label", "patient"]]
        values = device_score(self.table_of(score).assign(**eyes), score)
        return eyes.assign(score=self.sign(score) * values)

    def review(self, score: str, threshold: float = 0.5) -> ReviewStudy:
        """Set a score's calls against the verdicts. A column's `threshold` is in its own unit."""
        notes, cut = ReviewNotes(self.judged).table, self.sign(score) * threshold
        return ReviewStudy(self.scores(score), notes, cut, self.n_boot, self.seed)

    def after_review(self, score: str, threshold: float = 0.5) -> pd.DataFrame:
        """Give the accuracy as labelled, with verdicts as labels, and without poor scans."""
        return self.review(score, threshold).table

    def misses(self, score: str, threshold: float = 0.5) -> pd.DataFrame:
        """Say what kind of eye the score gets wrong, by `misses.joint_model`."""
        return joint_model(self.scores(score), self.eyes, self.sign(score) * threshold)

    @remembered("Resampling people: {}")
    def rocs(self, score: str, ids: tuple[str, ...] = ()) -> dict[str, ROC]:
        """Give the ROC analysis of a score and any grades, by title; with `ids`, of those eyes."""
        eyes, title = self.scores(score).loc[list(ids) or slice(None)], self.title(score)
        return {
            name: roc_analysis(eyes["label"], eyes[column], eyes["patient"], self.n_boot, self.seed)
            for column, name in {"score": title, "grade": f"{title} grades"}.items()
            if column in eyes
        }

    @property
    def mapper(self) -> str:
        """The title of the first model that gives abnormality maps."""
        for title, model in self.models.items():
            if model.maps_abnormality:
                return title
        raise OnhError("no method here gives an abnormality map: add SAS")

    def damage(self) -> Maps:
        """Compare the groups' out-of-fold abnormality maps: by pixel, sector and hour."""
        return self._group_maps(self.mapper)

    @remembered("Mapping every eye: {}")
    def eye_maps(self, title: str) -> Maps:
        """Gather a model's out-of-fold abnormality maps."""
        return eye_maps(self.validation(title), self.inputs(title))

    def patterns(self, count: int = 6) -> Patterns:
        """Find the cohort's patterns of damage, each eye's mixture, and how well they replicate."""
        return self._patterns(self.mapper, count)

    @property
    @remembered("Finding the principal components of shape")
    def components(self) -> pd.DataFrame:
        """The first principal components of `shape`: `component_1` and so on."""
        return components(self.eyes[self.shape])

    @remembered("Comparing surface models")
    def surface_comparison(self) -> ModelComparison:
        """Compare the surface model with the paper's, on the scans of up to 500 people."""
        if self.surface_model is SWINDALE:
            raise OnhError("no other surface model was asked for")
        patients = self.judged.table["patient"]
        some = patients.unique()[:: patients.nunique() // (MAX_COMPARED + 1) + 1]
        cohort, models = self.judged.select(patients.isin(some)), [SWINDALE, self.surface_model]
        return compare_models(cohort, models, self.folds, self.seed, True, self.any_device)

    def features(self, score: str, id: str) -> pd.DataFrame:
        """Give all eyes' features in the model that scored this one; for a column, the measures."""
        if score not in self.models:
            return self.eyes[self.shape]
        fold = self.validation(score).fold_of(id)
        model, X = self.validation(score).classifiers[fold], self.inputs(score)
        if not model.reads_images:
            return model.embedding(X)
        some = self._embedded(score, fold)
        if id in some.index:
            return some
        return pd.concat([some, model.embedding(self.inputs_of(score, id))])

    def inputs_of(self, title: str, id: str) -> Any:
        """Give a model's X for one eye."""
        X = self.inputs(title)
        ids = X.ids if self.models[title].reads_images else X.index
        return validation.take(X, [ids.get_loc(id)])

    @property
    def revision(self) -> int:
        """Rises when a correction or an edit of the table, made anywhere, outdates the results."""
        now = [(each.corrections.size, each.table) for each in {self.cohort, self.judged}]
        pairs = zip(now, self._seen, strict=False)
        if not self._seen or any(a != b or not new.equals(old) for (a, new), (b, old) in pairs):
            if self._seen:
                self.forget()
            self._seen, self._revision = [(n, table.copy()) for n, table in now], self._revision + 1
        return self._revision

    def once(self, work: str, function: Callable[..., Any], *arguments: Hashable) -> Any:
        """Call a function, and again only if the cohort or a score that it is given has changed."""
        models = [self.models[each].get_params() for each in arguments if each in self.models]
        turned = frozenset(self.reversed.intersection(arguments))
        key = function, arguments, self.revision, repr(models), turned
        return self.remember(key, work, partial(function, *arguments))

    def remember(self, key: Hashable, work: str, compute: Callable[[], Any]) -> Any:
        """Compute the result under a key once. A subclass may show `work` as its progress."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def forget(self) -> None:
        """Drop every result."""
        self._known = {}

    def add(self, title: str, method: Any) -> None:
        """Add a method to train: a classifier, or the name of one with this analysis's options."""
        name = title
        if isinstance(method, str):
            name, method = method, by_name(method)()
            options = {"surface_model": self.surface_model, "as_published": self.as_published}
            method.set_params(**{n: v for n, v in options.items() if n in method.get_params()})
        model = clone(adapted(method))
        if (title := title or model.title) in self.models and self.names[title] != name:
            raise OnhError(f"two methods are called {title}: give them as a mapping by title")
        self.models[title], self.names[title] = model, name or title
        if attempt(check_is_fitted, method) is None:
            self.cautions.append(
                f"{title} is trained, but will be trained again on this cohort. "
                f"To use it as it is, give Analysis(cohort, [], trained={{{title!r}: model}})."
            )
            warnings.warn(self.cautions[-1], stacklevel=3)

    def _shape_half(self, title: str) -> str | None:
        """Find the SAS among the methods that is one half of this one."""
        if isinstance(model := self.models[title], ShapeRimClassifier):
            for other, each in self.models.items():
                is_sas = type(each) is SASClassifier and other not in self.trained
                if is_sas and each.get_params() == model.get_params():
                    return other
        return None

    @remembered("Comparing the groups' maps: {}")
    def _group_maps(self, title: str) -> Maps:
        return group_maps(self.eye_maps(title), self.scores(title), self.seed)

    @remembered("Finding the patterns of damage: {}")
    def _patterns(self, title: str, count: int) -> Patterns:
        return damage_patterns(self.eye_maps(title), self.scores(title), count, self.seed)

    @remembered("Finding the features of the eyes: {}")
    def _embedded(self, title: str, fold: int) -> pd.DataFrame:
        X = self.inputs(title)
        return self.validation(title).classifiers[fold].embedding(X[:: len(X) // MAX_EMBEDDED + 1])


@dataclass(eq=False)
class Case:
    """One scan in an `Analysis`, with any corrections applied. Get it from `Analysis.case`."""

    analysis: Analysis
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
        model, as_published = self.analysis.surface_model, self.analysis.as_published
        return fit_surface(self.scan, model=model, as_published=as_published)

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
        """Give this scan's row of a score's table."""
        return self.analysis.scores(score).loc[self.id]

    def model(self, title: str) -> Any:
        """Give the trained classifier that scored this scan."""
        folds = self.analysis.validation(title)
        return folds.classifiers[folds.fold_of(self.id)]

    def shares(self, score: str) -> pd.DataFrame:
        """Give each feature's `share` of the log-odds, and a measure's `own` and `normal` value."""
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
        """Trace this scan's path to health, by the first model that maps abnormality."""
        return self.model(self.analysis.mapper).healthy_reference(self.scan, method)

    def others(self, score: str) -> pd.DataFrame:
        """Give the `role`, `diagnosis` and `score` of the fellow eye and the most similar eyes."""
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
