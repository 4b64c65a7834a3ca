"""Which of the scans given for an eye can be compared at all: dated, usable, of one device."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.cohort.dates import parse_dates
from onh_toolkit.cohort.people import aligned
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status

MAX_SCANS = 200
MAX_PIXEL_RATIO = 1.3  # one device's scale varies less than this with refraction and focus


def with_distinct_ids(scans: LazyScans) -> LazyScans:
    """The scans, each with its position after its id if some share one, such as the eye's."""
    if scans.ids.is_unique:
        return scans
    sources = (replace(each, id=f"{each.id} [{row}]") for row, each in enumerate(scans.sources))
    return LazyScans(sources, scans.cache)


def checked_dates(dates: Iterable[Any] | None, scans: LazyScans) -> pd.DatetimeIndex:
    """A date or NaT for each scan. A Series that is indexed by the scans' ids goes by id."""
    if not 0 < len(scans) <= MAX_SCANS:
        raise ScanError(f"one eye's series is 1 to {MAX_SCANS} scans, not {len(scans)}")
    days = parse_dates([None] * len(scans) if dates is None else aligned(dates, scans.ids))
    if len(days) != len(scans):
        raise OnhError(f"there are {len(scans)} scans but {len(days)} dates")
    return days


def usable_scans(scans: LazyScans, days: pd.DatetimeIndex) -> tuple[dict[int, Scan], list[Outcome]]:
    """The scans worth registering, by position and earliest first, and how every scan fared."""
    usable, outcomes = {}, [Outcome()] * len(scans)
    verdicts = [record.verdict for record in scans.records(progress=False)]
    for row in np.argsort(days.to_numpy(), kind="stable").tolist():
        if pd.isna(days[row]) and days.notna().any():
            outcomes[row] = Outcome(Status.EXCLUDED, "it has no date", Cause.NO_DATE)
        elif verdicts[row].passed:
            usable[row] = scans[row]
        else:
            outcomes[row] = verdicts[row].outcome
    if not usable:
        raise ScanError(f"no scan can be used: {outcomes[0].reason}", outcomes[0].cause)
    for objection in (_other_eye, _other_device):
        # The majority decides, and in a tie the earliest scan.
        usual = min(usable.values(), key=lambda one: _objections(objection, usable.values(), one))
        for row in list(usable):
            if outcome := objection(usable[row], usual):
                outcomes[row] = outcome
                del usable[row]
    return usable, outcomes


def _objections(objection: Any, scans: Iterable[Scan], usual: Scan) -> int:
    return sum(objection(scan, usual) is not None for scan in scans)


def _other_eye(scan: Scan, usual: Scan) -> Outcome | None:
    if scan.eye == usual.eye:
        return None
    reason = f"it is of the eye {scan.eye}, but the series is of {usual.eye}"
    return Outcome(Status.EXCLUDED, reason, Cause.OTHER_EYE)


def _other_device(scan: Scan, usual: Scan) -> Outcome | None:
    ratio = max(scan.pixel_mm / usual.pixel_mm, usual.pixel_mm / scan.pixel_mm)
    if scan.modality == usual.modality and ratio < MAX_PIXEL_RATIO:
        return None
    own, others = (f"{one.modality}, pixels of {one.pixel_mm:.4f} mm" for one in (scan, usual))
    reason = f"it is from another device ({own}) than the series ({others})"
    return Outcome(Status.EXCLUDED, reason, Cause.OTHER_DEVICE)
