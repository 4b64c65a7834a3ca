"""The second paper's cross-validated search over wavelets, kernel widths and component counts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from tqdm.auto import tqdm

from onh_toolkit.batch import CohortLike, LazyScans, Scans
from onh_toolkit.classifiers.base import EyeClassifier
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.jobs import one_thread
from onh_toolkit.sas.features import Coder
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.sas.training import TrainingSet
from onh_toolkit.scan import Array, Scan
from onh_toolkit.stored import stored

WAVELETS = (
    *(f"db{order}" for order in range(1, 7)),
    *(f"sym{order}" for order in range(2, 7)),
    *(f"bior{orders}" for orders in ("1.1", "1.3", "1.5", "2.2", "2.4", "3.1", "3.3")),
)


@stored("sas_search", "results_", "best_")
class SASSearch(EyeClassifier):
    """A `SASClassifier` whose settings are chosen by ROC area, in folds that keep people whole.

    The wavelet is chosen first, then the width and the component counts together. Images are
    prepared once, decomposed once a wavelet, and kernel PCA runs once a fold and width.

    model: gives every other setting. After `fit`, `best_` is the winner trained on all the eyes,
    and `results` lists the candidates. The winner's area there flatters it: to estimate accuracy,
    give the search itself to `cross_validate`.
    """

    title = "SAS, tuned"
    reads_images = explains = maps_abnormality = True

    def __init__(
        self,
        model: SASClassifier | None = None,
        wavelets: Sequence[str] = WAVELETS,
        widths: Sequence[float | tuple[float, float]] = (1.5, 3.0, 6.0),
        components: Sequence[tuple[int, int]] = ((13, 3), (26, 3), (26, 10), (40, 20)),
        folds: int = 10,
        any_device: bool = False,
    ) -> None:
        self.model, self.wavelets, self.widths = model, wavelets, widths
        self.components, self.folds, self.any_device = components, folds, any_device

    def inputs(self, cohort: CohortLike) -> LazyScans:
        return SASClassifier().inputs(cohort)

    @one_thread()
    def fit(self, X: Scans, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if not all(map(len, (self.wavelets, self.widths, self.components))) or self.folds < 2:
            raise ModelError("a search needs a wavelet, a width, component counts and two folds")
        model = clone(self.model or SASClassifier())
        eyes = model.gather(X, y, groups)
        labels, people = eyes.labels, eyes.people
        fewest = min(len(set(people[labels == label])) for label in (0, 1))
        known = np.flatnonzero(labels >= 0)
        splitter = StratifiedGroupKFold(max(2, min(self.folds, fewest)))
        held = [known[rows] for _, rows in splitter.split(known, labels[known], people[known])]
        self.results_: list[dict[str, Any]] = []
        rounds = len(held) * (len(self.wavelets) + len(self.widths))
        with tqdm(total=rounds, desc="Searching", delay=0.5, disable=None) as bar:
            for wavelet in self.wavelets:
                model.set_params(wavelet=wavelet)
                self._try(model, eyes, held, [model.width], [model.components], bar)
            model.set_params(wavelet=_best(self.results_)["wavelet"])
            self._try(model, eyes, held, self.widths, self.components, bar)
        winner = _best(self.results_[len(self.wavelets) :])
        settings = {name: winner[name] for name in ("wavelet", "width", "components")}
        self.best_ = model.set_params(**settings).fit(X, y, groups)
        return self

    @property
    def results(self) -> pd.DataFrame:
        """A row a candidate, in the order tried: wavelet, width, components and auc."""
        return pd.DataFrame(self.results_)

    def score_table(self, X: Scans) -> pd.DataFrame:
        return self._winner.score_table(X)

    def embedding(self, X: Scans) -> pd.DataFrame:
        return self._winner.embedding(X)

    def explain(self, X: Scans) -> pd.DataFrame:
        """The winner's `SASClassifier.explain`."""
        return self._winner.explain(X)

    def healthy_reference(self, scan: Scan, method: str = "damage") -> HealthyPath:
        """The winner's `SASClassifier.healthy_reference`."""
        return self._winner.healthy_reference(scan, method)

    @property
    def _winner(self) -> SASClassifier:
        return self.best_.set_params(any_device=self.any_device)

    def _try(
        self,
        model: SASClassifier,
        eyes: TrainingSet,
        held: list[Array],
        widths: Sequence[Any],
        components: Sequence[Any],
        bar: tqdm,
    ) -> None:
        scores = np.full((len(widths), len(components), len(eyes.labels)), np.nan)
        for rows, train, points in _fold_points(model, eyes, held):
            for w, width in enumerate(widths):
                most = np.max(components, axis=0)
                widest = model.kernels([each[train] for each in points], width, most)
                for c, (depth, light) in enumerate(components):
                    counts = [depth if name == "depth" else light for name in eyes.channels]
                    model.learn(list(map(_first, widest, counts)), eyes.labels[train])
                    features = model.reduction_.transform([each[rows] for each in points])
                    scores[w, c, rows] = model.score_features(features)
                bar.update()
        known = eyes.labels >= 0
        for (w, width), (c, counts) in product(enumerate(widths), enumerate(components)):
            auc = float(roc_auc_score(eyes.labels[known], scores[w, c, known]))
            tried = {"wavelet": model.wavelet, "width": width, "components": counts}
            self.results_.append(tried | {"auc": auc})


def _fold_points(
    model: SASClassifier, eyes: TrainingSet, held: list[Array]
) -> Iterator[tuple[Array, Array, list[Array]]]:
    """Each fold's held and training rows, and every eye's points as its training eyes code them."""
    decomposed = None
    for rows in held:
        train = ~np.isin(eyes.people, eyes.people[rows])
        if decomposed is None or model.best_basis:  # only a searched tree depends on the fold
            decomposed = [model.decompose(eyes.images(name), train) for name in eyes.channels]
        points = []
        for packet, values in decomposed:
            coder, _ = Coder.fit(packet, values[train], model.coefficients, eyes.people[train])
            points.append(coder.encode(values))
        yield rows, train, points


def _first(kernel: KernelPCA, count: int) -> KernelPCA:
    return replace(kernel, weights=kernel.weights[:, :count], variances=kernel.variances[:count])


def _best(results: list[dict[str, Any]]) -> dict[str, Any]:
    return max(results, key=lambda result: result["auc"])
