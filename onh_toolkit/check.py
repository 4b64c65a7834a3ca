"""Read a whole cohort and list what the gate finds, before any result depends on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.sources import Source
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import Array, centred_axis
from onh_toolkit.gate.device import Device, SettingError
from onh_toolkit.gate.image import DOUBT, SIDE
from onh_toolkit.gate.leaks import copies
from onh_toolkit.io.names import side_in_name
from onh_toolkit.io.text import some
from onh_toolkit.surface.fit import fit_surface

AXIS = centred_axis(72, 0.04)


class Problem(StrEnum):
    """How much a finding matters. Only `FAILED` fails the check."""

    FAILED = "failed"  # an error in the table, a file or a setting
    EXCLUDED = "excluded"  # by a rule of quality
    UNFITTED = "unfitted"  # the file is sound, so there may be nothing to correct
    DOUBTFUL = "doubtful"  # it is scored, but is worth a look


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `check_cohort` found.

    Attributes
    ----------
    cohort : Cohort
    problems : DataFrame
        A row each: `id` (blank for the table or the whole cohort), `status` and `reason`. The
        status is failed, excluded, unfitted or doubtful.
    means : dict of str to Scan
        For OD and OS, the mean depth and reflectance about the cup.
    counts : dict of str to int
        The number of eyes in each mean.
    is_refused : bool
        The cohort as a whole has a wrong setting, so that no eye would get a score.
    """

    cohort: Cohort
    problems: pd.DataFrame
    means: dict[str, Scan]
    counts: dict[str, int]
    is_refused: bool = False

    @property
    def passed(self) -> bool:
        """Whether there is an eye to measure, and no error."""
        has_eyes = bool(self.counts) or not self.cohort.has_images
        return has_eyes and not self.problems["status"].eq(Problem.FAILED).any()

    @property
    def summary(self) -> str:
        """How many scans can be used, and how many problems there are of each status."""
        found = [f"{n} {status}" for status, n in Counter(self.problems["status"]).items()]
        problems = f"Problems: {', '.join(found)}." if found else "No problem was found."
        if self.is_refused:
            return f"No eye will be scored until the cohort's setting is corrected. {problems}"
        if not self.cohort.has_images:
            return problems
        usable = sum(self.counts.values())
        return f"{usable} of {len(self.cohort)} scans can be measured. {problems}"

    def __repr__(self) -> str:
        lines = (
            f"  {status}: {id}: {reason}" if id else f"  {status}: {reason}"
            for id, status, reason in self.problems.itertuples(index=False)
        )
        return "\n".join([repr(self.cohort), *lines, self.summary])


def check_cohort(cohort: Cohort, faults: Sequence[str] = (), progress: bool = True) -> Check:
    """List all that would keep a cohort, or one of its eyes, from a score.

    Parameters
    ----------
    cohort : Cohort
    faults : sequence of str
        Faults of its table that are known already, to be listed first.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Check

    Examples
    --------
    >>> from onh_toolkit import load_cohort
    >>> check_cohort(load_cohort("demo").select("age > 85")).passed
    True
    """
    own = []
    counts: Counter[str] = Counter()
    sums = {side: np.zeros((2, 2, len(AXIS), len(AXIS))) for side in ("OD", "OS")}
    scans = cohort.scans
    records = scans.records(_about_cup, progress=progress)
    for source, (verdict, [result]) in zip(scans.sources, records, strict=True):
        row = verdict.readings
        outcome, images = (result, None) if isinstance(result, Outcome) else result
        own += [(source.id, *each) for each in _problems_of(source, row, outcome)]
        if images is not None:
            counts[row[SIDE]] += 1
            sums[row[SIDE]] += [np.nan_to_num(images), np.isfinite(images)]
    wrong_settings = []
    try:
        for position, refusal in Device().refusals(cohort.verdicts()).items():
            own.append((scans.sources[position].id, Problem.EXCLUDED, refusal.reason))
    except SettingError as error:
        wrong_settings.append(str(error))
    shared = [("", Problem.FAILED, fault) for fault in (*faults, *wrong_settings, *cohort.leaks())]
    for ids in copies(cohort.digests()):
        if cohort.table.loc[ids, "patient"].nunique() == 1:
            shared.append(("", Problem.DOUBTFUL, f"{some(ids)} hold the same data"))
    gravest_first = sorted(shared + own, key=lambda found: list(Problem).index(found[1]))
    return Check(
        cohort,
        pd.DataFrame(gravest_first, columns=["id", "status", "reason"]).map(str),
        {side: _mean_scan(side, *sums[side]) for side in sums if side in counts},
        dict(counts),
        bool(wrong_settings),
    )


def _about_cup(scan: Scan) -> tuple[Outcome, Array | None]:
    """Fit the scan, and resample its depth and reflectance about the cup."""
    fit = fit_surface(scan)
    if fit.status == Status.FAILED:
        return fit.outcome, None
    x, y = fit.params["x0"] + AXIS, fit.params["y0"] - AXIS
    images = np.full((2, len(AXIS), len(AXIS)), np.nan, np.float32)
    for image, name in zip(images, ("depth", "reflectance"), strict=True):
        if name in scan.channels:
            values, measured = resample(scan, scan.channels[name], x, y, 0.02)
            image[measured] = values[measured]
    images[0] -= fit.params["z0"]
    return fit.outcome, images


def _problems_of(
    source: Source, row: dict[str, Any], outcome: Outcome
) -> list[tuple[Problem, str]]:
    """List one scan's problems. Its `row` has no side if it did not pass the gate."""
    side = row.get(SIDE)
    problems = [(Problem.DOUBTFUL, row[DOUBT])] if row.get(DOUBT) else []
    if outcome.status == Status.EXCLUDED or outcome.cause == Cause.QUALITY:
        problems.append((Problem.EXCLUDED, outcome.reason))
    elif outcome.status == Status.FAILED:
        is_sound = side or outcome.cause == Cause.OUT_OF_VOLUME
        problems.append((Problem.UNFITTED if is_sound else Problem.FAILED, outcome.reason))
    elif outcome.status == Status.OK and outcome.reason:
        problems.append((Problem.DOUBTFUL, outcome.reason))
    if side and source.files:
        named = side_in_name(source.files[0].name)
        if named not in (None, side):
            problems.append((Problem.DOUBTFUL, f"it is read as {side}, but is named {named}"))
    return problems


def _mean_scan(side: str, total: Array, count: Array) -> Scan:
    is_covered = count > count.max(axis=(1, 2), keepdims=True) / 2
    depth, light = total / np.where(is_covered, count, np.nan)
    images = {"reflectance": light} if count[1].any() else {}
    return Scan(depth, (AXIS[1] - AXIS[0],) * 2, side, "mean", images=images, id=f"mean {side}")
