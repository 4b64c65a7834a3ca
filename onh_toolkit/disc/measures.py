"""The table of disc measures: a row an eye."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.batch import tabulate
from onh_toolkit.disc.outline import find_outline
from onh_toolkit.disc.stereometry import PARAMETERS, disc_surface
from onh_toolkit.errors import ScanError
from onh_toolkit.io.outlines import ellipse
from onh_toolkit.io.sources import LazyScans, Scans, as_scans
from onh_toolkit.scan import SECTORS, Scan, sector_masks
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.indices import cup_region

WHOLE_DISC = (*PARAMETERS, "relative_cup_radius")
DISC_MEASURES = (
    *WHOLE_DISC,
    *(f"{name}_{sector}" for name in (*PARAMETERS, "gr") for sector in SECTORS),
)


def measure_disc(
    scans: Scans, progress: bool = True, circle_mm: float | None = None
) -> pd.DataFrame:
    """Outline and measure the disc in every scan of a cohort or sequence.

    Returns a row a scan, by id: `DISC_MEASURES`, status, reason, modality, pixel_mm and
    `outline_from` (user, image or circle). `circle_mm` is the radius of a circle about mid-image
    to use in place of every outline.

    An eye with no usable outline has failed, but keeps its wall steepness by sector (`gr_TI`...),
    which needs only the surface fit. One whose fit failed lacks those and relative_cup_radius.
    """
    if circle_mm is not None:
        circle = {"outline": ellipse(0, 0, 2 * circle_mm, 2 * circle_mm).tolist()}
        scans = LazyScans(replace(s, mends={**s.mends, **circle}) for s in as_scans(scans).sources)
    columns = [*DISC_MEASURES, "status", "reason", "modality", "pixel_mm", "outline_from"]
    table = tabulate(measure_eye_disc, scans, columns, "Measuring discs", progress)
    table = table.astype(dict.fromkeys([*DISC_MEASURES, "pixel_mm"], float))
    return table if circle_mm is None else table.assign(outline_from="circle")


def measure_eye_disc(scan: Scan) -> dict[str, Any]:
    row: dict[str, Any] = {"modality": scan.modality, "pixel_mm": scan.pixel_mm}
    fit = fit_surface(scan)
    if fit.inverted:  # a cup turned inside out would pass for a healthy rim
        return row | {"status": "failed", "reason": fit.reason}
    if fit.status != "failed":
        region = cup_region(scan, fit)
        sectors = sector_masks(region.x - fit.params["x0"], region.y[:, None] - fit.params["y0"])
        row |= {f"gr_{name}": region.steepness(part) for name, part in sectors.items()}
    try:
        row |= disc_surface(scan, find_outline(scan)).parameters()
    except ScanError as error:
        return row | {"status": "failed", "reason": str(error)}
    cup_radius = 0.0 if fit.status == "no_cup" else fit.params["r0"]
    return row | {
        "relative_cup_radius": cup_radius / float(np.sqrt(row["disc_area"] / np.pi)),
        "status": "ok",
        "reason": "",
        "outline_from": "image" if scan.outline is None else "user",
    }
