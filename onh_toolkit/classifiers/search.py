"""The second paper's cross-validated search over wavelets, kernel widths and component counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils.validation import check_is_fitted

from onh_toolkit.classifiers.base import EyeClassifier
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import counted, one_thread
from onh_toolkit.cohort.scans import LazyScans, ScanMeasure, Scans
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.gp import log_odds_of
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.recipe import Recipe, of_channel
from onh_toolkit.sas.training import TrainingSet

Fold = tuple[Array, Array, dict[str, Array]]
OF_WINNER = {"device_", "embedding", "explain"}
OF_WINNER |= {"healthy_reference", "baseline_reference", "abnormality_maps"}
WAVELETS = (
    *(f"db{order}" for order in range(1, 7)),
    *(f"sym{order}" for order in range(2, 7)),
    *(f"bior{orders}" for orders in ("1.1", "1.3", "1.5", "2.2", "2.4", "3.1", "3.3")),
)


@dataclass(eq=False, repr=False)
class SASSearch(EyeClassifier):
    """A `SASClassifier` whose settings are chosen by ROC area, in folds that keep people whole.

    The wavelet is chosen first, then the width and the component counts together. Images are
    prepared once, decomposed once a wavelet, and kernel PCA runs once a fold and width.

    Parameters
    ----------
    model : SASClassifier, optional
        Gives every other setting. With ``as_published=True``, this is the paper's whole procedure.
    wavelets : sequence of str
        By default the paper's 18.
    widths, components : sequence
        Values of the `SASClassifier` settings `width` and `components`.
    folds : int, default 10
    any_device : bool, default False
        Score eyes of another modality or pixel size than the training eyes'.

    Attributes
    ----------
    best_ : SASClassifier
        The winner, trained on all the eyes. The search has its `explain` and its maps.
    results : DataFrame
        The candidates. The winner's area there flatters it: to estimate accuracy, give the search
        itself to `cross_validate`.

    Examples
    --------
    >>> from onh_toolkit.datasets.synthetic import synthetic_eye
    >>> scans = [synthetic_eye(seed, loss=0.6 * (seed % 2))[0] for seed in range(16)]
    >>> search = SASSearch(wavelets=["db2"], widths=[2, 4], components=[(3, 2)], folds=2)
    >>> search.fit(scans, [0, 1] * 8).results["width"].tolist()
    [3.0, 2.0, 4.0]
    """

    title = "SAS, tuned"
    reads_images = explains = maps_abnormality = True

    model: SASClassifier | None = None
    wavelets: Sequence[str] = WAVELETS
    widths: Sequence[float | tuple[float, float]] = (1.5, 3.0, 6.0)
    components: Sequence[tuple[int, int]] = ((13, 3), (26, 3), (26, 10), (40, 20))
    folds: int = 10
    any_device: bool = False

    def inputs(self, cohort: Cohort) -> LazyScans:
        if hasattr(self, "best_"):
            return self._winner.inputs(cohort)
        return SASClassifier(any_device=self.any_device).inputs(cohort)

    def scan_measures(self, scans: LazyScans) -> list[ScanMeasure]:
        return (self.model or SASClassifier()).scan_measures(scans)

    @one_thread()
    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Try the candidates, and train the best. The arguments are `SASClassifier.fit`'s."""
        if not all(map(len, (self.wavelets, self.widths, self.components))) or self.folds < 2:
            raise ModelError("a search needs a wavelet, a width, component counts and two folds")
        model = clone(self.model or SASClassifier())
        model.any_device |= self.any_device
        eyes, usual = model.training_set(X, y, groups), model.recipe
        labels, people = eyes.labels, eyes.people
        fewest = min(len(set(people[labels == label])) for label in (0, 1))
        known = np.flatnonzero(labels >= 0)
        splitter = StratifiedGroupKFold(max(2, min(self.folds, fewest)))
        held = [known[rows] for _, rows in splitter.split(known, labels[known], people[known])]
        self.results_: list[dict[str, Any]] = []
        for wavelet in counted(self.wavelets, "Trying wavelets", len(self.wavelets)):
            recipe = replace(usual, wavelet=wavelet)
            folds = _fold_points(recipe, eyes, held)
            self._try(recipe, eyes, folds, [usual.width], [usual.components])
        recipe = replace(usual, wavelet=_best(self.results_)["wavelet"])
        folds = counted(_fold_points(recipe, eyes, held), "Trying widths", len(held))
        self._try(recipe, eyes, folds, self.widths, self.components)
        winner = _best(self.results_[len(self.wavelets) :])
        settings = {name: winner[name] for name in ("wavelet", "width", "components")}
        self.best_ = model.set_params(**settings).fit(X, y, groups)
        return self

    @property
    def results(self) -> pd.DataFrame:
        """A row a candidate, in the order tried: wavelet, width, components and auc."""
        check_is_fitted(self, "best_")
        return pd.DataFrame(self.results_)

    def score_table(self, X: Scans) -> pd.DataFrame:
        return self._winner.score_table(X)

    def __getattr__(self, name: str) -> Any:
        """Pass each name of `OF_WINNER` on to the winner."""
        return getattr(self._winner, name) if name in OF_WINNER else super().__getattribute__(name)

    @property
    def _winner(self) -> SASClassifier:
        check_is_fitted(self, "best_")
        return self.best_.set_params(any_device=self.any_device)

    def _try(
        self,
        recipe: Recipe,
        eyes: TrainingSet,
        folds: Iterator[Fold],
        widths: Sequence[Any],
        components: Sequence[Any],
    ) -> None:
        scores = np.full((len(widths), len(components), len(eyes.labels)), np.nan)
        most = tuple(np.max(components, axis=0))
        for rows, train, points in folds:
            for w, width in enumerate(widths):
                widest = replace(recipe, width=width, components=most)
                whole = {name: widest.kernel(name, each[train]) for name, each in points.items()}
                for c, counts in enumerate(components):
                    kernels = {name: _first(each, name, counts) for name, each in whole.items()}
                    reduction, process = recipe.classifier(kernels, eyes.labels[train])
                    probit = process.probit(reduction.transform([p[rows] for p in points.values()]))
                    # Each fold has its own share of glaucoma, which must not rank the eyes.
                    scores[w, c, rows] = log_odds_of(probit) - logit(process.base_rate)
        known = eyes.labels >= 0
        for (w, width), (c, counts) in product(enumerate(widths), enumerate(components)):
            auc = float(roc_auc_score(eyes.labels[known], scores[w, c, known]))
            tried = {"wavelet": recipe.wavelet, "width": width, "components": counts}
            self.results_.append(tried | {"auc": auc})


def _fold_points(recipe: Recipe, eyes: TrainingSet, held: list[Array]) -> Iterator[Fold]:
    """Yield each fold's held and training rows, and every eye's points in that fold's basis."""
    decomposed = None
    for rows in held:
        train = ~np.isin(eyes.people, eyes.people[rows])
        if decomposed is None or recipe.best_basis:  # only a searched tree depends on the fold
            decomposed = {name: eyes.decompose(recipe, name, train) for name in eyes.channels}
        points = {}
        for name, (packet, values) in decomposed.items():
            basis, _ = recipe.basis(packet, values[train])
            points[name] = basis.encode(values)
        yield rows, train, points


def _first(kernel: KernelPCA, name: str, counts: Sequence[int]) -> KernelPCA:
    """Keep only as many components as `counts` gives the channel of this name."""
    first = slice(int(of_channel(counts, name)))
    return replace(kernel, weights=kernel.weights[:, first], variances=kernel.variances[first])


def _best(results: list[dict[str, Any]]) -> dict[str, Any]:
    return max(results, key=lambda result: result["auc"])
