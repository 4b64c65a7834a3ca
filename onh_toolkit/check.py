"""Read a whole cohort and say what is wrong with it, before any result depends on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from onh_toolkit.cohort import Cohort
from onh_toolkit.disc.centre import disc_images, find_centre
from onh_toolkit.errors import ScanError
from onh_toolkit.io.names import side_in_name
from onh_toolkit.io.text import some
from onh_toolkit.scan import Array, Scan, centred_axis
from onh_toolkit.status import Cause, Outcome
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.grid import resample
from onh_toolkit.surface.quality import check_scan

AXIS = centred_axis(72, 0.04)
LEAST_EYES, LEAST_T = 5, 2.5  # to believe the direction of one side's mean slant


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """problems: a row each: id (blank for the table or cohort), status and reason. The status is
        failed (an error in the input), excluded (by MPHSD), unfitted (read, but the surface model
        does not fit) or doubtful (measured, but worth a look).
    means: for OD and OS, the mean depth and reflectance about the cup, as a scan.
    counts: the number of eyes in each mean.
    """

    cohort: Cohort
    problems: pd.DataFrame
    means: dict[str, Scan]
    counts: dict[str, int]

    @property
    def passed(self) -> bool:
        has_eyes = bool(self.counts) or not self.cohort.has_images
        return has_eyes and not self.problems["status"].eq("failed").any()

    @property
    def summary(self) -> str:
        found = [f"{n} {status}" for status, n in Counter(self.problems["status"]).items()]
        usable = f"{sum(self.counts.values())} of {len(self.cohort)} scans can be measured. "
        problems = f"Problems: {', '.join(found)}." if found else "No problem was found."
        return usable * self.cohort.has_images + problems

    def __repr__(self) -> str:
        lines = (
            f"  {status}: {id}{': ' * bool(id)}{reason}"
            for id, status, reason in self.problems.itertuples(index=False)
        )
        return "\n".join([repr(self.cohort), *lines, self.summary])


class _Unfitted(ScanError):
    """The file is sound, so there may be nothing to mend."""

    status = "unfitted"


def check_cohort(cohort: Cohort, faults: Sequence[str] = (), progress: bool = True) -> Check:
    """Every problem of every scan, after the table's `faults`."""
    problems = [("", "failed", fault) for fault in faults]
    slants: dict[str, list[float]] = {"OD": [], "OS": []}
    sums = {eye: np.zeros((2, 2, len(AXIS), len(AXIS))) for eye in slants}
    copies: dict[int, list[str]] = {}
    scans = cohort.scans
    looks = scans.map(_look, "Reading", durable=False, progress=progress)
    for source, seen in zip(scans.sources, looks, strict=True):
        if isinstance(seen, Outcome):
            problems.append((source.id, str(seen.status), seen.reason))
            continue
        eye, slant, images, doubt = seen
        copies.setdefault(hash(images.tobytes()), []).append(source.id)
        slants[eye].append(slant)
        sums[eye] += [np.nan_to_num(images), np.isfinite(images)]
        if getattr(source, "files", ()) and (named := side_in_name(source.files[0].stem)) not in (
            None,
            eye,
        ):
            problems.append((source.id, "doubtful", f"it is read as {eye}, but is named {named}"))
        if doubt:
            problems.append((source.id, "doubtful", doubt))
    repeats = (f"{some(ids)} are the same image" for ids in copies.values() if len(ids) > 1)
    problems += [("", "doubtful", doubt) for doubt in (*repeats, *_mirrored(slants))]
    counts = {eye: len(values) for eye, values in slants.items() if values}
    means = {eye: _mean_scan(eye, *sums[eye]) for eye in counts}
    return Check(cohort, pd.DataFrame(problems, columns=["id", "status", "reason"]), means, counts)


def _look(scan: Scan) -> tuple[str, float, Array, str]:
    """The side, the slant, depth and reflectance about the cup, and any doubt about the disc."""
    check_scan(scan)
    fit = fit_surface(scan)
    if fit.status == "failed":
        raise (ScanError if fit.cause is Cause.INVERTED else _Unfitted)(fit.reason)
    x, y = fit.params["x0"] + AXIS, fit.params["y0"] - AXIS
    images = np.full((2, len(AXIS), len(AXIS)), np.nan)
    for image, name in zip(images, ("depth", "reflectance"), strict=True):
        if name in scan.channels:
            values, measured = resample(scan, scan.channels[name], x, y, 0.02)
            image[measured] = values[measured]
    images[0] -= fit.params["z0"]
    return scan.eye, fit.params["a"], images, _missing_disc(scan, fit.status)


def _missing_disc(scan: Scan, status: str) -> str:
    if not len(disc_images(scan)):
        return "no disc found: there is no cup, and no reflectance image" * (status == "no_cup")
    try:
        find_centre(scan)
    except ScanError as error:
        return str(error)
    return ""


def _mirrored(slants: dict[str, list[float]]) -> Iterator[str]:
    """In one frame, right and left eyes slant the same way."""
    if min(map(len, slants.values())) < LEAST_EYES:
        return
    right, left = (np.mean(a) / (np.std(a, ddof=1) + 1e-3) * len(a) ** 0.5 for a in slants.values())
    if right * left < 0 and min(abs(right), abs(left)) > LEAST_T:
        yield (
            "right and left eyes do not slant as mirror images: if the left eyes were mirrored on "
            "export, add a column `flip` that says `columns` for each of them"
        )


def _mean_scan(eye: str, total: Array, count: Array) -> Scan:
    depth, light = total / np.where(
        count > count.max(axis=(1, 2), keepdims=True) / 2, count, np.nan
    )
    images = {"reflectance": light} if count[1].any() else {}
    return Scan(depth, (AXIS[1] - AXIS[0],) * 2, eye, "mean", images, f"mean {eye}")
