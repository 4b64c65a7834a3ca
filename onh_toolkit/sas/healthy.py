"""What a trained SAS model knows of health, and the paths and maps that it draws from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.scan import Array
from onh_toolkit.sas.damage import DamageModel, at_nodes
from onh_toolkit.sas.descent import Descent, Score, StraightRoute, undo_damage
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.images import Grid
from onh_toolkit.sas.limits import HealthyLimits

DIRECTIONS = {Kind.DEPTH: 1, Kind.THICKNESS: -1, Kind.BRIGHTNESS: 0}


@dataclass(frozen=True, eq=False)
class HealthyEyes:
    """Worked out from the stored training eyes when first asked for, so that training is quick."""

    grid: Grid
    bases: dict[str, WaveletBasis]
    reduction: Reduction
    labels: Array
    people: Array
    _limits: dict[str, HealthyLimits] = field(default_factory=dict)

    def limits(self, name: str) -> HealthyLimits:
        """One channel's limits, which hold its model of departures."""
        if name not in self._limits:
            points = self.reduction.kernels[list(self.bases).index(name)].points
            nodes = at_nodes(self.bases[name], self.grid, points)
            healthy = nodes[self.labels == 0]
            typical = nodes[self.labels == 1].mean(axis=0) - healthy.mean(axis=0)
            direction, levelled = (
                DIRECTIONS[channel(name).kind],
                name == "depth" and self.grid.corrected,
            )
            model = DamageModel(self.grid, healthy, typical, direction, levelled)
            self._limits[name] = HealthyLimits(model, self.people[self.labels == 0])
        return self._limits[name]

    def departures(self, name: str, points: Array) -> Array:
        """One channel's (eyes, size, size) maps of (eyes, coefficients) points."""
        return self.limits(name).model.maps(at_nodes(self.bases[name], self.grid, points))

    def route(self, descent: Descent, call: float) -> StraightRoute:
        """The default path: every channel's departure is taken away."""
        named = zip(self.bases, descent.points, strict=True)
        departures = {name: self.departures(name, point[None])[0] for name, point in named}
        typical = {name: self.limits(name).model.typical_map for name in self.bases}
        return undo_damage(descent, departures, typical, call)

    def shares(self, points: Sequence[Array], log_odds: Score) -> Array:
        """(eyes, channels + 1): each channel's part of the log-odds, then the healthy mean's."""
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
