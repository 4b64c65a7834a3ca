"""What one image must show to get any score."""

from typing import Any, NamedTuple

import numpy as np

from onh_toolkit.errors import ScanError, attempt
from onh_toolkit.eye.finder import find_centre
from onh_toolkit.eye.relief import RIM, STEP_MM, Relief, relief_of
from onh_toolkit.eye.scan import SYNTHETIC, Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import Array, check_scan, once_per_scan, require_valid
from onh_toolkit.gate import orientation
from onh_toolkit.gate.leaks import DIGEST, fingerprint, scan_digest
from onh_toolkit.gate.scale import sizes
from onh_toolkit.oct.faults import check_volume, volume_doubt

SIDE, QUALITY, WIDTH = "gate_side", "gate_quality_db", "gate_width_mm"
HARMONICS = [f"gate_harmonic_{number}" for number in range(24)]
DOUBT, DOUBT_CAUSE = "gate_doubt", "gate_doubt_cause"  # these go with the eye's score

MAX_ROUGHNESS_MM = 0.075  # twice the roughest real eye's
MAX_STEP_MM = 0.15  # between whole rows; half the retina's thickness
# A fovea is about 0.1 mm deep, with slopes under 0.2. The flattest real discs have 0.18 and 0.32.
LEAST_RELIEF_MM, LEAST_SLOPE = 0.14, 0.25
LEAST_CONVEXITY = 0.06  # 1/mm; the back of the eye is concave, but a disc with no cup bulges
# The height in mm and the outer slope that no disc passes together: a raised one has gentle sides.
MAX_RIM, MAX_MOUND = (0.25, 1.0), (0.33, 0.8)  # the second only where it holds no cup
PLAIN_RELIEF_MM = 0.4  # this much is a disc, however uneven the eye around it
WIDE_MM = 5.0
LUMPY = "no cup or mound stands out from the lumps around it; if one does, give its `outline`"
MIDDLE_MM, EDGE_MM, NEAR_DISC_MM = 0.7, 0.5, 1.5
MAX_GREY_LEVEL = 255.01  # with rounding


class Verdict(NamedTuple):
    """Whether one scan may be used, and the readings by which `Device` judges its batch."""

    outcome: Outcome
    readings: dict[str, Any]
    fingerprint: Array | None = None

    @property
    def passed(self) -> bool:
        return self.outcome.status == Status.OK

    @property
    def cause(self) -> Cause:
        return self.outcome.cause

    @property
    def row(self) -> dict[str, Any]:
        return self.readings | self.outcome.row


@once_per_scan
def screen_scan(scan: Scan) -> Verdict:
    """Judge one image. Even one that is refused has its quality and its digest."""
    known = {QUALITY: scan.signal.quality if scan.signal else np.nan, DIGEST: scan_digest(scan)}
    readings = attempt(_readings, scan)
    if isinstance(readings, Outcome):
        return Verdict(readings, known)
    return Verdict(Outcome(), readings | known, fingerprint(scan))


def _readings(scan: Scan) -> dict[str, Any]:
    check_volume(scan)
    check_scan(scan)
    _refuse_grey_levels(scan)
    relief = relief_of(scan)
    if relief.roughness > max(MAX_ROUGHNESS_MM, relief.height / 8):
        raise ScanError(
            f"the surface is too rough for a retina ({relief.roughness:.2f} mm from point to "
            "point): is `file` a picture or noise, and not a depth map?",
            Cause.NO_DISC,
        )
    _refuse_steps(scan, relief)
    if scan.signal is None:  # a volume's layers tell which way up it is
        _refuse_steep_mound(relief)
    if absence := _why_no_disc(scan, relief):
        middle = np.hypot(relief.x, relief.y[:, None]) < MIDDLE_MM  # a hole there may hide the cup
        require_valid(relief.measured[middle].mean(), "the middle of the image")
        why = volume_doubt(scan).reason or absence
        raise ScanError(f"the image shows no optic disc: {why}", Cause.NO_DISC)
    terms, doubts = orientation.harmonics(relief), [volume_doubt(scan)]
    forwards = orientation.facing(scan, relief, terms)
    if forwards < orientation.PLAINLY_BACKWARDS and scan.modality != SYNTHETIC:
        doubts.append(Outcome(reason=orientation.ONE_MIRRORED, cause=Cause.ORIENTATION))
    doubts = [doubt for doubt in doubts if doubt.reason]
    return {
        "modality": scan.modality,
        "pixel_mm": scan.pixel_mm,
        SIDE: scan.eye,
        WIDTH: scan.width_mm,
        DOUBT: Outcome.joined(*(doubt.reason for doubt in doubts)),
        DOUBT_CAUSE: str(doubts[0].cause) if doubts else "",
        orientation.FACING: round(forwards, 2),
        **dict(zip(HARMONICS, terms.round(3).tolist(), strict=True)),
        **sizes(scan, relief, float(orientation.asymmetry(terms))),
    }


