"""Tables of measures, a row a scan: of the surface model, of the disc, and joined to a cohort's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onh_toolkit.cohort.scans import CohortLike, LazyScans, Scans, Step, as_scans
from onh_toolkit.disc.outline import find_outline, outline_source
from onh_toolkit.disc.stereometry import PARAMETERS as STEREOMETRY
from onh_toolkit.disc.stereometry import RAYS, disc_surface
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.measures import GATE_PREFIX, OURS, Family, Measure, declare, declared
from onh_toolkit.eye.scan import SECTORS, Scan
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Outcome, Status
from onh_toolkit.gate.image import screen_scan
from onh_toolkit.oct.measures import LAYER_MEASURES, measure_layers
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.indices import UNBLURRED, cup_region, region_indices, unblurred_indices
from onh_toolkit.surface.model import SWINDALE, Params, SurfaceModel
from onh_toolkit.surface.models import as_model

MEASURES = SWINDALE.columns
WHOLE_DISC = (*STEREOMETRY, "relative_cup_radius")
SECTOR_STEEPNESS = [f"gr_{sector}" for sector in SECTORS]
SECTOR_STEREOMETRY = [f"{name}_{sector}" for name in STEREOMETRY for sector in SECTORS]
DISC_MEASURES = (*WHOLE_DISC, *SECTOR_STEREOMETRY, *SECTOR_STEEPNESS)
ABOUT = [*OUTCOME_COLUMNS, "modality", "pixel_mm"]


def measure(
    scans: Scans,
    progress: bool = True,
    *,
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
    standard_errors: bool = False,
) -> pd.DataFrame:
    """Fit a surface model to every scan, and compute the first paper's indices.

    Parameters
    ----------
    scans : Cohort or sequence of Scan
    progress : bool, default True
    model : "swindale", "oval" or SurfaceModel
    as_published : bool, default False
        Follow Swindale et al. (2000) exactly, as in `fit_surface`.
    standard_errors : bool, default False
        Add each parameter's standard error, as `r0_se` and so on. It takes far longer than the fit.

    Returns
    -------
    DataFrame
        A row a scan, by id: the model's parameters, f and the six indices (lengths in mm; NaN if
        the eye failed), status, reason, cause, modality and pixel_mm. `manual` marks a fit from a
        user's starting values, and `low_fp` the paper's proposed sign of a cupless disc, which
        changes no score. `mound` is the height of a raised disc with no cup. Scans with fine pixels
        also get four indices without our blur, such as `grT_unblurred`, on the paper's scale.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> scans = onh.load_cohort("demo").scans[:3]
    >>> measure(scans, model="oval")[["aspect", "grT", "status"]].shape
    (3, 3)
    """
    model = as_model(model)
    table = _fitted(as_scans(scans), progress, model, as_published, standard_errors)
    table = table.drop(columns=[*SECTOR_STEEPNESS, "screened"])
    table = table.assign(manual=table["manual"].eq(True), low_fp=table["fp"] < CUPLESS_FP)
    notes = [name for name in table if name in ["mound", *UNBLURRED] or name.endswith("_se")]
    return declare(
        table,
        [
            *(Measure(name, name, family=Family.BOOKKEEPING) for name in notes),
            *(each for each in model.measures.values() if each != OURS.get(each.name)),
        ],
    )


def measure_disc(
    scans: Scans, progress: bool = True, circle_mm: float | None = None, opening: bool = True
) -> pd.DataFrame:
    """Outline the disc in every scan, and measure it as the HRT does.

    Parameters
    ----------
    scans : Cohort or sequence of Scan
    progress : bool, default True
    circle_mm : float, optional
        The radius of a circle about mid-image to use in place of every outline.
    opening : bool, default True
        Take Bruch's membrane opening as the outline where a volume shows it, as in `find_outline`.

    Returns
    -------
    DataFrame
        A row a scan, by id: areas in mm², volumes in mm³ and depths in mm, of the whole disc and
        of each sector; status, reason, cause, modality, pixel_mm and `outline_from` (user,
        opening, image or circle). An eye with no usable outline has failed, but keeps its wall
        steepness by sector (`gr_TI` and so on), which needs only the surface fit. One whose fit
        failed lacks those and `relative_cup_radius`.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> measure_disc(onh.load_cohort("demo").scans[:3])[["disc_area", "rim_area_TI"]].shape
    (3, 2)
    """
    scans = as_scans(scans)
    fitted = _fitted(scans, progress)  # which a cohort remembers from `measure`
    ids, fitted = fitted.index, fitted.reset_index(drop=True)  # scans may share an id
    screened = fitted.index[fitted["screened"].eq(True)]
    own = [*STEREOMETRY, *SECTOR_STEREOMETRY, *OUTCOME_COLUMNS, "outline_from"]
    discs = scans[screened].tabulate(disc_step(circle_mm, opening), own, progress)
    table = discs.set_axis(screened).reindex(fitted.index)
    for name in OUTCOME_COLUMNS:
        table[name] = fitted[name].where(table[name].isna(), table[name])
    cup_radius = fitted["r0"].where(fitted["status"] != Status.NO_CUP, 0)
    table["relative_cup_radius"] = cup_radius / np.sqrt(table["disc_area"] / np.pi)
    gate = [name for name in fitted if name.startswith(GATE_PREFIX) or name == "mound"]
    table = table.join(fitted[[*SECTOR_STEEPNESS, "modality", "pixel_mm", *gate]])
    table = table[[*DISC_MEASURES, *ABOUT, "outline_from", *gate]].set_axis(ids)
    return declare(table, [Measure("mound", "mound", family=Family.BOOKKEEPING)])


def feature_table(
    cohort: CohortLike,
    features: Sequence[str],
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
    opening: bool = True,
) -> pd.DataFrame:
    """The cohort's table, joined by the measures if the features need them.

    The outcome is the surface fit's: an eye with no outline only lacks the disc's measures.
    """
    measures = pd.DataFrame(index=cohort.table.index)
    wanted, ours = set(features), {*as_model(model).columns, *MEASURES, *DISC_MEASURES}
    # A device's own thicknesses in the table are not measured again.
    layers = wanted & (set(LAYER_MEASURES) - set(cohort.table))
    if len(cohort.scans) and (wanted & ours or layers):
        fitted = measures = measure(cohort, model=model, as_published=as_published)
        if wanted & set(DISC_MEASURES):
            measures = measures.join(measure_disc(cohort, opening=opening)[list(DISC_MEASURES)])
        if layers:
            measures = measures.join(measure_layers(cohort)[list(LAYER_MEASURES)])
        measures = declare(measures, declared(fitted).values())
    return beside_users(measures, cohort.table)


def beside_users(measures: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Our columns and the user's, by id. One of theirs with a name of ours gets " (table)"."""
    if "disc_area" in table:  # the manual asks for it, as a covariate
        measures = measures.drop(columns="disc_area", errors="ignore")
    taken = {*measures, *OUTCOME_COLUMNS}
    clashes = [name for name in table if name in taken or str(name).startswith(GATE_PREFIX)]
    joined = measures.join(table.rename(columns={name: f"{name} (table)" for name in clashes}))
    return declare(joined, [*declared(table).values(), *declared(measures).values()])


