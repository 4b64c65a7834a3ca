"""The stages of Zhu et al. (2014) in order, with the paper's settings: from images to a score.

>>> from scipy.special import ndtr
>>> depths, labels = np.random.default_rng(0).normal(size=(24, 64, 64)), np.arange(24) % 2
>>> depths[labels == 1, 24:40, 24:40] += 1
>>> recipe = Recipe()
>>> packet = recipe.packet(depths, levels=3)
>>> basis, points = recipe.basis(packet, packet.transform(depths))
>>> reduction, process = recipe.classifier({"depth": recipe.kernel("depth", points)}, labels)
>>> sas = ndtr(process.probit(reduction.transform([points])))
>>> bool(sas[labels == 0].max() < 0.5 < sas[labels == 1].min())
True
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pywt

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.features import EYES_PER_COMPONENT, Reduction, WaveletBasis
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.packet import Packet, histogram_pays
from onh_toolkit.sas.selection import count_large, select


@dataclass(frozen=True)
class Recipe:
    """The settings of training, and the stage that each governs. `SASClassifier` explains them."""

    wavelet: str = "sym4"
    best_basis: bool = True
    coefficients: int = 1615
    width: float | tuple[float, float] = 3.0
    components: tuple[int, int] = (26, 3)
    guarded: bool = False

    def packet(self, images: Array, levels: int) -> Packet:
        """Choose one channel's tree for all its (eyes, size, size) images."""
        if self.best_basis:
            return Packet.best_basis(self.wavelet, images, levels, self.split_pays)
        return Packet.standard(self.wavelet, images.shape[-1], levels)

    def split_pays(self, parents: Array, children: Array) -> Array:
        return histogram_pays(parents, children)

    def basis(self, packet: Packet, coefficients: Array) -> tuple[WaveletBasis, Array]:
        """Keep the deepest approximation and the details most often large, as points."""
        details = packet.details(lambda side: pywt.Wavelet(self.wavelet).dec_len // 2)
        counts = count_large(coefficients, details)
        kept = select(counts, details, "a" * packet.levels, self.coefficients)
        return WaveletBasis.fit(packet, coefficients, counts, kept)

    def kernel(self, name: str, points: Array, squares: Array | None = None) -> KernelPCA:
        """Fit one channel's kernel PCA. Few eyes get fewer components."""
        width, count = of_channel(self.width, name), int(of_channel(self.components, name))
        if width <= 0 or count < 1:
            raise ModelError("the width and the component counts must be positive")
        most = min(count, max(2, len(points) // EYES_PER_COMPONENT))
        return KernelPCA.fit(points, width, most, squares)

    def classifier(
        self, kernels: dict[str, KernelPCA], labels: Array
    ) -> tuple[Reduction, GaussianProcess]:
        """Reduce all eyes to features, and train the Gaussian process on the diagnosed ones."""
        reduction = Reduction.fit(list(kernels.values()), [1.0] * len(kernels), variance=0.95)
        features, known = reduction.training_features[labels >= 0], labels[labels >= 0]
        return reduction, GaussianProcess.fit(features, known, guarded=self.guarded)


def of_channel(setting: float | Sequence[float], name: str) -> float:
    """Pick a channel's value of a pair, whose first is for a shape and second for brightness."""
    shape, brightness = np.broadcast_to(setting, 2).tolist()
    return brightness if channel(name).kind is Kind.BRIGHTNESS else shape