def _refuse_grey_levels(scan: Scan) -> None:
    sample = scan.depth[::4, ::4]
    microns = sample[~np.isnan(sample)] * 1000
    if (microns < 0).any() and (microns > 0).any():  # grey levels have one sign
        return
    if 0 < abs(microns).max(initial=0) < MAX_GREY_LEVEL and np.allclose(microns, microns.round()):
        raise ScanError(
            "every depth is a whole number of µm up to 255, so these seem to be 8-bit grey levels: "
            "set `depth_mm` to the mm in one level",
            Cause.SCALE,
        )


def _refuse_steps(scan: Scan, relief: Relief) -> None:
    """Refuse a straight cliff from one side of the image to the other, which no retina has."""
    x, y = relief.centre
    directions = {"rows": (scan.depth, scan.y - y), "columns": (scan.depth.T, scan.x - x)}
    for name, (lines, offsets) in directions.items():
        steps = np.diff(lines[:, :: max(1, lines.shape[1] // 32)], axis=0)
        # The step that most of a line shares; a cup's wall crosses only a part of it.
        ranked, third = np.sort(np.where(np.isnan(steps), 0, steps)), steps.shape[1] // 3
        typical = np.clip(0, ranked[:, third], ranked[:, -1 - third])
        jumps = np.abs(typical - np.median(typical)) * (np.abs(offsets[1:]) < NEAR_DISC_MM)
        if jumps.max() > MAX_STEP_MM:
            raise ScanError(
                f"the surface jumps by {jumps.max():.2f} mm between neighbouring {name}: B-scans "
                "are segmented on the wrong layer, or not aligned; correct them or mark them "
                "`missing`",
                Cause.SEGMENTATION,
            )


def _refuse_steep_mound(relief: Relief) -> None:
    profile = relief.profile[RIM]
    height = (profile - np.minimum.accumulate(profile)).max()
    slope = np.diff(profile).max() / STEP_MM
    limits = [MAX_RIM] if relief.cup_depth > LEAST_RELIEF_MM else [MAX_RIM, MAX_MOUND]
    if any(height > highest and slope > steepest for highest, steepest in limits):
        raise ScanError(
            f"a steep mound {height:.2f} mm high stands where the cup should be, so the depth is "
            "inverted or is no depth: change the sign of `depth_mm` (negative for heights), and "
            "see that `file` is not a picture of the fundus",
            Cause.INVERTED,
        )


def _why_no_disc(scan: Scan, relief: Relief) -> str:
    """Say why no cup or raised disc stands out from the retina, or '' if one does."""
    if scan.opening is not None:
        return ""
    convexity = relief.parabola[2:4].sum()
    if convexity > max(LEAST_CONVEXITY, 2 * relief.roughness):
        return ""
    height = relief.height
    if height < max(0.01, 2.5 * relief.roughness):
        # A segmented layer is no wrong array, so there the brightness may vouch for a flat disc.
        if scan.layers and not isinstance(attempt(find_centre, scan), Outcome):
            return ""
        return "the surface is flat, or only noise; is `file` (or `array`) the depth map?"
    if scan.outline is not None:
        return ""
    slope = np.quantile(np.hypot(*np.gradient(relief.smooth, STEP_MM))[relief.near], 0.95)
    if height < LEAST_RELIEF_MM or slope < LEAST_SLOPE:
        return (
            f"its relief is gentle and only {height:.2f} mm high, as in the macula or the "
            "periphery; if it is a disc, `depth_mm` is too small, or give its `outline`"
        )
    if height > PLAIN_RELIEF_MM:
        return ""
    x, y = relief.centre
    if min(relief.x[-1] - abs(x), relief.y[0] - abs(y)) < EDGE_MM:
        return "nothing stands out from the retina but at the image's edge"
    around = np.abs(relief.local)[relief.measured & ~relief.near]
    if scan.width_mm > WIDE_MM and np.abs(relief.local[relief.near]).max() < 5 * np.median(around):
        return LUMPY
    return ""
