"""An eye's path to its reference, and the maps of what differs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.damage import DamageModel, at_nodes
from onh_toolkit.sas.descent import Descent, Route, Score, undo_damage
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.images import Grid, Prepared, plane_surface
from onh_toolkit.sas.limits import HealthyLimits, profile, region_table

DIRECTIONS = {Kind.DEPTH: 1, Kind.THICKNESS: -1, Kind.BRIGHTNESS: 0}


@dataclass(frozen=True, eq=False, repr=False)
class HealthyPath:
    """The steps from an eye to its reference. `SASClassifier.healthy_reference` makes it.

    Every image has the shape (size, size), and is in the right-eye frame. Step 0 is the eye, and
    step -1, the default, is the reference.

    Attributes
    ----------
    scores : ndarray of shape (steps,)
        SAS at each step.
    features : ndarray of shape (steps, features)
    stop_reason : str
        Why the path ends, as a sentence.
    abnormality : ndarray
        The eye's depth less its reference's, in mm: positive where the eye is deeper.
    x, y : ndarray
        Each pixel's position in the scan, in mm.
    channels : list of str
        Those that have a map.
    side : {"OD", "OS"}
    reference_name : str
        What the eye is compared with: "healthy reference" or "baseline".
    """

    scores: Array
    features: Array
    stop_reason: str
    _map: Callable[[str, int], Array]
    eye: Prepared
    side: str
    grid: Grid
    channels: list[str]
    limits: Mapping[str, HealthyLimits]
    reference_name: str = "healthy reference"

    @cached_property
    def x(self) -> Array:
        return np.meshgrid(self.eye.x, self.eye.y)[0]

    @cached_property
    def y(self) -> Array:
        return np.meshgrid(self.eye.x, self.eye.y)[1]

    @cached_property
    def abnormality(self) -> Array:
        return self.map()

    def map(self, channel: str = "depth", step: int = -1) -> Array:
        """Subtract from the eye what it has become at a step.

        Parameters
        ----------
        channel : str, default "depth"
        step : int, default -1

        Returns
        -------
        ndarray of shape (size, size)
            In mm, or for brightness as a share of the mean. NaN if the model lacks the channel.
        """
        if channel not in self.channels:
            return np.full_like(self.x, np.nan)
        return self._map(channel, step)

    def surface(self, step: int = -1) -> Array:
        """Give the depth at a step, in mm as the scan measures it: with tilt, and holes filled."""
        own = self.eye.images["depth"] + plane_surface(self.eye.plane, self.eye.x, self.eye.y)
        return own - np.nan_to_num(self.map("depth", step))

    def marks(self, channel: str = "depth") -> Array:
        """Mark where the map is beyond the limits of healthy eyes.

        Only the default path has limits. The 5% limit takes 19 healthy training eyes, and the 1%
        limit 99.

        Parameters
        ----------
        channel : str, default "depth"

        Returns
        -------
        ndarray of shape (size, size)
            1 beyond the 5% limit, 2 beyond the 1% limit, and otherwise 0. These are the chances
            that a healthy eye has such a mark anywhere on this channel's map.
        """
        if channel not in self.limits:
            return np.zeros(self.x.shape, np.int8)
        return self.limits[channel].marks(self.map(channel)) * self.eye.measured

    def profile(self, by: str = "sector", channel: str = "depth") -> pd.DataFrame:
        """Average the map round the disc, within 1.25 mm of its centre, beside the healthy limits.

        Parameters
        ----------
        by : {"sector", "hour"}, default "sector"
            Clock hours are a right eye's in both eyes: 12 is superior, and 9 temporal.
        channel : str, default "depth"

        Returns
        -------
        DataFrame
            A row a region: `departure`; `limit_5` and `limit_1`, which 5% and 1% of healthy eyes
            pass in any region; and `mark`, how many of the two the departure's size passes.
        """
        return profile(self.map(channel), self.grid, by, self.limits.get(channel))

    def sectors(self, step: int = -1) -> pd.DataFrame:
        """Average each channel's map at a step: a row for each sector, and a column a channel."""
        maps = np.array([self.map(name, step) for name in self.channels])
        return region_table(maps, self.channels, self.grid, "sector").T.rename_axis("sector")

    def __repr__(self) -> str:
        return (
            f"HealthyPath(SAS {self.scores[0]:.3g} to {self.scores[-1]:.3g} in "
            f"{len(self.scores) - 1} steps: {self.stop_reason})"
        )

    def _repr_html_(self) -> str:
        return f"<p>{self!r}</p>{self.sectors().round(3).to_html()}"


@dataclass(frozen=True, eq=False)
class HealthyEyes:
    """What a trained model knows of health. It is worked out on demand, so training is quick."""

    grid: Grid
    bases: dict[str, WaveletBasis]
    reduction: Reduction
    labels: Array
    people: Array
    _limits: dict[str, HealthyLimits] = field(default_factory=dict)

    def limits(self, name: str) -> HealthyLimits:
        """Give one channel's limits, which hold its model of departures."""
        if name not in self._limits:
            points = self.reduction.kernels[list(self.bases).index(name)].points
            nodes = at_nodes(self.bases[name], self.grid, points)
            healthy = nodes[self.labels == 0]
            typical = nodes[self.labels == 1].mean(axis=0) - healthy.mean(axis=0)
            direction = DIRECTIONS[channel(name).kind]
            levelled = name == "depth" and self.grid.corrected
            model = DamageModel(self.grid, healthy, typical, direction, levelled)
            self._limits[name] = HealthyLimits(model, self.people[self.labels == 0])
        return self._limits[name]

    def departures(self, name: str, points: Array) -> Array:
        """Compute one channel's (eyes, size, size) maps from (eyes, coefficients) points."""
        return self.limits(name).model.maps(at_nodes(self.bases[name], self.grid, points))

    def route(self, descent: Descent, call: float) -> Route:
        """Make the default path, which takes every channel's departure away."""
        named = zip(self.bases, descent.points, strict=True)
        departures = {name: self.departures(name, point[None])[0] for name, point in named}
        typical = {name: self.limits(name).model.typical_map for name in self.bases}
        return undo_damage(descent, departures, typical, call)

    def shares(self, points: Sequence[Array], log_odds: Score) -> Array:
        """Split each eye's log-odds into each channel's part, and then the healthy mean's."""
        means = [each.points[self.labels == 0].mean(axis=0) for each in self.reduction.kernels]
        moving = [np.tile(mean.astype(float), (len(points[0]), 1)) for mean in means]
        strides = [(end - start) / 4 for start, end in zip(moving, points, strict=True)]
        odds = [log_odds(self.reduction.transform(moving))]
        # In turn and by quarters, so that no channel's share depends much on its place.
        for number in np.tile(range(len(moving)), 4):
            moving[number] += strides[number]
            odds.append(log_odds(self.reduction.transform(moving)))
        shares = np.diff(odds, axis=0).reshape(4, len(moving), -1).sum(axis=0)
        return np.column_stack([*shares, np.where(np.isnan(odds[-1]), np.nan, odds[0])])
