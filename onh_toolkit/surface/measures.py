"""The table of measures: a row an eye."""

from typing import Any

import pandas as pd

from onh_toolkit.batch import tabulate
from onh_toolkit.errors import ScanError
from onh_toolkit.io.sources import Scans
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.scan import Scan
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.indices import INDICES, surface_indices
from onh_toolkit.surface.model import PARAMETERS

MEASURES = (*PARAMETERS, "f", *INDICES)


def measure(scans: Scans, progress: bool = True) -> pd.DataFrame:
    """Fit every scan of a cohort or sequence.

    Returns a row a scan, by id: the ten parameters, f and the six indices (NaN if the eye
    failed), status, reason, modality, pixel_mm, `manual` (fitted from a user's starting values)
    and `low_fp` (the paper's proposed sign of a cupless disc, which changes no score).
    """
    columns = [*MEASURES, "status", "reason", "modality", "pixel_mm", "manual"]
    table = tabulate(measure_eye, scans, columns, "Fitting surfaces", progress)
    table = table.astype(dict.fromkeys([*MEASURES, "pixel_mm"], float))
    return table.assign(manual=table["manual"].eq(True), low_fp=table["fp"] < CUPLESS_FP)


def measure_eye(scan: Scan) -> dict[str, Any]:
    about = {"modality": scan.modality, "pixel_mm": scan.pixel_mm, "manual": bool(scan.start)}
    fit = fit_surface(scan)
    try:
        values = {**fit.params, "f": fit.f, **surface_indices(scan, fit)}
    except ScanError as error:
        return {"status": "failed", "reason": str(error), **about}
    return {**values, "status": fit.status, "reason": fit.reason, **about}
