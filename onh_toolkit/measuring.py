"""Tables of measures, a row a scan: of the surface model, of the disc, and joined to a cohort's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.batch import CohortLike, Scans, as_scans
from onh_toolkit.disc.outline import find_outline
from onh_toolkit.disc.stereometry import PARAMETERS as STEREOMETRY
from onh_toolkit.disc.stereometry import RAYS, disc_surface
from onh_toolkit.errors import ScanError
from onh_toolkit.gate.image import screen_scan
from onh_toolkit.measures import GATE_PREFIX, declare, declared
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.scan import SECTORS, Scan, sector_masks
from onh_toolkit.status import OUTCOME_COLUMNS, Cause, Outcome, Status
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.indices import cup_region, surface_indices
from onh_toolkit.surface.model import INDICES, PARAMETERS, Params

MEASURES = (*PARAMETERS, "f", *INDICES)
WHOLE_DISC = (*STEREOMETRY, "relative_cup_radius")
DISC_MEASURES = (
    *WHOLE_DISC,
    *(f"{name}_{sector}" for name in (*STEREOMETRY, "gr") for sector in SECTORS),
)
ABOUT = [*OUTCOME_COLUMNS, "modality", "pixel_mm"]


def measure(scans: Scans, progress: bool = True) -> pd.DataFrame:
    """Fit every scan of a cohort or sequence.

    Returns a row a scan, by id: the ten parameters, f and the six indices (NaN if the eye
    failed), status, reason, cause, modality, pixel_mm, `manual` (fitted from a user's starting
    values) and `low_fp` (the paper's proposed sign of a cupless disc, which changes no score).
    """
    columns = [*MEASURES, *ABOUT, "manual"]
    table = as_scans(scans).tabulate(
        _measure_surface, "Fitting surfaces", columns, corrected=["start"], progress=progress
    )
    return table.assign(manual=table["manual"].eq(True), low_fp=table["fp"] < CUPLESS_FP)


def measure_disc(
    scans: Scans, progress: bool = True, circle_mm: float | None = None
) -> pd.DataFrame:
    """Outline and measure the disc in every scan of a cohort or sequence.

    Returns a row a scan, by id: `DISC_MEASURES`, status, reason, cause, modality, pixel_mm and
    `outline_from` (user, image or circle). `circle_mm` is the radius of a circle about mid-image
    to use in place of every outline.

    An eye with no usable outline has failed, but keeps its wall steepness by sector (`gr_TI`...),
    which needs only the surface fit. One whose fit failed lacks those and relative_cup_radius.
    """
    return as_scans(scans).tabulate(
        _measure_disc,
        "Measuring discs",
        [*DISC_MEASURES, *ABOUT, "outline_from"],
        corrected=["start", "outline"],
        progress=progress,
        circle_mm=circle_mm,
    )


def feature_table(cohort: CohortLike, features: Sequence[str]) -> pd.DataFrame:
    """The cohort's table, joined by the measures if the features need them.

    The outcome is the surface fit's: an eye with no outline only lacks the disc's measures.
    """
    measures = pd.DataFrame(index=cohort.table.index)
    if len(cohort.scans) and set(features) & {*MEASURES, *DISC_MEASURES}:
        measures = measure(cohort)
        if set(features) & set(DISC_MEASURES):
            measures = measures.join(measure_disc(cohort)[list(DISC_MEASURES)])
    return beside_users(measures, cohort.table)


def beside_users(measures: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Our columns and the user's, by id. One of theirs with a name of ours gets " (table)"."""
    if "disc_area" in table:  # the manual asks for it, as a covariate
        measures = measures.drop(columns="disc_area", errors="ignore")
    taken = {*measures, *OUTCOME_COLUMNS}
    clashes = [name for name in table if name in taken or str(name).startswith(GATE_PREFIX)]
    joined = measures.join(table.rename(columns={name: f"{name} (table)" for name in clashes}))
    return declare(joined, [*declared(table).values(), *declared(measures).values()])


def _measure_surface(scan: Scan, start: Params | None = None) -> dict[str, Any]:
    row = screen_scan(scan) | {"manual": bool(start)}
    fit = fit_surface(scan, start)
    try:
        values = {**fit.params, "f": fit.f, **surface_indices(scan, fit)}
    except ScanError as error:
        return row | error.outcome.row
    return row | values | fit.outcome.row


def _measure_disc(
    scan: Scan,
    circle_mm: float | None,
    start: Params | None = None,
    outline: ArrayLike | None = None,
) -> dict[str, Any]:
    row = screen_scan(scan)
    fit = fit_surface(scan, start)
    if fit.cause is Cause.INVERTED:  # a cup turned inside out would pass for a healthy rim
        return row | fit.outcome.row
    if fit.status != Status.FAILED:
        region = cup_region(scan, fit)
        sectors = sector_masks(region.x - fit.params["x0"], region.y[:, None] - fit.params["y0"])
        row |= {f"gr_{name}": region.steepness(part) for name, part in sectors.items()}
    origin = "image" if outline is None and scan.outline is None else "user"
    if circle_mm is not None:
        outline, origin = circle_mm * np.column_stack([RAYS.real, RAYS.imag]), "circle"
    try:
        edge = find_outline(scan) if outline is None else np.array(outline, float)
        row |= disc_surface(scan, edge).parameters()
    except ScanError as error:
        return row | error.outcome.row
    cup_radius = 0.0 if fit.status == Status.NO_CUP else fit.params["r0"]
    row["relative_cup_radius"] = cup_radius / float(np.sqrt(row["disc_area"] / np.pi))
    return row | Outcome().row | {"outline_from": origin}
