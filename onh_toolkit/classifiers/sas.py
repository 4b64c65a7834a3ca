"""The second paper's classifier: the shape abnormality score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import compress, islice
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.classifiers.base import EyeClassifier, prior_log_odds, require_both_groups
from onh_toolkit.classifiers.sas_screening import Screened, familiar_distance, outcome_table
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.people import labels_and_people
from onh_toolkit.cohort.scans import LazyScans, ScanMeasure, Scans, as_scans
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import OUTCOME_COLUMNS, UNMEASURED, Cause, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device, site_columns
from onh_toolkit.gate.image import WIDTH
from onh_toolkit.sas import training
from onh_toolkit.sas.descent import Descent, Route, follow_gradient, go_straight
from onh_toolkit.sas.gp import log_odds_of
from onh_toolkit.sas.images import PAPER_MM, Grid, Prepared, prepare
from onh_toolkit.sas.kernel import squared_distances
from onh_toolkit.sas.limits import AbnormalityMaps
from onh_toolkit.sas.recipe import Recipe
from onh_toolkit.sas.reference import HealthyEyes, HealthyPath

VARIANTS = {
    "topography": ["depth"],
    "reflectance": ["reflectance"],
    "combined": training.PAPER_CHANNELS,
}


@dataclass(eq=False, repr=False)
class SASClassifier(EyeClassifier):
    """The shape abnormality score of Zhu et al. (2014): wavelets, kernel PCA, a Gaussian process.

    Where two defaults are given, the second is that of ``as_published=True``.

    Parameters
    ----------
    channels : list of str, optional
        Depth and every brightness image; or depth and reflectance.
    prior : float, optional
        The probability of glaucoma before the eye is seen: 0.5; or the training eyes' share.
    wavelet : str, default "sym4"
        Any of PyWavelets' discrete wavelets.
    best_basis : bool, optional
        Search for the packet's tree: False; or True.
    coefficients : int, default 1615
        How many details to keep of each channel. This is the paper's 3%.
    width : float or (float, float), default 3.0
        Of kernel PCA's Gaussian, in typical distances from the mean image. A pair is for depth
        and for each brightness image.
    components : (int, int), optional
        Kept by kernel PCA, as such a pair: (26, 10); or (26, 3).
    field_mm, levels : float and int, optional
        The side of the analysed square and the packet's depth: to suit the scans; or 2.56 and 5.
    centre : bool, optional
        Centre each image on its disc: True; or False.
    max_eyes : int, default 1500
        Past this, a subset of the eyes is learnt from.
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.
    guarded : bool, optional
        Hold the process's length scales together with a prior: True; or False.
    as_published : bool, default False
        Follow the paper in every stage: also no levelling, gain or blur, its entropy, its choice
        of coefficients, 95% of the variance, and its gradient descent.

    Examples
    --------
    >>> from onh_toolkit.datasets.synthetic import synthetic_eye
    >>> scans = [synthetic_eye(seed, loss=0.6 * (seed % 2))[0] for seed in range(32)]
    >>> sas = SASClassifier().fit(scans[:30], [0, 1] * 15)
    >>> sas.predict(scans[30:]).tolist()
    [0, 1]
    >>> sas.healthy_reference(scans[31]).abnormality.shape
    (128, 128)
    """

    title = "SAS"
    reads_images = explains = maps_abnormality = needs_channels = True

    channels: Sequence[str] | None = None
    prior: float | None = None
    wavelet: str = "sym4"
    best_basis: bool | None = None
    coefficients: int = 1615
    width: float | tuple[float, float] = 3.0
    components: tuple[int, int] | None = None
    field_mm: float | None = None
    levels: int | None = None
    centre: bool | None = None
    max_eyes: int = 1500
    any_device: bool = False
    guarded: bool | None = None
    as_published: bool = False

    def inputs(self, cohort: Cohort) -> LazyScans:
        if not cohort.has_images:
            raise ModelError("SAS needs images, and this cohort is a table without any")
        if site_columns(cohort.table):  # which the scans alone do not tell
            getattr(self, "device_", Device()).require_sites(cohort.verdicts(), self.any_device)
        return cohort.scans.without("start")  # so that keeping a fit trains nothing again

    def scan_measures(self, scans: LazyScans) -> list[ScanMeasure]:
        # Past `max_eyes`, the images would not stay in memory.
        grid = getattr(self, "grid_", None) or self._grid(scans)
        return [partial(prepare, grid=grid)] if len(scans) <= self.max_eyes else []

    def variants(self, cohort: Cohort) -> dict[str, dict[str, Any]]:
        used = set(self.channels_)
        return {name: {"channels": each} for name, each in VARIANTS.items() if set(each) < used}

    @one_thread()
    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the features from every usable eye, and the score from the diagnosed ones.

        Parameters
        ----------
        X : Cohort or sequence of Scan
        y : array of shape (eyes,)
            1 for glaucoma, 0 for normal, and -1 for no diagnosis.
        groups : array of shape (eyes,), optional
            Each eye's patient. Without it, fellow eyes make the healthy limits a little narrow.

        Returns
        -------
        self
        """
        recipe, eyes = self.recipe, self.training_set(X, y, groups)
        self.__dict__.pop("_healthy", None)  # it was an earlier fit's
        self.grid_, self.channels_, self.labels_ = eyes.grid, eyes.channels, eyes.labels
        self.people_, self.device_ = eyes.people, eyes.device
        self.bases_, kernels = {}, {}
        for name in eyes.channels:
            basis, points = recipe.basis(*eyes.decompose(recipe, name))
            squares = squared_distances(points, points)
            self.bases_[name] = replace(basis, familiar=familiar_distance(squares, eyes.people))
            kernels[name] = recipe.kernel(name, points, squares)
        self.reduction_, self.process_ = recipe.classifier(kernels, eyes.labels)
        return self

    def score_table(self, X: Scans) -> pd.DataFrame:
        """Score eyes, and say how each fared.

        Parameters
        ----------
        X : Cohort or sequence of Scan

        Returns
        -------
        DataFrame
            By id: `score`, `status`, `reason` and `cause`; `low` and `high`, the 95% interval of
            the eye's probability; and `novelty`, which is over 1 for an unfamiliar eye.
        """
        table, features = self._each_eye(X, attrgetter("features"))
        score = self.score_features(features)
        low, high = (expit(self._shifted(end)) for end in self.process_.interval(features))
        # Far out in a tail, a mean can lie outside the central interval.
        table = table.assign(score=score, low=np.minimum(low, score), high=np.maximum(high, score))
        return table[["score", *OUTCOME_COLUMNS, "low", "high", "novelty"]]

    def transform(self, X: Scans) -> pd.DataFrame:
        """Compute the features that the Gaussian process sees.

        Parameters
        ----------
        X : Cohort or sequence of Scan

        Returns
        -------
        DataFrame
            By id, a column a feature. NaN for an eye with no score.
        """
        table, features = self._each_eye(X, attrgetter("features"))
        return pd.DataFrame(features, table.index)

    embedding = transform

    def explain(self, X: Scans) -> pd.DataFrame:
        """Split each eye's log-odds among the channels.

        Parameters
        ----------
        X : Cohort or sequence of Scan

        Returns
        -------
        DataFrame
            By id: each channel's share, and the "healthy mean" eye's log-odds, which they add to.
        """
        healthy = self._healthy
        table, values = self._each_eye(X, lambda eyes: healthy.shares(eyes.points, self.log_odds))
        return pd.DataFrame(values, table.index, [*self.channels_, "healthy mean"])

    @one_thread()
    def healthy_reference(self, scan: Scan, method: str | None = None) -> HealthyPath:
        """Trace the path from an eye to what it would look like if it were healthy.

        Parameters
        ----------
        scan : Scan
        method : {"damage", "gradient"}, optional
            "damage" takes away the eye's own departure from health. "gradient" is the paper's
            steepest descent, and the default only if the model is `as_published`.

        Returns
        -------
        HealthyPath
            The score falls at each of its steps.

        Raises
        ------
        ScanError
            For an eye with no score.
        """
        method = method or ("gradient" if self.as_published else "damage")
        if method not in ("damage", "gradient"):
            raise ModelError(f"the method must be damage or gradient, not {method!r}")
        eye, descent = self._descent(scan)
        if method == "gradient":
            return self._path(follow_gradient(descent), eye, scan)
        path = self._path(self._healthy.route(descent, self._prior), eye, scan)
        return replace(path, limits={name: self._healthy.limits(name) for name in self.channels_})

    @one_thread()
    def baseline_reference(self, scan: Scan, baseline: Scans) -> HealthyPath:
        """Trace the path from a visit back to the same eye's baseline, as Zhu et al. propose.

        Parameters
        ----------
        scan : Scan
        baseline : Scan or sequence of Scan
            Already registered to `scan`, as `detect_change` does it. Several are averaged.

        Returns
        -------
        HealthyPath
            Its maps are the visit less the baseline. It has no marks, and its score may rise.
        """
        eye, descent = self._descent(scan)
        centre, used = (float(eye.x.mean()), float(eye.y.mean())), self.channels_
        before = [self._descent(each, centre)[0] for each in as_scans(baseline)]
        if not before:
            raise ModelError("there is no baseline scan")
        differences = {
            name: eye.image(name, used) - np.mean([each.image(name, used) for each in before], 0)
            for name in used
        }
        eye = replace(eye, measured=np.all([each.measured for each in (eye, *before)], axis=0))
        route = go_straight(descent, differences, "the eye's own baseline is reached")
        return replace(self._path(route, eye, scan), reference_name="baseline")

    @one_thread()
    def abnormality_maps(self, X: Scans, channel: str = "depth") -> AbnormalityMaps:
        """Map many eyes' departures from health at once, without their paths.

        Parameters
        ----------
        X : Cohort or sequence of Scan
        channel : str, default "depth"

        Returns
        -------
        AbnormalityMaps
        """
        healthy = self._healthy
        if channel not in self.channels_:
            raise ModelError(f"the model has the channels {self.channels_}, and not {channel!r}")
        number = self.channels_.index(channel)
        measured: list[Array] = []
        nowhere = np.zeros((self.grid_.size,) * 2, bool)

        def maps(eyes: Screened) -> Array:
            measured.extend(nowhere if isinstance(e, Outcome) else e.measured for e in eyes.images)
            return healthy.departures(channel, eyes.points[number]).astype(np.float32)

        table, values = self._each_eye(X, maps)
        return AbnormalityMaps(table.index, values, np.array(measured), healthy.limits(channel))

    @property
    def recipe(self) -> Recipe:
        """The paper's recipe or ours, with the settings that were given."""
        given = {each.name: getattr(self, each.name) for each in fields(Recipe)}
        settings = {name: value for name, value in given.items() if value is not None}
        return Recipe(**settings) if self.as_published else training.TunedRecipe(**settings)

    def training_set(
        self, X: Scans, y: ArrayLike, groups: ArrayLike | None
    ) -> training.TrainingSet:
        """Check and prepare the eyes that `fit` would learn from."""
        scans = as_scans(X)
        labels, people = labels_and_people(y, groups, scans.ids)
        require_both_groups(labels)
        if self.prior is not None:  # a wrong one is refused before the slow part
            prior_log_odds(self.prior)
        grid, rows = self._grid(scans), training.subset(labels, people, self.max_eyes)
        records = list(scans[rows].records(partial(prepare, grid=grid)))
        prepared = [eye for _, [eye] in records if isinstance(eye, Prepared)]
        if not prepared:
            raise ModelError(f"no scan can be used: {records[0].results[0].reason}")
        channels = training.chosen_channels(prepared, self._named_channels)
        table, labels, people = outcome_table(records, channels), labels[rows], people[rows]
        used = table["status"].eq(Status.OK).to_numpy()
        require_both_groups(labels[used])
        device = Device.of(table, labels, used, self.any_device)
        eyes = [record.results[0] for record in compress(records, used)]
        return training.TrainingSet(eyes, labels[used], people[used], channels, grid, device)

    def score_features(self, features: Array) -> Array:
        """Compute SAS at any (points, features), such as those of `transform`."""
        return expit(self.log_odds(features))

    def log_odds(self, features: Array) -> Array:
        """Compute the logit of `score_features`, which stays exact where the score rounds to 1."""
        return self._shifted(self.process_.probit(np.asarray(features)))

    def _shifted(self, probit: Array) -> Array:
        """Convert to log-odds, with the prior in place of the training eyes' share of glaucoma."""
        shift = prior_log_odds(self._prior) - logit(self._share)
        return log_odds_of(probit) + shift

    @property
    def _share(self) -> float:
        return float(self.labels_[self.labels_ >= 0].mean())

    @property
    def _prior(self) -> float:
        if self.prior is not None:
            return self.prior
        return self._share if self.as_published else 0.5

    @cached_property
    def _healthy(self) -> HealthyEyes:
        check_is_fitted(self, "process_")
        people = vars(self).get("people_", np.arange(len(self.labels_)))  # format 1 has none
        return HealthyEyes(self.grid_, self.bases_, self.reduction_, self.labels_, people)

    @property
    def _named_channels(self) -> list[str] | None:
        return None if self.channels is None else np.atleast_1d(self.channels).tolist()

    def _grid(self, scans: LazyScans) -> Grid:
        """Choose the paper's grid, or one that suits a sample of the scans in any order."""
        if self.as_published:
            grid = Grid.suiting(PAPER_MM, 0.01, self.field_mm or PAPER_MM, self.levels or 5)
            # At the paper's 10 µm, all of a volume's channels would take 3 MB an eye.
            only = tuple(sorted({*training.PAPER_CHANNELS, *(self._named_channels or ())}))
            return replace(grid, centred=bool(self.centre), corrected=False, only=only)
        known = [each.readings for each, _ in scans.sample().records(progress=False) if each.passed]
        extents = [(each[WIDTH], each["pixel_mm"]) for each in known] or [(2.9, 0.01)]
        width, pixel = np.median(extents, axis=0)
        grid = Grid.suiting(width, pixel, self.field_mm, self.levels)
        return replace(grid, centred=self.centre is None or bool(self.centre))

    def _each_eye(
        self, X: Scans, compute: Callable[[Screened], Array]
    ) -> tuple[pd.DataFrame, Array]:
        """Give each eye's outcome, and its result of `compute`, which is NaN if it has no score."""
        check_is_fitted(self, "process_")
        if not len(scans := as_scans(X)):
            raise ModelError("there are no scans to score")
        stream, tables, results = scans.records(partial(prepare, grid=self.grid_)), [], []
        while eyes := list(islice(stream, training.CHUNK)):
            screened = Screened(eyes, self.bases_, self.reduction_)
            tables.append(screened.table)
            results.append(compute(screened))
        table, values = self._gated(pd.concat(tables, ignore_index=True)), np.concatenate(results)
        values[table["status"] != Status.OK] = np.nan
        return table.set_axis(scans.ids), values

    def _descent(
        self, scan: Scan, centre: tuple[float, float] | None = None
    ) -> tuple[Prepared, Descent]:
        check_is_fitted(self, "process_")
        records = as_scans(scan).records(partial(prepare, grid=self.grid_, centre=centre))
        screened = Screened(list(records), self.bases_, self.reduction_)
        status, reason, cause = self._gated(screened.table).loc[0, OUTCOME_COLUMNS]
        if status != Status.OK:
            raise ScanError(f"there is no healthy reference: {reason}", Cause(cause))
        eye: Any = screened.images[0]
        own = [each[0] for each in screened.points]
        return eye, Descent(own, self.bases_, self.reduction_, self.process_, self.score_features)

    def _path(self, route: Route, eye: Prepared, scan: Scan) -> HealthyPath:
        scores = self.score_features(route.features)
        return HealthyPath(scores, *route, eye, scan.eye, self.grid_, self.channels_, {})

    def _gated(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mark the eyes that the gate refuses. A fault that all share is the caller's."""
        outcomes = table[OUTCOME_COLUMNS].to_numpy(object, copy=True)
        judged = table.assign(**self.device_.judge(outcomes, table, self.any_device))
        lacking = table["cause"].eq(Cause.MISSING_CHANNEL)
        if self.needs_channels and lacking.any() and table["status"].isin(UNMEASURED).all():
            raise ModelError(table.loc[lacking, "reason"].iloc[0])
        return judged
