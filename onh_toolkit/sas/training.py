"""The eyes that SAS learns from, and the stages of learning, which a search runs apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from onh_toolkit.cohort.scans import LazyScans, Step
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.eye.status import Outcome
from onh_toolkit.sas.features import EYES_PER_COMPONENT, Reduction, WaveletBasis
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.images import PAPER_MM, Grid, Prepared, preparing
from onh_toolkit.sas.kernel import KernelPCA
from onh_toolkit.sas.packet import Packet
from onh_toolkit.sas.screening import CHUNK

PAPER_CHANNELS = ["depth", "reflectance"]
# What a setting of None stands for.
OURS: dict[str, Any] = {
    "best_basis": False,
    "components": (26, 10),
    "centre": True,
    "guarded": True,
}
PAPERS: dict[str, Any] = {
    "best_basis": True,
    "components": (26, 3),
    "centre": False,
    "guarded": False,
    "field_mm": PAPER_MM,
    "levels": 5,
}


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The usable eyes. offered: the gate's row of every scan; used: which of those they are."""

    eyes: list[Prepared]
    labels: Array
    people: Array
    channels: list[str]
    grid: Grid
    offered: pd.DataFrame
    used: Array

    def images(self, name: str) -> Array:
        """`Prepared.image` of every eye."""
        images = np.array([eye.images[name] for eye in self.eyes])
        if name in self.eyes[0].gains:
            images *= self._gains
        return images

    @cached_property
    def _gains(self) -> Array:
        return np.array([eye.gain(self.channels) for eye in self.eyes], np.float32)[:, None, None]


@dataclass(frozen=True)
class Training:
    """The settings of a `SASClassifier` that bear on training, and each stage that they govern."""

    channels: Sequence[str] | None
    wavelet: str
    best_basis: bool
    coefficients: int
    width: float | tuple[float, float]
    components: tuple[int, int]
    field_mm: float | None
    levels: int | None
    centre: bool
    max_eyes: int
    guarded: bool
    as_published: bool

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        """From a classifier's settings, where None stands for our value or the paper's."""
        usual = PAPERS if settings["as_published"] else OURS
        own = {name: settings[name] for name in cls.__dataclass_fields__}
        return cls(**own | {name: usual[name] for name in usual if own[name] is None})

    def training_set(self, scans: LazyScans, labels: Array, people: Array) -> TrainingSet:
        """The usable eyes that have the channels, prepared."""
        grid, rows = self.grid(scans), subset(labels, people, self.max_eyes)
        offered = list(scans[rows].map(preparing(grid)))
        usable = {row: eye for row, eye in enumerate(offered) if isinstance(eye, Prepared)}
        table = pd.DataFrame(
            [eye.row if isinstance(eye, Outcome) else Outcome().row | eye.device for eye in offered]
        ).assign(label=labels[rows])
        if not usable:
            raise ModelError(f"no scan can be used: {table['reason'].mode()[0]}")
        channels = self._channels(list(usable.values()))
        eyes = {row: eye for row, eye in usable.items() if eye.images.keys() >= set(channels)}
        used = table.index.isin(eyes)
        labels, people = labels[rows][used], people[rows][used]
        return TrainingSet(list(eyes.values()), labels, people, channels, grid, table, used)

    def decompose(
        self, eyes: TrainingSet, name: str, train: Array | slice = slice(None)
    ) -> tuple[Packet, Array]:
        """One channel's packet, chosen on the `train` rows, and every eye's coefficients."""
        images, levels = eyes.images(name), eyes.grid.levels
        packet = Packet.standard(self.wavelet, eyes.grid.size, levels)
        if self.best_basis:
            packet = Packet.best_basis(self.wavelet, images[train], levels, self.as_published)
        for start in range(0, len(images), CHUNK):  # a whole copy would double the memory
            images[start : start + CHUNK] = packet.transform(images[start : start + CHUNK])
        return packet, images

    def basis(
        self, packet: Packet, values: Array, people: Array
    ) -> tuple[WaveletBasis, Array, Array]:
        """The coefficients to keep of one channel, the eyes as points, and their distances."""
        return WaveletBasis.fit(packet, values, self.coefficients, people, self.as_published)

    def kernel(self, name: str, points: Array, squares: Array | None = None) -> KernelPCA:
        """One channel's kernel PCA. Few eyes get fewer components."""
        width, count = of_channel(self.width, name), int(of_channel(self.components, name))
        if width <= 0 or count < 1:
            raise ModelError("the width and the component counts must be positive")
        most = min(count, max(2, len(points) // EYES_PER_COMPONENT))
        return KernelPCA.fit(points, width, most, squares)

    def classifier(
        self, kernels: dict[str, KernelPCA], labels: Array
    ) -> tuple[Reduction, GaussianProcess]:
        """The features of all eyes, and the process of the diagnosed ones."""
        reduction = Reduction.fit(list(kernels.values()), list(kernels), self.as_published)
        features, known = reduction.training_features[labels >= 0], labels[labels >= 0]
        base_rate = 0.5 if self.as_published else float(known.mean())
        return reduction, GaussianProcess.fit(features, known, base_rate, self.guarded)

    def grid(self, scans: LazyScans) -> Grid:
        """The grid that suits the median of a sample of the scans, whatever their order."""
        sample = scans[scans.ids.argsort()[:: max(1, len(scans) // 9)]]
        results = sample.map(Step(_extent, "Measuring images"), progress=False)
        extents = [each for each in results if not isinstance(each, Outcome)]
        width, pixel = np.median(extents or [(2.9, 0.01)], axis=0)
        grid = Grid.suiting(width, pixel, self.field_mm, self.levels)
        grid = replace(grid, centred=self.centre, on_opening=True)
        if not self.as_published:
            return grid
        # At the paper's 10 µm, all of a volume's channels would take 3 MB an eye.
        return replace(grid, corrected=False, only=tuple(sorted({*PAPER_CHANNELS, *self._named})))

    @property
    def _named(self) -> list[str]:
        if self.channels is None:
            return []
        return [self.channels] if isinstance(self.channels, str) else list(self.channels)

    def _channels(self, eyes: list[Prepared]) -> list[str]:
        having = Counter(name for eye in eyes for name in eye.images)
        if self.channels is None:
            usual = PAPER_CHANNELS
            if not self.as_published:
                usual = ["depth", *(n for n in having if channel(n).kind is Kind.BRIGHTNESS)]
            return [name for name in usual if having[name] >= 0.9 * len(eyes)]
        names = self._named
        if absent := [name for name in names if having[name] < len(eyes) / 2]:
            raise ModelError(
                f"the channel {', '.join(absent)} is missing from "
                f"{len(eyes) - having[absent[0]]} of {len(eyes)} scans"
            )
        if not names:
            raise ModelError(f"choose at least one channel of {', '.join(having)}")
        return list(dict.fromkeys(names))


def of_channel(setting: float | Sequence[float], name: str) -> float:
    """One value, or the channel's of a pair: the first for a shape, the second for brightness."""
    shape, brightness = np.broadcast_to(setting, 2).tolist()
    return brightness if channel(name).kind is Kind.BRIGHTNESS else shape


def subset(labels: Array, people: Array, most: int) -> Array:
    """The rows of at most `most` eyes: diagnosed first, the groups as even as they allow."""
    order = np.random.default_rng(0).permutation(people.max() + 1)[people]
    rank = pd.Series(order).groupby(labels).rank(method="first").to_numpy()
    return np.sort(np.lexsort((rank, labels < 0))[:most])


def _extent(scan: Scan) -> tuple[float, float]:
    return scan.width_mm, scan.pixel_mm