def surface_step(
    model: SurfaceModel = SWINDALE, as_published: bool = False, standard_errors: bool = False
) -> Step:
    settings = {"model": model, "as_published": as_published, "standard_errors": standard_errors}
    return Step(_measure_surface, "Fitting surfaces", settings, corrected=["start"])


def disc_step(circle_mm: float | None = None, opening: bool = True) -> Step:
    settings = {"circle_mm": circle_mm, "opening": opening}
    return Step(_measure_disc, "Measuring discs", settings, corrected=["outline"])


def _fitted(
    scans: LazyScans,
    progress: bool,
    model: SurfaceModel = SWINDALE,
    as_published: bool = False,
    standard_errors: bool = False,
) -> pd.DataFrame:
    """All that needs the surface fit, for `measure` and `measure_disc` both."""
    errors = [f"{name}_se" for name in model.names if standard_errors]
    columns = [*model.columns, *errors, *ABOUT, "manual", "mound", *SECTOR_STEEPNESS, "screened"]
    return scans.tabulate(surface_step(model, as_published, standard_errors), columns, progress)


def _measure_surface(
    scan: Scan,
    model: SurfaceModel,
    as_published: bool,
    standard_errors: bool,
    start: Params | None = None,
) -> dict[str, Any]:
    row = screen_scan(scan) | {"screened": True, "manual": bool(start)}
    fit = fit_surface(scan, start, model=model, as_published=as_published)
    try:
        region = cup_region(scan, fit)
        row |= region_indices(region, fit) | unblurred_indices(scan, fit)
    except ScanError as error:
        return row | error.outcome.row
    row |= {f"gr_{name}": value for name, value in region.steepness_by_sector().items()}
    if standard_errors:
        row |= {f"{name}_se": value for name, value in fit.standard_errors.items()}
    return row | fit.params | {"f": fit.f, "mound": fit.mound} | fit.outcome.row


def _measure_disc(
    scan: Scan, circle_mm: float | None, opening: bool, outline: ArrayLike | None = None
) -> dict[str, Any]:
    origin = outline_source(scan, opening) if outline is None else "user"
    if circle_mm is not None:
        outline, origin = circle_mm * np.column_stack([RAYS.real, RAYS.imag]), "circle"
    try:
        edge = find_outline(scan, opening) if outline is None else np.array(outline, float)
        values = disc_surface(scan, edge).parameters()
    except ScanError as error:  # as a row, so that it is cached
        return error.outcome.row
    return values | Outcome().row | {"outline_from": origin}
