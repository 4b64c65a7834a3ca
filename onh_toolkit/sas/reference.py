"""An eye's path to its healthy reference, and the maps of what differs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from onh_toolkit.sas.features import Coder
from onh_toolkit.sas.images import RIM_MM, Prepared, plane_surface
from onh_toolkit.scan import Array, sector_masks

SECTOR_RADIUS_MM = RIM_MM + 0.25


@dataclass(frozen=True, eq=False, repr=False)
class HealthyPath:
    """scores: SAS at each step, the eye's own first. features: (steps, features).

    Every image is (size, size) in the right-eye frame, at the scan's own positions `x` and `y`.
    Step -1, the default, is the healthy reference.
    """

    scores: Array
    features: Array
    stop_reason: str
    eye: Prepared
    coders: dict[str, Coder]
    changes: dict[str, Array]
    _maps: dict[tuple[str, int], Array] = field(default_factory=dict)

    @property
    def channels(self) -> list[str]:
        return list(self.coders)

    @cached_property
    def x(self) -> Array:
        return np.meshgrid(self.eye.x, self.eye.y)[0]

    @cached_property
    def y(self) -> Array:
        return np.meshgrid(self.eye.x, self.eye.y)[1]

    @cached_property
    def abnormality(self) -> Array:
        """In mm, positive where the eye is deeper than its reference."""
        return self.map()

    def map(self, channel: str = "depth", step: int = -1) -> Array:
        """The eye less its reference: mm of depth, or brightness as a share of the mean.

        All NaN for a channel that the model does not use.
        """
        if channel not in self.coders:
            return np.full_like(self.x, np.nan)
        key = channel, range(len(self.scores))[step]
        if key not in self._maps:  # a panel asks for the same ones at every move of its slider
            self._maps[key] = self.coders[channel].image(self.changes[channel][step])
        return self._maps[key].copy()

    def surface(self, step: int = -1) -> Array:
        """Depth in mm as the scan measures it, tilt included, with the holes filled."""
        own = self.eye.images["depth"] + plane_surface(self.eye.plane, self.eye.x, self.eye.y)
        return own - np.nan_to_num(self.map("depth", step))

    def sectors(self, step: int = -1) -> pd.DataFrame:
        """Each channel's mean map in the six sectors, within 1.25 mm of the disc's centre."""
        u, v = self.x - self.eye.x.mean(), self.y - self.eye.y.mean()
        near = np.hypot(u, v) < SECTOR_RADIUS_MM
        maps = np.array([self.map(channel, step) for channel in self.channels])
        means = {
            name: maps[:, part & near].mean(axis=1) for name, part in sector_masks(u, v).items()
        }
        return pd.DataFrame(means, self.channels).T.rename_axis("sector")

    def __repr__(self) -> str:
        return (
            f"HealthyPath(SAS {self.scores[0]:.3g} to {self.scores[-1]:.3g} in "
            f"{len(self.scores) - 1} steps: {self.stop_reason})"
        )

    def _repr_html_(self) -> str:
        return f"<p>{self!r}</p>{self.sectors().round(3).to_html()}"
