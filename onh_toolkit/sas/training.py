"""The eyes that SAS learns from, as prepared images."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from onh_toolkit.batch import LazyScans
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.sas.images import Grid, Prepared, prepared
from onh_toolkit.scan import Array


@dataclass(frozen=True, eq=False)
class TrainingSet:
    eyes: list[Prepared]
    labels: Array
    people: Array
    channels: list[str]

    @classmethod
    def gather(
        cls,
        scans: LazyScans,
        labels: Array,
        people: Array,
        grid: Grid,
        channels: Sequence[str] | None,
    ) -> Self:
        """The usable eyes that have the channels, which by default are those of nearly all."""
        eyes: dict[int, Any] = dict(enumerate(prepared(scans, grid)))
        usable = {row: eye for row, eye in eyes.items() if isinstance(eye, Prepared)}
        if not usable:
            raise ModelError(f"no scan can be used: {eyes[0].reason}")
        having = Counter(name for eye in usable.values() for name in eye.images)
        if channels is None:
            channels = [name for name, count in having.items() if count >= 0.9 * len(usable)]
        channels = [channels] if isinstance(channels, str) else list(dict.fromkeys(channels))
        if absent := [name for name in channels if having[name] < len(usable) / 2]:
            raise ModelError(
                f"the channel {', '.join(absent)} is missing from "
                f"{len(usable) - having[absent[0]]} of {len(usable)} scans"
            )
        if not channels:
            raise ModelError(f"choose at least one channel of {', '.join(having)}")
        rows = [row for row, eye in usable.items() if eye.images.keys() >= set(channels)]
        return cls([usable[row] for row in rows], labels[rows], people[rows], channels)

    def images(self, channel: str) -> Array:
        return np.array([eye.image(channel, self.channels) for eye in self.eyes])

    @property
    def devices(self) -> pd.DataFrame:
        return pd.DataFrame([eye.device for eye in self.eyes])


def choose_grid(
    scans: LazyScans, field_mm: float | None, levels: int | None, centred: bool
) -> Grid:
    """The grid that suits the median of a sample of the scans, whatever their order."""
    sources = sorted(scans.sources, key=lambda source: source.id)
    sizes = []
    for source in sources[:: max(1, len(sources) // 9)]:
        with suppress(ScanError):
            scan = source.load()
            sizes.append((scan.width_mm, scan.pixel_mm))
    width, pixel = np.median(sizes or [(2.9, 0.01)], axis=0)
    return Grid.suiting(width, pixel, field_mm, levels, centred)


def subset(labels: Array, people: Array, most: int) -> Array:
    """The rows of at most `most` eyes: diagnosed first, the groups as even as they allow."""
    order = np.random.default_rng(0).permutation(people.max() + 1)[people]
    rank = pd.Series(order).groupby(labels).rank(method="first").to_numpy()
    return np.sort(np.lexsort((rank, labels < 0))[:most])
