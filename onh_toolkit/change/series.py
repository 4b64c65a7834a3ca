"""An eye's scans as a series: sorted into visits, registered, levelled, and given one outline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from onh_toolkit.change.frame import Frame, Movable, nan_mean
from onh_toolkit.change.levelling import has_membrane, level, membrane_surface
from onh_toolkit.change.registration import register
from onh_toolkit.cohort.dates import YEAR
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.errors import ScanError
from onh_toolkit.eye import finder
from onh_toolkit.eye.channels import Kind, channel
from onh_toolkit.eye.finder import TYPICAL_RADIUS_MM, reach
from onh_toolkit.eye.images import fill_holes, fit_plane, sample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import RAYS, Array, sector_masks

MAX_SCANS = 200
MAX_PIXELS = 128  # a side: finer detail is noise
MAX_PIXEL_RATIO = 1.3  # one device's scale varies less than this with refraction and focus
BESIDE_DISC_MM = 0.3
BEST_OUTLINE_FIRST = ["user", "opening", "image"]
MOTION = ["shift_x", "shift_y", "turn", "scale", "offset", "tilt_x", "tilt_y", "residual"]
STRANGER = "its landmarks are not those of the other scans: is it of another person, eye or scale?"


class Series:
    """One eye's visits, on the grid and in the position of its first scan. Lengths are in mm.

    It leaves out each scan whose outcome at the `gate` is not ok, and any that does not belong.

    Attributes
    ----------
    table : DataFrame
        A row for each scan given, by id: `date`, `visit`, status, reason and cause; the `likeness`
        of its landmarks to another scan's, from 0 to 1; the `shift_x`, `shift_y`, `turn` (degrees),
        `scale`, `offset`, `tilt_x` and `tilt_y` that take the first scan to it; and the
        `residual`, its RMS distance from the mean of the others.
    scans : sequence of Scan
        Those that were used, unmoved, each with the shared outline.
    laid : array (scans, channels, rows, columns)
        Their levelled depth and any reflectance on the frame, NaN where missing.
    cameras : array (scans, rows, columns)
        What levelling took from each depth.
    dates : DatetimeIndex
        Of the visits. Where no scan has a date, each is a visit and its date is NaT.
    outline : array (n, 2)
        The disc's edge, and `outline_from` its source: "user", "opening", "image" or "circle".
    levelled_on : {"membrane", "retina"}
    years, images, depth : arrays
        By visit: the time since the first, the mean of `laid`, and that mean's depth.
    deepening : DataFrame
        How much deeper than the first visit each scan is, by id: in the `disc` and by sector.
        `visit_means` has each visit's.
    """

    def __init__(self, given: LazyScans, days: pd.DatetimeIndex, gate: list[Outcome]) -> None:
        usable, outcomes = _usable_scans(given, days, gate)
        rows, scans = np.array(list(usable)), list(usable.values())
        belonging, likeness = self._register(scans)
        kept, self.eye = rows[belonging], scans[0].eye
        outcomes[np.setdiff1d(rows, kept)] = Outcome(Status.EXCLUDED, STRANGER, Cause.MISMATCH)

        visits = np.arange(len(kept)) if days.isna().all() else pd.factorize(days[kept])[0]
        self.visit_of_scan, self.dates = visits, days[kept][np.unique(visits, True)[1]]
        self.years = np.asarray((self.dates - self.dates.min()) / YEAR, float)
        self.images = np.array([nan_mean(self.laid[visits == n]) for n in range(len(self))])
        self.depth = self.images[:, 0]

        self._share_outline([usable[row] for row in kept], given[kept])
        self._measure_deepening()
        table = pd.DataFrame({"date": days}).assign(visit=pd.Series(visits + 1, kept, "Int64"))
        table = table.join(pd.DataFrame([outcome.row for outcome in outcomes]))
        table["likeness"] = pd.Series(likeness, rows, float)
        self.table = table.join(self._motion_table().set_axis(kept)).set_axis(given.ids)

    def __len__(self) -> int:
        return len(self.dates)

    def scan(self, visit: int) -> Scan:
        """Lay one visit (0 is the first, -1 the last) on the first scan, with all its channels."""
        first, laid = self.scans[0], []
        points = first.x + 1j * first.y[:, None]
        for row in np.flatnonzero(self.visit_of_scan == range(len(self))[visit]).tolist():
            scan, at = self.scans[row], self.motions[row](points)
            seen = np.where((abs(at.real) > scan.x[-1]) | (abs(at.imag) > scan.y[0]), np.nan, 1)
            laid.append({n: seen * sample(scan.x, scan.y, c, at) for n, c in scan.channels.items()})
            laid[-1]["depth"] -= sample(self.frame.x, self.frame.y, self.cameras[row], points)
        shared = [name for name in laid[0] if all(name in images for images in laid)]
        means = {name: nan_mean(np.array([images[name] for images in laid])) for name in shared}
        depth = means.pop("depth")
        return replace(first, depth=depth, images=means, id=scan.id, layers={}, read_bscans=None)

    def _register(self, scans: Sequence[Scan]) -> tuple[list[int], list[float]]:
        """Lay and level the scans that belong. Return their positions, and every likeness."""
        field = np.multiply(scans[0].depth.shape, scans[0].spacing[::-1])
        step = max(min(scans[0].spacing), field.max() / MAX_PIXELS)
        self.frame = frame = Frame(round(field[0] / step), round(field[1] / step), float(step))
        centres = [complex(*finder.rough_centre(scan)) for scan in scans]
        on_membrane = all(map(has_membrane, scans))
        names = [name for name in scans[0].images if all(_shows(scan, name) for scan in scans)]
        stacks = [_stack(*each, names, on_membrane) for each in zip(scans, centres, strict=True)]
        found, likeness = register(scans, [stack[1:] for stack in stacks], centres, frame)
        channels, offsets = 2 + ("reflectance" in names), frame.points - centres[min(found)]
        pictures = [Movable(scans[n], stacks[n][:channels], frame).laid(found[n]) for n in found]
        self.laid, self.cameras = level(pictures, offsets, on_membrane)
        self.motions, self.levelled_on = [*found.values()], "membrane" if on_membrane else "retina"
        return list(found), likeness

    def _share_outline(self, scans: Sequence[Scan], kept: LazyScans) -> None:
        """Give every scan the median of their outlines, so that one that jumps has no say."""
        source, edges = min(map(finder.outline_source, scans), key=BEST_OUTLINE_FIRST.index), []
        for scan, motion in zip(scans, self.motions, strict=True):
            if finder.outline_source(scan) == source:
                with suppress(ScanError):
                    edges.append(motion.inverse()(finder.find_outline(scan) @ [1, 1j]))
        self.outline_from, sources = source if edges else "circle", list(kept.sources)
        edges = edges or [complex(*finder.rough_centre(scans[0])) + TYPICAL_RADIUS_MM * RAYS]
        centre = complex(*np.median([_as_xy(edge).mean(axis=0) for edge in edges], axis=0))
        radii = np.median([reach(edge - centre, RAYS) for edge in edges], axis=0)
        edge = centre + radii * RAYS
        for n, motion in enumerate(self.motions if self.outline_from != "circle" else ()):
            own = {"outline": _as_xy(motion(edge)).round(5).tolist()}
            sources[n] = replace(sources[n], corrections={**sources[n].corrections, **own})
        self.scans = LazyScans(sources, kept.cache)
        self.outline, self.centre = _as_xy(edge), complex(edge.mean())
        offsets = self.frame.points - self.centre
        self.beyond_outline = np.abs(offsets) - reach(edge - self.centre, offsets)
        self.near_disc = self.beyond_outline < BESIDE_DISC_MM

    def _measure_deepening(self) -> None:
        inside = self.beyond_outline < 0
        offsets, depth = self.frame.points[inside] - self.centre, self.laid[:, 0, inside]
        apart = (depth - nan_mean(depth)).T.astype(float)  # so that a hole moves no mean
        parts = {"disc": slice(None)} | sector_masks(offsets.real, offsets.imag)
        means = pd.DataFrame({n: nan_mean(apart[p]) for n, p in parts.items()}, self.scans.ids)
        self.deepening = means - means.groupby(self.visit_of_scan).mean().bfill().iloc[0]
        self.visit_means = self.deepening.groupby(self.visit_of_scan).mean()

    def _motion_table(self) -> pd.DataFrame:
        (shift, factor), depth, count = np.transpose(self.motions), self.laid[:, 0], len(self.laid)
        planes = [
            fit_plane(self.frame.points, each, np.isfinite(depth[0])) for each in self.cameras
        ]
        squares = nan_mean((depth - nan_mean(depth)).reshape(count, -1).T ** 2)
        residual = np.sqrt(squares) * count / (count - 1 or np.nan)
        moves = [shift.real, shift.imag, np.angle(factor, deg=True), abs(factor)]
        return pd.DataFrame(np.column_stack([*moves, planes, residual]), columns=MOTION)


def _usable_scans(
    scans: LazyScans, days: pd.DatetimeIndex, gate: list[Outcome]
) -> tuple[dict[int, Scan], Array]:
    """Load the scans worth registering, by position and earliest first; say how each fared."""
    if not 0 < len(scans) <= MAX_SCANS:
        raise ScanError(f"one eye's series is 1 to {MAX_SCANS} scans, not {len(scans)}")
    usable, outcomes = {}, list(gate)
    for row in np.argsort(days.to_numpy(), kind="stable").tolist():
        if pd.isna(days[row]) and days.notna().any():
            outcomes[row] = Outcome(Status.EXCLUDED, "it has no date", Cause.NO_DATE)
        elif outcomes[row].status == Status.OK:
            usable[row] = scans[row]
    if not usable:
        raise ScanError(f"no scan can be used: {outcomes[0].reason}", outcomes[0].cause)
    # The majority decides, and in a tie the earliest scan.
    ballots = ({row: _unlike(s, usual) for row, s in usable.items()} for usual in usable.values())
    for row, objection in max(ballots, key=lambda each: [*each.values()].count(None)).items():
        if objection:
            outcomes[row] = objection
            del usable[row]
    return usable, np.array(outcomes)


def _unlike(scan: Scan, usual: Scan) -> Outcome | None:
    """Object to a scan of another eye or device than the usual one."""
    if scan.eye != usual.eye:
        reason = f"it is of the eye {scan.eye}, but the series is of {usual.eye}"
        return Outcome(Status.EXCLUDED, reason, Cause.OTHER_EYE)
    ratio = max(scan.pixel_mm / usual.pixel_mm, usual.pixel_mm / scan.pixel_mm)
    if scan.modality == usual.modality and ratio < MAX_PIXEL_RATIO:
        return None
    own, others = (f"{one.modality}, pixels of {one.pixel_mm:.4f} mm" for one in (scan, usual))
    reason = f"it is from another device ({own}) than the series ({others})"
    return Outcome(Status.EXCLUDED, reason, Cause.OTHER_DEVICE)


def _shows(scan: Scan, name: str) -> bool:
    """Tell whether the scan has this brightness image. A thickness changes with the disease."""
    known = np.isfinite(scan.images.get(name, np.nan)).sum()
    return channel(name).kind is Kind.BRIGHTNESS and known > np.isfinite(scan.depth).sum() / 2


def _stack(scan: Scan, centre: complex, names: Sequence[str], on_membrane: bool) -> Array:
    """Stack the depth, the same behind any membrane, the reflectance and the other images' mean."""
    level = scan.depth - membrane_surface(scan, centre) if on_membrane else scan.depth
    lights = [scan.images[name] for name in names if name == "reflectance"]
    if others := [scan.images[name] for name in names if name != "reflectance"]:
        lights.append(np.mean(others, axis=0))  # in OCT, the vessels' shadows
    return np.array([scan.depth, level, *map(fill_holes, lights)], np.float32)


def _as_xy(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])
