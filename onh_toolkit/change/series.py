"""An eye's scans as a series: sorted into visits, registered, and given one disc outline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from onh_toolkit.change.alignment import Alignment, align
from onh_toolkit.change.frame import Frame, nan_mean
from onh_toolkit.change.outline import shared_outline, with_outline
from onh_toolkit.change.screening import checked_dates, usable_scans, with_distinct_ids
from onh_toolkit.cohort.dates import YEAR
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.cohort.scans import LazyScans, Scans, as_scans
from onh_toolkit.eye.finder import reach
from onh_toolkit.eye.images import fill_holes, plane_terms
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.eye.topography import Array, sector_masks

BESIDE_DISC_MM = 0.3
REGISTRATION = ["shift_x", "shift_y", "turn", "offset", "tilt_x", "tilt_y", "likeness", "residual"]


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """One eye's visits, on the grid and in the position of its first scan. Lengths are in mm.

    Attributes
    ----------
    table : DataFrame
        A row for each scan given, by id: `date`, `visit`, status, reason and cause; the `shift_x`,
        `shift_y`, `turn` (degrees), `offset`, `tilt_x` and `tilt_y` that take the first scan to
        it; the `likeness` of its landmarks to another scan's, from 0 to 1; and the `residual`, its
        RMS distance from the mean of the others.
    scans : sequence of Scan
        Those that were used, unmoved, each with the shared outline.
    dates : DatetimeIndex
        Of the visits. Where no scan has a date, each is a visit and its date is NaT.
    outline : array (n, 2)
        The disc's edge, and `outline_from` its source: "user", "opening", "image" or "circle".
    """

    eye: str
    frame: Frame
    table: pd.DataFrame
    scans: LazyScans
    alignments: list[Alignment]
    visit_of_scan: Array
    dates: pd.DatetimeIndex
    outline: Array
    outline_from: str

    def __len__(self) -> int:
        return len(self.dates)

    def __repr__(self) -> str:
        return (
            f"Series({self.eye}, {len(self)} visits, {len(self.scans)} of {len(self.table)} scans)"
        )

    @property
    def years(self) -> Array:
        """Of each visit since the first."""
        return np.asarray((self.dates - self.dates.min()) / YEAR, float)

    @cached_property
    def images(self) -> Array:
        """(visits, channels, rows, columns): each visit's mean depth and any reflectance."""
        images = np.array([each.images for each in self.alignments])
        return np.array([nan_mean(images[self.visit_of_scan == each]) for each in range(len(self))])

    @property
    def depth(self) -> Array:
        """(visits, rows, columns), NaN where missing."""
        return self.images[:, 0]

    @property
    def centre(self) -> complex:
        return complex(*self.outline.mean(axis=0))

    @cached_property
    def beyond_outline(self) -> Array:
        """Each pixel's distance outside the disc's edge, negative inside."""
        offsets = self.frame.points - self.centre
        return np.abs(offsets) - reach(self.outline @ [1, 1j] - self.centre, offsets)

    @property
    def near_disc(self) -> Array:
        return self.beyond_outline < BESIDE_DISC_MM

    @property
    def deepening(self) -> pd.DataFrame:
        """By id: how much deeper than the first visit each scan is, in the `disc` and by sector."""
        depth = np.array([each.images[0] for each in self.alignments])
        return self.disc_means(depth - self.depth[0]).set_axis(self.scans.ids)

    def disc_means(self, images: Array) -> pd.DataFrame:
        """A row for each of (n, rows, columns): its mean in the whole `disc` and in each sector."""
        offsets = self.frame.points - self.centre
        disc = (self.beyond_outline < 0) & np.isfinite(images).all(axis=0)
        parts = {"disc": disc} | sector_masks(offsets.real, offsets.imag)
        return pd.DataFrame(
            {name: nan_mean(images[:, part & disc].T) for name, part in parts.items()}, dtype=float
        )

    def scan(self, visit: int) -> Scan:
        """One visit (0 is the first, -1 the last) with all its channels, laid on the first scan."""
        first, laid = self.scans[0], []
        points = first.x + 1j * first.y[:, None]
        for row in np.flatnonzero(self.visit_of_scan == range(len(self))[visit]).tolist():
            scan, alignment = self.scans[row], self.alignments[row]
            images = _sampled(scan, alignment.motion(points))
            images["depth"] -= plane_terms(points) @ alignment.plane
            laid.append(images)
        shared = [name for name in laid[0] if all(name in images for images in laid)]
        means = {name: nan_mean(np.array([images[name] for images in laid])) for name in shared}
        depth = means.pop("depth")
        return replace(first, depth=depth, images=means, id=scan.id, layers={}, read_bscans=None)


