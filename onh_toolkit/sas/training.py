"""Our settings for SAS, and the eyes that it learns from."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from onh_toolkit.errors import ModelError
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.images import Grid, Prepared
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.packet import Packet
from onh_toolkit.sas.recipe import Recipe, of_channel
from onh_toolkit.sas.selection import count_large, select

PAPER_CHANNELS = ["depth", "reflectance"]
BORDER = 4  # coefficients
THRESHOLD_SAMPLE = 1024  # of a larger node's coefficients are enough to place its threshold
KEPT_VARIANCE = 0.995  # the paper's drops the directions in which a small notch shows
CHUNK = 128  # eyes whose images are worked on at once


@dataclass(frozen=True)
class TunedRecipe(Recipe):
    """The paper's recipe with our changes, which were chosen on real eyes."""

    best_basis: bool = False
    components: tuple[int, int] = (26, 10)
    guarded: bool = True

    def split_pays(self, parents: Array, children: Array) -> Array:
        """Compare entropies, with the children taken together: averaging shifts loses energy."""
        return entropy(children) < entropy(parents)

    def basis(self, packet: Packet, coefficients: Array) -> tuple[WaveletBasis, Array]:
        """Keep the whole deepest level: by count alone, vessels' edges would crowd out a notch."""
        details = packet.details(lambda side: min(BORDER, side // 8))
        counts = count_large(coefficients, details, THRESHOLD_SAMPLE)
        kept = select(counts, details, "a" * (packet.levels - 1), self.coefficients)
        return WaveletBasis.fit(packet, coefficients, counts, kept)

    def classifier(
        self, kernels: dict[str, KernelPCA], labels: Array
    ) -> tuple[Reduction, GaussianProcess]:
        """Give depth a fifth of the variance or more, however many brightness images there are."""
        weights = max(1, (len(kernels) - 1) ** 0.5 / 2), 1
        # Times the width, a component keeps the scale of the points, however wide the kernel.
        scales = [kernel.width * of_channel(weights, name) for name, kernel in kernels.items()]
        reduction = Reduction.fit(list(kernels.values()), scales, KEPT_VARIANCE)
        features, known = reduction.training_features[labels >= 0], labels[labels >= 0]
        return reduction, GaussianProcess.fit(features, known, float(known.mean()), self.guarded)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The usable eyes, and what the gate has learnt from them."""

    eyes: list[Prepared]
    labels: Array
    people: Array
    channels: list[str]
    grid: Grid
    device: Device

    def decompose(
        self, recipe: Recipe, name: str, train: Array | slice = slice(None)
    ) -> tuple[Packet, Array]:
        """Choose one channel's packet on the `train` rows, and give every eye's coefficients."""
        images = np.array([eye.images[name] for eye in self.eyes])
        if name in self.eyes[0].gains:
            images *= np.array([eye.gain(self.channels) for eye in self.eyes], "f4")[:, None, None]
        packet = recipe.packet(images[train], self.grid.levels)
        for start in range(0, len(images), CHUNK):  # a whole copy would double the memory
            images[start : start + CHUNK] = packet.transform(images[start : start + CHUNK])
        return packet, images


def chosen_channels(eyes: list[Prepared], named: list[str] | None) -> list[str]:
    """Check the channels that were named, or else take depth and the usual brightness images."""
    having = Counter(name for eye in eyes for name in eye.images)
    if named is None:
        usual = ["depth", *(name for name in having if channel(name).kind is Kind.BRIGHTNESS)]
        return [name for name in usual if having[name] >= 0.9 * len(eyes)]
    if absent := [name for name in named if having[name] < len(eyes) / 2]:
        raise ModelError(
            f"the channel {', '.join(absent)} is missing from "
            f"{len(eyes) - having[absent[0]]} of {len(eyes)} scans"
        )
    if not named:
        raise ModelError(f"choose at least one channel of {', '.join(having)}")
    return list(dict.fromkeys(named))


def subset(labels: Array, people: Array, most: int) -> Array:
    """Pick the rows of at most `most` eyes: diagnosed first, the groups as even as they allow."""
    order = np.random.default_rng(0).permutation(people.max() + 1)[people]
    rank = pd.Series(order).groupby(labels).rank(method="first").to_numpy()
    return np.sort(np.lexsort((rank, labels < 0))[:most])


def entropy(values: Array) -> Array:
    """Compute Coifman and Wickerhauser's cost: -sum(p ln p) over the values' shares of energy."""
    energy = np.square(values, dtype=float)
    return entr(energy / (energy.sum(axis=(-2, -1), keepdims=True) + 1e-300)).sum(axis=(-2, -1))