@one_thread()
def register_series(scans: Scans, dates: Iterable[Any] | None = None) -> Series:
    """Lay one eye's scans on one another, by the retina about the disc.

    A scan that is unusable, undated, or of another eye or device than the rest is left out, and
    its row of `Series.table` says why.

    Parameters
    ----------
    scans : sequence of Scan
        In any order; at most 200.
    dates : sequence of dates or text, optional
        One for each scan. Scans of one day are one visit.

    Returns
    -------
    Series

    Raises
    ------
    ScanError
        If no scan can be used.

    Examples
    --------
    >>> from onh_toolkit.datasets import synthetic_series
    >>> register_series(*synthetic_series(visits=3))
    Series(OD, 3 visits, 3 of 3 scans)
    """
    given = with_distinct_ids(as_scans(scans))
    days = checked_dates(dates, given).normalize()
    usable, outcomes = usable_scans(given, days)
    rows = list(usable)
    frame = Frame.covering(usable[rows[0]])
    alignments, matches = align(list(usable.values()), frame)
    values = {row: {"likeness": match.likeness} for row, match in zip(rows, matches, strict=True)}
    for position, row in enumerate(rows):
        if position not in alignments:
            reason = (
                "its landmarks are not those of the eye's other scans (likeness "
                f"{matches[position].likeness:.2f}): is it of another person, or of the other eye?"
            )
            outcomes[row] = Outcome(Status.EXCLUDED, reason, Cause.MISMATCH)
    kept, laid = [rows[position] for position in alignments], list(alignments.values())
    visits = np.arange(len(kept)) if days.isna().all() else pd.factorize(days[kept])[0]
    for row, visit, about in zip(kept, visits, _registration(laid), strict=True):
        values[row] |= about | {"visit": int(visit) + 1}
    table = pd.DataFrame(
        [values.get(row, {}) | outcome.row for row, outcome in enumerate(outcomes)],
        given.ids,
        ["date", "visit", *OUTCOME_COLUMNS, *REGISTRATION],
    )
    edge, origin = shared_outline([usable[row] for row in kept], laid)
    outlined = given[kept] if origin == "circle" else with_outline(given[kept], laid, edge)
    return Series(
        usable[kept[0]].eye,
        frame,
        table.assign(date=days, visit=table["visit"].astype("Int64")),
        outlined,
        laid,
        visits,
        days[kept][np.unique(visits, return_index=True)[1]],
        np.column_stack([edge.real, edge.imag]),
        origin,
    )


def _registration(laid: Sequence[Alignment]) -> list[dict[str, float]]:
    depth = np.array([each.images[0] for each in laid])
    distances = np.sqrt(nan_mean(((depth - nan_mean(depth)) ** 2).reshape(len(laid), -1).T))
    rows = []
    for each, distance in zip(laid, distances, strict=True):
        shift = each.motion.shift
        row = {"shift_x": shift.real, "shift_y": shift.imag, "turn": each.motion.turn}
        row |= dict(zip(["offset", "tilt_x", "tilt_y"], each.plane, strict=True))
        if len(laid) > 1:
            row["residual"] = float(distance) * len(laid) / (len(laid) - 1)
        rows.append(row)
    return rows


def _sampled(scan: Scan, points: Array) -> dict[str, Array]:
    """Every channel at these points of the scan, NaN where it was not measured."""
    dx, dy = scan.spacing
    pixels = [(scan.y[0] - points.imag) / dy, (points.real - scan.x[0]) / dx]
    images = {}
    for name, image in scan.channels.items():
        values = ndimage.map_coordinates(fill_holes(image), pixels, mode="nearest")
        seen = ndimage.map_coordinates(np.isfinite(image), pixels, order=0, mode="grid-constant")
        images[name] = np.where(seen, values, np.nan)
    return images
